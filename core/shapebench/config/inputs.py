"""Shapes, values and data. `inputs.options` holds these against a model."""

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shapebench.config.keywords import File, InputKeywords, Typed, at_least, texts, words
from shapebench.config.syntax import Size, Span, parse_assignments, parse_dims, parse_size
from shapebench.errors import Error, suggest
from shapebench.limits import Limits, parse_bytes

DEFAULT_REQUESTS = 400

Dims = Mapping[str, list[int] | Span]
Values = tuple[tuple[str, Any], ...]
"""A name or a pattern, with an array or with text, which only the input's type can make one."""
Shape = str | tuple[str, tuple[Size, ...]]
"""Where a name ends and a size begins in `--shape`, only the model's own names can tell."""


@dataclass(frozen=True)
class InputConfig:
    dims: Dims
    shapes: tuple[Shape, ...]
    values: Values
    frozen: Values
    keep: tuple[str, ...]
    ranges: Mapping[str, Span]
    data: tuple[Path, ...]
    log: Path | None
    seed: int
    limits: Limits
    requests: int
    op_libraries: tuple[Path, ...]
    flags: tuple[str, ...]
    """All this as it would be typed, for the commands that we print."""
    in_order: bool = False
    """Of a large folder of samples the first are taken, and not a random few."""
    max_batch: int = 1
    """So many requests may be joined, which dynamic builds must take."""

    @staticmethod
    def parse(options: InputKeywords, requests: int | None = None) -> "InputConfig":
        log = options.get("workload")
        if (seed := options.get("seed", 0)) < 0:
            raise Error(f"--seed {seed} is negative", "Give 0 or more.")
        at_least(1, requests=requests)
        limits, requests = _limits(options.get("limit")), requests or DEFAULT_REQUESTS
        limits.check("requests", requests, f"--requests is {requests:,}")
        return InputConfig(
            dims=read_dims(options.get("dim"), "--dim"),
            shapes=tuple(_shapes(options.get("shape"))),
            values=read_values(options.get("value"), "--value"),
            frozen=read_values(options.get("freeze"), "--freeze"),
            keep=tuple(words(options.get("keep"))),
            ranges={
                name: sizes if isinstance(sizes, Span) else Span(min(sizes), max(sizes))
                for name, sizes in read_dims(options.get("range"), "--range").items()
            },
            data=_paths(options.get("inputs")),
            log=Path(log) if log else None,
            seed=seed,
            limits=limits,
            requests=requests,
            op_libraries=tuple(map(_library, _paths(options.get("op_library")))),
            flags=tuple(_flags(options)),
        )

    @property
    def describes_inputs(self) -> bool:
        about_shapes = self.dims or self.shapes or self.keep or self.ranges or self.log
        return bool(about_shapes or self.values or self.frozen or self.data)


def read_dims(typed: Typed, flag: str) -> Dims:
    if isinstance(typed, Mapping):
        entries = [entry for name, sizes in typed.items() for entry in _sizes(name, sizes, flag)]
    else:
        entries = [entry for text in texts(typed) for entry in parse_dims(text, flag)]
    dims: dict[str, list[int] | Span] = {}
    for name, sizes in entries:
        if dims.setdefault(name, sizes) != sizes:
            raise Error(f"{flag} gives {name} twice", f"For a sweep, write --dim {name}=1,8.")
    return dims


def read_values(typed: Typed, flag: str) -> Values:
    if isinstance(typed, Mapping):
        return tuple(typed.items())
    return tuple(pair for text in texts(typed) for pair in parse_assignments(text, flag))


def _paths(typed: File | Sequence[File] | None) -> tuple[Path, ...]:
    return tuple(map(Path, [typed] if isinstance(typed, str | os.PathLike) else typed or ()))


def _library(path: Path) -> Path:
    if not path.expanduser().is_file():
        raise Error(f"--op-library: there is no file {path}", "Name a shared library.")
    return path.expanduser().absolute()


def _sizes(name: str, sizes: Any, flag: str) -> Sequence[tuple[str, list[int] | Span]]:
    numbers = np.ravel(sizes)
    if numbers.dtype.kind in "iu" and numbers.size and numbers.min() >= 0:
        return [(name, list(dict.fromkeys(numbers.tolist())))]
    return parse_dims(_assignment(name, sizes), flag)  # Such as "8..128".


def _shapes(typed: Typed) -> Sequence[Shape]:
    if not isinstance(typed, Mapping):
        return texts(typed)
    return [
        f"{name}:{shape}"
        if isinstance(shape, str)
        else (name, (*map(parse_size, map(str, shape)),))
        for name, shape in typed.items()
    ]


def _limits(typed: Typed) -> Limits:
    if isinstance(typed, Mapping):
        pairs = [(name, str(value)) for name, value in typed.items()]
    else:
        pairs = [pair.partition("=")[::2] for pair in words(typed)]
    names = [field.name for field in dataclasses.fields(Limits)]
    changed = {}
    for name, text in ((name.strip().lower(), text.strip()) for name, text in pairs):
        if name not in names:
            raise Error(f"there is no limit '{name}'", suggest(name, names))
        if name != "tensor" and not re.fullmatch(r"[0-9]{1,18}", text):
            raise Error(f"cannot read --limit {name}={text}", "Give a whole number.")
        changed[name] = parse_bytes(text, f"--limit {name}")
    return Limits(**changed)


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, typed in options.items():
        if name in InputKeywords.__annotations__ and typed:
            if isinstance(typed, Mapping):
                typed = [_assignment(*item) for item in typed.items()]
            for text in typed if isinstance(typed, list | tuple) else [typed]:
                yield from (f"--{name.replace('_', '-')}", str(text))


def _assignment(name: str, values: Any) -> str:
    return f"{name}={','.join(map(str, np.ravel(values)))}"
