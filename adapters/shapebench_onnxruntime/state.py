"""Calls whose state stays where the runtime has it, through an IOBinding."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapebench_onnxruntime.runtime import import_runtime


@dataclass(frozen=True, eq=False)
class Held:
    """An OrtValue, which NumPy can read."""

    value: Any

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.value.numpy(), dtype)


class StateBinding:
    def __init__(self, session: Any, device: tuple[str, int]) -> None:
        self._session, self._binding = session, session.io_binding()
        self._outputs = [output.name for output in session.get_outputs()]
        self._device = device
        self._bound: dict[str, Held] = {}
        """The buffers that the last call wrote in place. They need not be bound again."""

    def run(self, feeds: Mapping[str, Any], state: Mapping[int, str], in_place: bool) -> list[Any]:
        binding, held = self._binding, {name: self._held(feeds[name]) for name in state.values()}
        for name, feed in feeds.items():
            if name not in held:
                binding.bind_cpu_input(name, feed)
            elif self._bound.get(name) is not held[name]:
                binding.bind_ortvalue_input(name, held[name].value)
        for place, output in enumerate(self._outputs):
            if place not in state:
                binding.bind_output(output, "cpu")
            elif not in_place:
                binding.bind_output(output, *self._device)
            elif self._bound.get(state[place]) is not held[state[place]]:
                binding.bind_ortvalue_output(output, held[state[place]].value)
        self._bound = held if in_place else {}
        self._session.run_with_iobinding(binding)
        made = binding.get_outputs_as_ortvaluevector()
        wrap = import_runtime().OrtValue

        def result(place: int) -> Any:
            if place not in state:
                return made[place].numpy()
            return held[state[place]] if in_place else Held(wrap(made[place]))

        return list(map(result, range(len(self._outputs))))

    def _held(self, feed: Any) -> Held:
        if isinstance(feed, Held):
            return feed
        return Held(import_runtime().OrtValue.ortvalue_from_numpy(feed, *self._device))
