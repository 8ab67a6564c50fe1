"""A loaded artifact or bundle: it guards each request, and hands it to the right session."""

from __future__ import annotations

import csv
import io
import math
import os
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shapebench.backend import Session, TensorSpec, Unsupported
from shapebench.deploy.bundle import Bundle
from shapebench.deploy.guards import guard
from shapebench.deploy.manifest import Manifest
from shapebench.deploy.routing import route
from shapebench.errors import Error
from shapebench.files import as_text_cell, write_text
from shapebench.tally import Tally

MOST_REMEMBERED = 4096

Key = tuple[tuple[int, ...], ...]


class Declined(Error, Unsupported):
    """A backend's refusal, as the error that callers of `load` and `run` catch."""


class _Part:
    """A session, for one thread at a time, and the shapes that it has served."""

    def __init__(self, session: Session) -> None:
        self.session: Session | None = session
        self.lock = threading.Lock()
        self.seen = Tally[Key](lambda key: sum(map(math.prod, key)), MOST_REMEMBERED)


class Model:
    """Threads may share it. Calls that need the same build take turns."""

    def __init__(self, manifest: Manifest, sessions: Sequence[Session], bundle: Bundle) -> None:
        """The first session, and the manifest, are the fallback's."""
        self.inputs: tuple[TensorSpec, ...] = manifest.inputs
        self.outputs: tuple[TensorSpec, ...] = manifest.outputs
        self._bundle, self._parts = bundle, [_Part(session) for session in sessions]
        self._input_names = [spec.name for spec in self.inputs]
        self._output_names = [spec.name for spec in self.outputs]
        self._routes: dict[object, tuple[_Part, int, Key]] = {}

    def run(self, feeds: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """The outputs by name. They are the caller's to keep."""
        arrays: Any = feeds
        try:
            part, amount, shapes = self._routes[self._looks(feeds)]
        except (KeyError, AttributeError, TypeError):
            arrays = guard(self.inputs, feeds)
            part, amount, shapes = self._learn(arrays)
        padding = self._bundle.padding if amount else None
        with part.lock:
            if part.session is None:
                raise Error("the model has been closed", "Load it again.")
            part.seen.add(shapes, 1)
            results = part.session.run(padding.pad(arrays, amount) if padding else arrays)
            named = zip(self._output_names, results, strict=True)
            if padding:
                return {name: np.array(padding.trim(name, each, amount)) for name, each in named}
            return {name: np.array(each) for name, each in named}

    def write_workload(self, path: str | os.PathLike[str]) -> None:
        """Save the shapes seen so far, with their counts, as a CSV file for `--workload`.

        Counts are exact up to some thousands of different shapes, and then an even sample.
        """
        counts = Counter[Key]()
        for part in self._parts:
            with part.lock:
                counts.update({key: round(weight) for key, weight in part.seen.weights.items()})
        axes = [place for place, spec in enumerate(self.inputs) if spec.shape != ()]
        writer = csv.writer(text := io.StringIO())
        writer.writerow([*(as_text_cell(self._input_names[place]) for place in axes), "count"])
        for key, count in counts.most_common():
            writer.writerow([*("x".join(map(str, key[place])) for place in axes), count])
        write_text(Path(path), text.getvalue())

    def close(self) -> None:
        for part in self._parts:
            with part.lock:
                if part.session is not None:
                    part.session.close()
                part.session = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _looks(self, feeds: Any) -> object:
        """All that the guards judge, so that feeds which look the same need no second check."""
        looks: list[object] = [type(feeds), len(feeds)]
        for name in self._input_names:
            array = feeds[name]
            looks += type(array), array.dtype, array.shape, array.flags.c_contiguous
        return tuple(looks)

    def _learn(self, arrays: dict[str, NDArray[Any]]) -> tuple[_Part, int, Key]:
        shapes = {name: array.shape for name, array in arrays.items()}
        place, amount = route(shapes, self._bundle.clones, self._bundle.padding) or (-1, 0)
        if len(self._routes) >= MOST_REMEMBERED:
            self._routes = {}
        found = self._parts[place + 1], amount, tuple(shapes.values())
        self._routes[self._looks(arrays)] = found
        return found
