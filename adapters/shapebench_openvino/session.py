"""Calling a compiled model, with no copy on either side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapebench.backend import Notes, Session
from shapebench_openvino.narrowing import WIDE_INTEGERS, refuse_wide_values
from shapebench_openvino.runtime import explained, import_runtime


class Request(Session):
    """One infer request. Inputs go by position, since OpenVINO may rename them."""

    def __init__(
        self, compiled: Any, inputs: Mapping[str, str], notes: Notes, weights: object
    ) -> None:
        """`inputs` maps names to types. `weights` is memory that must outlive the model."""
        ov = import_runtime()
        self.notes = notes
        self._weights, self._compiled, self._inputs = weights, compiled, inputs
        self.request = compiled.create_infer_request()
        self._wide = [name for name, dtype in inputs.items() if dtype in WIDE_INTEGERS]
        self._wrappers = [
            (name, _bfloat16_tensor if dtype == "bfloat16" else ov.Tensor)
            for name, dtype in inputs.items()
        ]
        self._bfloat16_outputs = [
            index
            for index, port in enumerate(compiled.outputs)
            if port.element_type == ov.Type.bf16
        ]

    def run(self, feeds: Mapping[str, NDArray[Any]]) -> Sequence[NDArray[Any]]:
        for name in self._wide:
            refuse_wide_values(name, feeds[name])
        request, in_use = self.request, []
        try:
            for index, (name, wrap) in enumerate(self._wrappers):
                array = feeds[name]
                if not array.flags.behaved:
                    array = _shareable(array)
                    in_use.append(array)
                request.set_input_tensor(index, wrap(array, True))
            outputs = list(request.infer(share_outputs=True).values())
        except RuntimeError as error:
            raise explained(error) from error
        for index in self._bfloat16_outputs:
            import ml_dtypes

            outputs[index] = outputs[index].view(ml_dtypes.bfloat16)  # It is labelled float16.
        return outputs

    def step(
        self, feeds: Mapping[str, Any], state: Mapping[int, str], in_place: bool
    ) -> Sequence[Any]:
        """New tensors for the state, so that the last call's are read where they lie."""
        ov = import_runtime()
        for index in state:
            port = self._compiled.outputs[index]
            least = port.partial_shape.get_min_shape() if port.partial_shape.rank.is_static else [0]
            self.request.set_output_tensor(index, ov.Tensor(port.element_type, ov.Shape(least)))
        return self.run(feeds)

    def sibling(self) -> Session:
        return Request(self._compiled, self._inputs, self.notes, self._weights)


class _Writable:
    """The same memory, without the read-only flag."""

    def __init__(self, array: NDArray[Any]) -> None:
        interface = array.__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], False)}


def _shareable(array: NDArray[Any]) -> NDArray[Any]:
    """OpenVINO only reads its inputs, but copies those that it could not write to."""
    return np.asarray(_Writable(array)) if array.flags.aligned else array.copy()


def _bfloat16_tensor(array: NDArray[Any], _shared: bool) -> Any:
    ov = import_runtime()
    return ov.Tensor(array.view(np.uint16), ov.Shape(array.shape), ov.Type.bf16)
