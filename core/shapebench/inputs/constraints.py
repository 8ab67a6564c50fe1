"""What a graph says about the values of its inputs: categories, words, sizes and scales."""

import contextlib
import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from shapebench.arrays import Array
from shapebench.containers import KEYS
from shapebench.graph.nodes import attribute, op, operand, read
from shapebench.inputs.columns import Columns, readers
from shapebench.inputs.index_ranges import constant, table_sizes

_ML = "ai.onnx.ml."
_SIZES = {("Resize", 3): (16, 65)} | dict.fromkeys(
    [("ConstantOfShape", 0), ("Expand", 1), ("Tile", 1), ("TopK", 1), ("Range", 1)], (2, 9)
)
_LENGTHS = {("LSTM", 4), ("GRU", 4), ("RNN", 4), ("ReverseSequence", 1)}
_MOST_WORDS = (None, 3, 1)
"""By turns. In a long text, the common class outweighs a rare one."""
_HALF_BOX = 4
_PHRASES, _PHRASE_WORDS = 4, 3


@dataclass(frozen=True)
class OneOf:
    values: tuple[Any, ...]
    strict: bool = False
    """Any other value is an error, and not merely unknown."""


@dataclass(frozen=True)
class Words:
    """Text, of which the model knows these words. The words of an n-gram are neighbours."""

    pool: tuple[str, ...]


@dataclass(frozen=True)
class Whole:
    """A float that stands for a size, an index or a corner, from `low` up to but without `high`."""

    low: int
    high: int


@dataclass(frozen=True)
class Normal:
    """The range that the model was fitted on. Other values run too."""

    mean: float
    deviation: float


@dataclass(frozen=True)
class Length:
    """It counts the steps of a sequence, which are an input's size on an axis, if that is known."""

    of: tuple[str, int] | None


Rule = OneOf | Words | Whole | Length | Normal
"""Of several for one column, the first kind here wins."""
Constraint = Mapping[int | None, Rule]
"""For each place on an input's last axis, or under None for all of it."""


def read_constraints(models: Sequence[ir.Model]) -> dict[str, Constraint]:
    """By input. Where the models differ, the values are those that suit them all."""
    found: dict[str, dict[int | None, list[Rule]]] = defaultdict(lambda: defaultdict(list))
    for model in models:
        types = {value.name: value.dtype for value in model.graph.inputs}
        for node, place, columns in readers(model.graph):
            for position, origin in enumerate(columns.origins):
                if origin and (dtype := types[origin[0]]) is not None:
                    if place == 0 and (keys := _map_keys(node)):
                        found[origin[0] + KEYS][None].append(keys)
                    elif rule := _rule(node, place, dtype, columns, position):
                        found[origin[0]][origin[1]].append(rule)
    return {
        name: {column: _merged(rules) for column, rules in columns.items()}
        for name, columns in found.items()
    }


def conformed(
    array: Array, constraint: Constraint, seed: Sequence[int], turn: int = 0, scales: bool = False
) -> Array:
    """With new values in each column that takes only some, and with `scales` in the others too.

    One turn after another goes through all categories.
    """
    texts = array.dtype.kind == "U"
    made = array.astype(object if texts else array.dtype)
    for column, rule in constraint.items():
        if column is not None and (not array.ndim or column >= array.shape[-1]):
            continue
        part, key = made if column is None else made[..., column], [*seed, column or 0]
        if (values := _drawn(rule, part.size, key, turn, scales)) is not None:
            with contextlib.suppress(ValueError):  # Words, behind a Cast from numbers.
                part[...] = values.astype(str if texts else array.dtype).reshape(part.shape)
    return made.astype(str) if texts else made


