"""Calling a loaded model."""

import copy
import ctypes
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapebench.backend import Notes, Session, Unsupported
from shapebench_onnxruntime.gpu import GpuMeter, gpu_name
from shapebench_onnxruntime.providers import ON_CUDA
from shapebench_onnxruntime.runtime import explained, import_runtime
from shapebench_onnxruntime.state import StateBinding

_NUMPY_TYPES = {"bool", "float16", "float", "double", "string"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
# Types that `run` cannot convert: ONNX's name, then its number and ml_dtypes' name.
_RAW_TYPES = {
    "bfloat16": (16, "bfloat16"),
    "float8e4m3fn": (17, "float8_e4m3fn"),
    "float8e4m3fnuz": (18, "float8_e4m3fnuz"),
    "float8e5m2": (19, "float8_e5m2"),
    "float8e5m2fnuz": (20, "float8_e5m2fnuz"),
}
_RAW_NUMBERS = {name: number for number, name in _RAW_TYPES.values()}
_RAW_NAMES = dict(_RAW_TYPES.values())


class PlainSession(Session):
    """A model whose inputs and outputs `InferenceSession.run` takes and gives as they are."""

    def __init__(self, session: Any, notes: Notes) -> None:
        self.notes = notes
        self._session = session
        self._outputs = [output.name for output in session.get_outputs()]
        self._device = ("cpu", 0)
        self._binding: StateBinding | None = None

    def run(self, feeds: Mapping[str, NDArray[Any]]) -> Sequence[NDArray[Any]]:
        try:
            return self._session.run(self._outputs, feeds)  # type: ignore[no-any-return]
        except Exception as error:
            raise explained(error) from error

    def step(
        self, feeds: Mapping[str, Any], state: Mapping[int, str], in_place: bool
    ) -> Sequence[Any]:
        on_cuda = type(self) is GpuSession
        if not (state and (on_cuda or (in_place and type(self) is PlainSession))):
            return self.run(feeds)  # Each call's outputs are new arrays.
        self._binding = self._binding or StateBinding(self._session, self._device)
        try:
            return self._binding.run(feeds, state, in_place)
        except Exception as error:
            raise explained(error) from error

    def sibling(self) -> Session:
        twin = copy.copy(self)  # One InferenceSession serves any number of threads.
        twin._binding = None
        return twin


class GpuSession(PlainSession):
    _last: Mapping[str, NDArray[Any]] | None

    def __init__(self, session: Any, notes: Notes, kind: str = "cuda") -> None:
        super().__init__(session, notes)
        settings = session.get_provider_options()[session.get_providers()[0]]
        self._device = kind, int(settings.get("device_id", 0))
        self._meter, self._last = GpuMeter(session, self._device), None

    def run(self, feeds: Mapping[str, NDArray[Any]]) -> Sequence[NDArray[Any]]:
        self._last = feeds
        return super().run(feeds)

    def device_ms(self) -> float | None:
        return None if self._last is None else self._meter.device_ms(self._last)

    def device_mb(self) -> float | None:
        if name := gpu_name():  # Only now, as a load is timed and a deployment does not ask.
            self.notes = replace(self.notes, facts={**self.notes.facts, "gpu": name})
        return self._meter.device_mb()

    def sibling(self) -> Session:
        return GpuSession(self._session, self.notes, self._device[0])


class StringSession(PlainSession):
    """Strings come out as Python objects, which cannot be saved without pickle."""

    def run(self, feeds: Mapping[str, NDArray[Any]]) -> Sequence[NDArray[Any]]:
        return [
            each.astype(str) if isinstance(each, np.ndarray) and each.dtype == object else each
            for each in super().run(feeds)
        ]


class RawSession(PlainSession):
    """Types that NumPy lacks travel as their bits."""

    def run(self, feeds: Mapping[str, NDArray[Any]]) -> Sequence[NDArray[Any]]:
        try:
            values = {name: _to_value(array) for name, array in feeds.items()}
            outputs = self._session.run_with_ort_values(self._outputs, values)
        except Exception as error:
            raise explained(error) from error
        return [_to_array(output) for output in outputs]


def session_class(session: Any) -> type[PlainSession]:
    """The quickest kind of session that can serve this `InferenceSession`."""
    inputs = {_element_type(each) for each in session.get_inputs()}
    outputs = {_element_type(each) for each in session.get_outputs()}
    if not (inputs | outputs) & _RAW_TYPES.keys():
        ports = (*session.get_inputs(), *session.get_outputs())
        on_gpu = session.get_providers()[0] in ON_CUDA and all(map(is_tensor, ports))
        if on_gpu and "string" not in inputs | outputs:
            return GpuSession
        return StringSession if "string" in outputs else PlainSession
    if "string" in inputs | outputs:
        raise Unsupported("strings beside bfloat16 or float8 inputs or outputs")
    if not all(map(is_tensor, (*session.get_inputs(), *session.get_outputs()))):
        raise Unsupported("sequences, maps or optionals beside bfloat16 or float8 tensors")
    return RawSession


def is_tensor(port: Any) -> bool:
    return bool(port.type.startswith("tensor("))


def _element_type(port: Any) -> str:
    found = re.search(r"\btensor\((\w+)\)", port.type)
    element = found[1] if found else ""
    if element not in _NUMPY_TYPES and element not in _RAW_TYPES:
        raise Unsupported(f"'{port.name}' is a {port.type}, which NumPy cannot hold")
    return element


def _to_value(array: NDArray[Any]) -> Any:
    value = import_runtime().OrtValue
    if number := _RAW_NUMBERS.get(array.dtype.name):
        return value.ortvalue_from_numpy_with_onnx_type(array.view(f"u{array.itemsize}"), number)
    return value.ortvalue_from_numpy(array)


def _to_array(value: Any) -> NDArray[Any]:
    if value.element_type() not in _RAW_NAMES:
        return np.array(value.numpy())
    import ml_dtypes

    dtype = np.dtype(getattr(ml_dtypes, _RAW_NAMES[value.element_type()]))
    bits = ctypes.string_at(value.data_ptr(), math.prod(value.shape()) * dtype.itemsize)
    return np.frombuffer(bits, dtype).reshape(value.shape())
