"""Finding backends by name, and turning `-b name:key=value` into one."""

from __future__ import annotations

import dataclasses
import importlib
import re
import shutil
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from shapebench.backend import Backend, NoOptions
from shapebench.errors import Error, listing, suggest

ENTRY_POINTS = "shapebench.backends"
OPTIONAL_ENTRY_POINTS = "shapebench.optional_backends"
"""These run only when they are named."""
PYTHON = "python"
"""The one option that every backend takes."""
BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class BackendSpec:
    """A backend with the options that were typed. Making one imports nothing."""

    name: str
    target: str
    """`module:Class`."""
    options: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return format_spec(self.name, self.options)

    @property
    def python(self) -> str | None:
        """The interpreter of another environment, in which this backend's workers run."""
        if PYTHON not in self.options:
            return None
        # Resolving links would lead out of a virtual environment.
        path = Path(self.options[PYTHON]).expanduser()
        places = [path, path / "bin" / "python", path / "Scripts" / "python.exe"]
        if found := next(filter(None, (shutil.which(place) for place in places)), None):
            return str(Path(found).absolute())
        remedy = f"Write -b {self.name}:{PYTHON}=/path/to/venv/bin/python."
        raise Error(f"there is no Python at {path}", remedy)

    def changed(self, options: Mapping[str, str]) -> BackendSpec:
        return dataclasses.replace(self, options={**self.options, **options})

    def without_python(self) -> BackendSpec:
        own = {key: value for key, value in self.options.items() if key != PYTHON}
        return dataclasses.replace(self, options=own)

    def create(self) -> Backend[Any]:
        module, _, name = self.target.partition(":")
        cls = getattr(importlib.import_module(module), name)
        if not (isinstance(cls, type) and issubclass(cls, Backend)):
            raise TypeError(f"{self.target} is not a subclass of shapebench.backend.Backend")
        if cls.api_version != Backend.api_version:
            raise TypeError(
                f"it is written for version {cls.api_version} of the backend interface, "
                f"and this is version {Backend.api_version}"
            )
        return cls(_build_options(self.name, _options_type(cls), self.without_python().options))


def format_spec(name: str, options: Mapping[str, str]) -> str:
    """What to type after `-b`."""
    typed = ",".join(f"{key}={value}" for key, value in sorted(options.items()))
    return f"{name}:{typed}" if typed else name


def installed(optional: bool = True) -> dict[str, list[str]]:
    """The classes registered under each name. More than one is a conflict."""
    from importlib import metadata  # Slow to import, and workers do not need it.

    found: dict[str, set[str]] = {}
    points = metadata.entry_points()
    for group in [ENTRY_POINTS, *[OPTIONAL_ENTRY_POINTS] * optional]:
        for point in points.select(group=group):
            found.setdefault(point.name, set()).add(point.value)
    return {name: _own_package_first(name, found[name]) for name in sorted(found)}


def _own_package_first(name: str, targets: set[str]) -> list[str]:
    """The name `x` belongs to the package `shapebench_x`, so a newcomer cannot displace it."""
    return sorted(
        targets, key=lambda target: (target.split(":")[0] != f"shapebench_{name}", target)
    )


def choose(text: str) -> BackendSpec:
    """Read `name` or `name:key=value,key=value`."""
    name, _, rest = (part.strip() for part in text.partition(":"))
    backends = installed()
    name = next((known for known in backends if known.lower() == name.lower()), name)
    if name not in backends:
        remedy = f"{suggest(name, backends)} `shapebench backends` lists them all."
        raise Error(f"there is no backend '{name}'", remedy)
    options: dict[str, str] = {}
    for pair in filter(None, re.split(r"\s*,\s*", rest)):
        key, equals, value = (part.strip() for part in pair.partition("="))
        key = key.replace("-", "_")
        if not equals or key in options:
            fault = "is given twice" if equals else "has no value"
            raise Error(f"option '{key}' of {name} {fault}", f"Write -b {name}:key=value,key=a+b.")
        options[key] = value
    return BackendSpec(name, backends[name][0], options)


def as_typed(value: object) -> str:
    """An option's value as a user would type it."""
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    return "+".join(value) if isinstance(value, tuple | list) else str(value)


def describe_options(backend: Backend[Any]) -> dict[str, dict[str, str]]:
    """Each option's value, the values it takes, and its help."""
    hints = typing.get_type_hints(type(backend.options))
    return {
        option.name: {
            "value": as_typed(getattr(backend.options, option.name)),
            "takes": _takes(hints[option.name]),
            "help": option.metadata.get("help", ""),
        }
        for option in dataclasses.fields(backend.options)
    }


def _options_type(cls: type) -> Any:
    for ancestor in cls.__mro__:
        for base in vars(ancestor).get("__orig_bases__", ()):
            for argument in typing.get_args(base):
                if dataclasses.is_dataclass(argument):
                    return argument
    return NoOptions


def _build_options(backend: str, options_type: Any, typed: Mapping[str, str]) -> object:
    hints = typing.get_type_hints(options_type)
    valid = [option.name for option in dataclasses.fields(options_type)]
    values = {}
    for key, text in typed.items():
        if key not in valid:
            remedy = f"Its options are: {listing(valid, 30)}." if valid else "It takes none."
            raise Error(f"{backend} has no option '{key}'", remedy)
        try:
            values[key] = _convert(text, hints[key])
        except (KeyError, ValueError):
            cause = f"'{text}' is not a value for option '{key}' of {backend}"
            raise Error(cause, f"It takes {_takes(hints[key])}.") from None
    try:
        return options_type(**values)
    except ValueError as error:
        raise Error(f"{backend}: {error}") from None


def _convert(text: str, hint: Any) -> object:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        inner = next(argument for argument in arguments if argument is not type(None))
        return None if text.lower() == "none" else _convert(text, inner)
    if origin is Literal:
        return {as_typed(choice).lower(): choice for choice in arguments}[text.lower()]
    if origin is tuple:
        return tuple(_convert(part.strip(), arguments[0]) for part in text.split("+") if part)
    return BOOLEANS[text.lower()] if hint is bool else hint(text)


def _takes(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(_takes, arguments))
    if origin is Literal:
        return " or ".join(map(as_typed, arguments))
    if origin is tuple:
        return f"{_takes(arguments[0])}, several joined by +"
    words = {bool: "true or false", int: "an integer", float: "a number", type(None): "none"}
    return words.get(hint, "text")
