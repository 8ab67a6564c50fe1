"""A loaded artifact or bundle: it guards each request, and hands it to the right session."""

from __future__ import annotations

import csv
import io
import math
import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import starmap, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shapebench.backend import Session, TensorSpec, Unsupported
from shapebench.containers import copy_of, is_container
from shapebench.deploy.bundle import Bundle
from shapebench.deploy.guards import guard
from shapebench.deploy.manifest import Manifest
from shapebench.deploy.routing import route
from shapebench.errors import Error
from shapebench.files import as_text_cell, write_text
from shapebench.helpers import never_free
from shapebench.tally import Tally

MOST_REMEMBERED = 4096

Key = tuple[tuple[int, ...], ...]


class Declined(Error, Unsupported):
    """A backend's refusal, as the error that callers of `load` and `run` catch."""


class Source(NamedTuple):
    """How a forked child comes by a session."""

    can_inherit: bool
    reopen: Callable[[], Session]


class _Part:
    """A session, for one thread at a time, and the shapes that it has served."""

    def __init__(self, session: Session, source: Source | None) -> None:
        self.session: Session | None = session
        self.lock = threading.Lock()
        self.seen = Tally[Key](lambda key: sum(map(math.prod, key)), MOST_REMEMBERED)
        self._source, self._is_inherited, self._is_closed = source, False, False
        _parts.add(self)

    def reopen(self) -> Session:
        if self._is_closed or self._source is None:
            raise Error("the model has been closed", "Load it again.")
        self.session, self._is_inherited = self._source.reopen(), False
        return self.session

    def close(self) -> None:
        with self.lock:
            if self.session is not None and not self._is_inherited:
                self.session.close()
            self.session, self._is_closed = None, True

    def after_fork(self) -> None:
        """The child has its parent's memory, but none of its other threads."""
        was_running, self.lock = self.lock.locked(), threading.Lock()
        if self.session is None:
            return
        never_free(self.session)
        self._is_inherited = True
        if self._source and (was_running or not self._source.can_inherit):
            self.session = None


def _after_fork() -> None:
    for part in _parts:
        part.after_fork()


_parts = weakref.WeakSet[_Part]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Model:
    """Threads may share it. Calls that need the same build take turns."""

    def __init__(
        self,
        manifest: Manifest,
        sessions: Sequence[Session],
        bundle: Bundle,
        sources: Sequence[Source] = (),
    ) -> None:
        """The first session, and the manifest, are the fallback's."""
        self.inputs: tuple[TensorSpec, ...] = manifest.inputs
        self.outputs: tuple[TensorSpec, ...] = manifest.outputs
        self._bundle, self._parts = bundle, list(starmap(_Part, zip_longest(sessions, sources)))
        self._input_names = [spec.name for spec in self.inputs]
        self._output_names = [spec.name for spec in self.outputs]
        self._copies: list[Callable[[Any], Any]] = [
            copy_of if is_container(spec) else np.array for spec in self.outputs
        ]
        self._routes: dict[object, tuple[_Part, int, Key]] = {}

    def run(self, feeds: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """The outputs by name. They are the caller's to keep.

        In and out, a sequence is a list, a map is a dict, and an absent optional is None.
        """
        arrays: Any = feeds
        try:
            part, amount, shapes = self._routes[self._looks(feeds)]
        except (KeyError, AttributeError, TypeError):
            arrays = guard(self.inputs, feeds)
            part, amount, shapes = self._learn(arrays)
        padding = self._bundle.padding if amount else None
        with part.lock:
            session = part.session or part.reopen()
            part.seen.add(shapes, 1)
            try:
                results = session.run(padding.pad(arrays, amount) if padding else arrays)
            except Unsupported as reason:
                raise Declined(str(reason)) from None
            named = zip(self._output_names, self._copies, results, strict=True)
            if padding:
                return {name: copy(padding.trim(name, each, amount)) for name, copy, each in named}
            return {name: copy(each) for name, copy, each in named}

    def generate(
        self,
        ids: Sequence[int],
        max_new_tokens: int = 64,
        *,
        inputs: Mapping[str, ArrayLike] | None = None,
        stop: Collection[int] | None = None,
    ) -> Iterator[int]:
        """Of what `shapebench generate` kept: the tokens that follow `ids`, each the likeliest.

        It ends after one in `stop`, by default the model's end of text. `inputs` feed an encoder.
        """
        raise Error("this is not a generator", "Make one with `shapebench generate -o DIR`.")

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
            part.close()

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
        if any(map(is_container, self.inputs)):  # Nothing short of the guards tells them apart.
            return self._parts[0], 0, tuple(getattr(each, "shape", ()) for each in arrays.values())
        shapes = {name: array.shape for name, array in arrays.items()}
        place, amount = route(shapes, self._bundle.clones, self._bundle.padding) or (-1, 0)
        if len(self._routes) >= MOST_REMEMBERED:
            self._routes = {}
        found = self._parts[place + 1], amount, tuple(shapes.values())
        self._routes[self._looks(arrays)] = found
        return found