def turns_to_cover(
    constraints: Mapping[str, Constraint], shapes: Mapping[str, tuple[int, ...]]
) -> int:
    """How many input sets show each category. Words are drawn by chance, and get about as many."""

    def turns(shape: tuple[int, ...], column: int | None, rule: Rule) -> int:
        known = (
            rule.values if isinstance(rule, OneOf) else rule.pool if isinstance(rule, Words) else ()
        )
        return math.ceil(len(known) / max(1, math.prod(shape if column is None else shape[:-1])))

    fed = constraints.keys() & shapes.keys()
    return max((turns(shapes[n], *each) for n in fed for each in constraints[n].items()), default=0)


def seed_for(seed: int, name: str) -> list[int]:
    return [seed, zlib.crc32(name.encode())]


def _drawn(rule: Rule, count: int, seed: Sequence[int], turn: int, scales: bool) -> Array | None:
    random = np.random.default_rng([*seed, turn + 1])
    match rule:
        case OneOf(values):
            stride = count if count % len(values) else count + 1
            order = np.random.default_rng(seed).permutation(np.array(values))
            return order[(turn * stride + np.arange(count)) % len(values)]
        case Words(pool):
            most = _MOST_WORDS[turn % len(_MOST_WORDS)]
            return np.array([" ".join([*_phrases(pool, random)][:most]) for _ in range(count)], str)
        case Whole(low, high):
            return random.integers(low, high, count)
        case Normal(mean, deviation) if scales:
            return random.normal(mean, deviation, count)
    return None


def _phrases(pool: Sequence[str], random: np.random.Generator) -> Iterator[str]:
    for start in random.integers(len(pool), size=_PHRASES):
        yield from pool[start : start + random.integers(_PHRASE_WORDS) + 1]


def _merged(rules: Sequence[Rule]) -> Rule:
    if sets := list(dict.fromkeys(rule for rule in rules if isinstance(rule, OneOf))):
        every = dict.fromkeys(value for rule in sets for value in rule.values)
        strict = [set(rule.values) for rule in sets if rule.strict]
        common = [value for value in every if all(value in each for each in strict)]
        return OneOf(tuple(common or every), bool(strict))
    if pools := dict.fromkeys(rule.pool for rule in rules if isinstance(rule, Words)):
        return Words(tuple(word for pool in pools for word in pool))
    if ranges := [rule for rule in rules if isinstance(rule, Whole)]:
        return min(ranges, key=lambda rule: rule.high)
    return min(rules, key=lambda rule: isinstance(rule, Normal))


def _rule(
    node: ir.Node, place: int, dtype: ir.DataType, columns: Columns, position: int
) -> Rule | None:
    name, is_text = op(node), dtype == ir.DataType.STRING
    if name == "TfIdfVectorizer" and columns.tokenized and (pool := _listed(node, "pool_strings")):
        return Words(pool)
    if name == _ML + "OneHotEncoder" and (values := _listed(node, "cats_strings", "cats_int64s")):
        return OneOf(values, strict=attribute(node, "zeros", 1) == 0)
    # A single number is a mark for what is missing, among values of any kind.
    if len(values := _known_values(node, place, is_text)) > (0 if is_text else 1):
        return OneOf(values if len(values) > 1 else (*values, "other"))
    if name == "Cast" and is_text and attribute(node, "to") != ir.DataType.STRING:
        return OneOf(tuple("0123456789"))
    if (name, place) in _LENGTHS:
        steps = attribute(node, "time_axis", attribute(node, "layout", 0))
        data = operand(node, 0)
        return Length((data.name or "", steps) if data and data.is_graph_input() else None)
    if dtype.is_floating_point():
        if (name, place) in _SIZES:
            return Whole(*_SIZES[name, place])
        if sizes := [size for size in table_sizes(node, place, trusted=False) if size]:
            return Whole(0, min(sizes))
        if (name, place) == ("RoiAlign", 2):
            return Whole(0, 1)
        if (name, place) == ("RoiAlign", 1) and columns.rank:  # A box ends after it begins.
            half = math.ceil(_HALF_BOX / (attribute(node, "spatial_scale") or 1))
            return Whole(0, half) if position < 2 else Whole(half, 2 * half)
    return _fitted_range(node, position) if columns.rank == 2 and not is_text else None


