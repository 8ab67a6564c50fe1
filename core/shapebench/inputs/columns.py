"""Where the columns of a graph's inputs go unchanged. A table may come as one tensor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from shapebench.arrays import Array
from shapebench.graph.nodes import attribute, op, operand, operands
from shapebench.inputs.index_ranges import PASSED_ON, constant

MOST_COLUMNS = 4096
_IN_PLACE = {"Cast", "CastLike", "Identity", "ai.onnx.ml.Imputer"}
_SCALING = {"ai.onnx.ml.Scaler", "ai.onnx.ml.Normalizer", "ai.onnx.ml.Binarizer"}
_TOKENIZING = {"com.microsoft.Tokenizer", "StringSplit"}

Column = tuple[str, int | None]
"""An input, and a place on its last axis. None: all of it."""


@dataclass(frozen=True)
class Columns:
    """What a tensor holds of the inputs."""

    origins: tuple[Column | None, ...]
    rank: int | None = None
    """If it is known, there is an origin for each place on the last axis. Else they are mixed."""
    tokenized: bool = False

    def mixed(self) -> "Columns":
        return replace(self, rank=None)

    def is_last(self, axis: int) -> bool:
        return self.rank is not None and axis in (-1, self.rank - 1)

    def picked(self, places: Array | Sequence[int]) -> "Columns":
        count = len(self.origins)
        inside = (place for place in np.ravel(places) if -count <= place < count)
        return replace(self, origins=tuple(self.origins[place] for place in inside))


def readers(graph: ir.Graph) -> Iterator[tuple[ir.Node, int, Columns]]:
    """Each operand that holds values of the inputs, as a node and a place."""
    known = {value: _of_input(value) for value in graph.inputs}
    for node in graph.all_nodes():
        held = {place: known[value] for place, value in enumerate(node.inputs) if value in known}
        if held:
            yield from ((node, *each) for each in held.items())
            known.update(zip(node.outputs, _after(node, held), strict=False))


def _of_input(value: ir.Value) -> Columns:
    name, shape = value.name or "", value.shape
    width = shape[-1] if shape and isinstance(value.type, ir.TensorType) else None
    if shape and isinstance(width, int) and width <= MOST_COLUMNS:
        return Columns(tuple((name, place) for place in range(width)), len(shape))
    return Columns(((name, None),))


def _after(node: ir.Node, held: dict[int, Columns]) -> list[Columns]:
    name, first = op(node), held.get(0)
    if first and name in _IN_PLACE:
        return [first]
    if first and name in _TOKENIZING | {"StringNormalizer"}:
        return [replace(first, rank=None, tokenized=first.tokenized or name in _TOKENIZING)]
    if first and first.rank and name in _SCALING:  # Its columns still count towards a Concat.
        return [replace(first, origins=(None,) * len(first.origins))]
    if name == "Concat" and (joined := _joined(node, held)):
        return [joined]
    if first and (selected := _selected(node, first)):
        return selected
    places = (0,) if name == "ai.onnx.ml.ArrayFeatureExtractor" else PASSED_ON.get(name, ())
    passed = [each for place, each in held.items() if places is None or place in places]
    if len(passed) == 1 and name == "Where":
        return passed
    origins = tuple(dict.fromkeys(origin for each in passed for origin in each.origins))
    tokenized = any(each.tokenized for each in passed)
    return [Columns(origins, None, tokenized)] * len(node.outputs) if passed else []


def _joined(node: ir.Node, held: dict[int, Columns]) -> Columns | None:
    axis, parts = attribute(node, "axis", 1), held.values()
    if len(held) < len(operands(node)) or not all(part.is_last(axis) for part in parts):
        return None
    origins = tuple(origin for part in parts for origin in part.origins)
    return replace(held[0], origins=origins) if len(origins) <= MOST_COLUMNS else None


def _selected(node: ir.Node, data: Columns) -> list[Columns]:
    """Empty unless it is plain which columns each output gets."""
    name, count, given = op(node), len(data.origins), _integers(node, 1)
    if name == "Reshape" and given is not None and given.size:
        fits = given.flat[-1] == count and (data.rank is not None or count == 1)
        return [replace(data, rank=given.size)] if fits else []
    if name == "ai.onnx.ml.ArrayFeatureExtractor" and given is not None and data.rank:
        return [data.picked(given)]
    if name == "Gather" and given is not None and data.is_last(attribute(node, "axis", 0)):
        return [data.picked(given) if given.ndim == 1 else data.picked(given).mixed()]
    if name == "Split" and data.is_last(attribute(node, "axis", 0)):
        sizes = attribute(node, "split") if given is None else given
        ends = len(node.outputs) if sizes is None else np.cumsum(sizes)[:-1].tolist()
        return [data.picked(part) for part in np.array_split(np.arange(count), ends)]
    if name == "Slice" and data.rank:
        starts, stops, axes, steps = (_integers(node, place) for place in range(1, 5))
        if starts is None or stops is None or (axes is None and operand(node, 3)):
            return []
        for place, axis in enumerate(range(starts.size) if axes is None else axes.flat):
            if data.is_last(axis):
                step = 1 if steps is None else steps.flat[place] or 1
                return [data.picked(range(count)[starts.flat[place] : stops.flat[place] : step])]
        return [data]
    return []


def _integers(node: ir.Node, place: int) -> Array | None:
    tensor = constant(operand(node, place))
    fits = tensor is not None and tensor.dtype.is_integer() and tensor.size <= MOST_COLUMNS
    return tensor.numpy() if tensor is not None and fits else None