def _known_values(node: ir.Node, place: int, is_text: bool) -> tuple[Any, ...]:
    """Those that the node tells apart. All others get one answer."""
    name = op(node)
    if name == _ML + "LabelEncoder":
        values = _listed(node, "keys_strings", "keys_int64s", "keys_floats", "keys_tensor")
        classes = _listed(node, "classes_strings")
        return values or (classes if is_text else tuple(range(len(classes))))
    if name == _ML + "CategoryMapper":
        return _listed(node, "cats_strings" if is_text else "cats_int64s")
    if name == "TfIdfVectorizer":
        return _listed(node, "pool_strings", "pool_int64s")
    if name == "Equal" and is_text and (other := constant(operand(node, 1 - place))) is not None:
        return _plain(read(other).ravel().tolist())
    return ()


def _map_keys(node: ir.Node) -> OneOf | None:
    if op(node) == _ML + "CastMap":
        return OneOf(tuple(range(max(2, attribute(node, "max_map", 1)))))
    if op(node) != _ML + "DictVectorizer":
        return None
    keys = _listed(node, "string_vocabulary", "int64_vocabulary")
    return OneOf(keys) if keys else None


def _fitted_range(node: ir.Node, column: int) -> Normal | None:
    if op(node) == _ML + "Scaler":
        offsets, scales = attribute(node, "offset") or [0], attribute(node, "scale") or [1]
        scale = abs(scales[column % len(scales)])
        return Normal(offsets[column % len(offsets)], 1 / scale if scale > 0 else 1)
    if op(node).startswith(_ML + "TreeEnsemble") and (cuts := _thresholds(node).get(column)):
        low, high = min(cuts), max(cuts)
        return Normal((low + high) / 2, (high - low) / 2 or abs(low) / 2 or 1)
    # scikit-learn's scalers, where they are written out.
    if op(node) not in ("Mul", "Sub") or len(after := node.outputs[0].consumers()) != 1:
        return None
    first, second = _of_column(node, column), _of_column(after[0], column)
    if first is None or second is None:
        return None
    if (op(node), op(after[0])) == ("Mul", "Add") and first:  # Onto 0 to 1.
        return Normal((0.5 - second) / first, 0.25 / abs(first))
    return Normal(first, abs(second)) if (op(node), op(after[0])) == ("Sub", "Div") else None


def _of_column(node: ir.Node, column: int) -> float | None:
    """Its second operand, if that is a constant with a number for each column."""
    tensor = constant(operand(node, 1))
    if tensor is None or tensor.size != max(tensor.shape.numpy(), default=0):
        return None
    numbers = read(tensor).ravel()
    return (
        float(numbers[column])
        if column < numbers.size > 1 and np.isfinite(numbers[column])
        else None
    )


def _thresholds(node: ir.Node) -> Mapping[int, list[float]]:
    """By feature. They are kept on the node, as a forest may have millions."""
    if "thresholds" not in node.meta:
        node.meta["thresholds"] = cuts = defaultdict(list)
        listed = (attribute(node, f"nodes_{key}", ()) for key in ("featureids", "values", "modes"))
        for feature, value, mode in zip(*listed, strict=False):
            if mode != "LEAF" and abs(value) < 1e30:
                cuts[feature].append(value)
    found: Mapping[int, list[float]] = node.meta["thresholds"]
    return found


def _listed(node: ir.Node, *names: str) -> tuple[Any, ...]:
    """The first of these attributes that the node has."""
    values = next((each for name in names if (each := attribute(node, name)) is not None), ())
    return _plain(
        read(values).ravel().tolist() if isinstance(values, ir.TensorProtocol) else values
    )


def _plain(values: Sequence[Any]) -> tuple[Any, ...]:
    texts = (each.decode(errors="replace") if isinstance(each, bytes) else each for each in values)
    return tuple(each for each in texts if isinstance(each, str) or np.isfinite(each))
