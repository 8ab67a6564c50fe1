"""Seeded inputs that are valid by construction.

Three variants expose different faults. 0 is ordinary, and is the one that is timed. 1 masks the
last half, as a mask of ones cannot reveal that it is ignored. 2 draws integers from a narrow
range, as some models give one answer to all wide noise.
"""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from shapebench.arrays import Array, Arrays, dtype_named, show_shape
from shapebench.errors import Error
from shapebench.inputs import roles
from shapebench.inputs.caches import RealCache
from shapebench.inputs.constraints import Constraint, Length, conformed, seed_for
from shapebench.inputs.guesses import Guess
from shapebench.inputs.index_ranges import Indices
from shapebench.inputs.signature import InputShapes, Signature

VARIANTS = 3
FREE_INTEGERS = 256
NARROW_INTEGERS = 16
FEW = 4
"""An input of up to this many values is taken for a setting: a scale, a count, a size."""
DOMAINS = ((0.05, 0.95), (1.5, 4.0), (-0.95, -0.05), (-0.05, 0.05), (16.0, 255.0))
"""Where floats are drawn from, if the usual noise makes NaN inside a graph."""
WIDE, FAINT = 4, 0.1
_POSITIONS = "position|pos_ids"
WORDS = ["the", "model", "runs", "on", "a", "fixed", "shape", "fast"]


@dataclass(frozen=True)
class Generator:
    signature: Signature
    values: Mapping[str, Array]
    """What the user set. Each is broadcast to its input's shape."""
    seed: int
    domains: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    constraints: Mapping[str, Constraint] = field(default_factory=dict)
    guesses: Mapping[str, Guess] = field(default_factory=dict)
    """For the inputs on whose first values the model did not run."""
    caches: Mapping[str, RealCache] = field(default_factory=dict, kw_only=True)
    faint: frozenset[str] = field(default=frozenset(), kw_only=True)

    def feeds(
        self, point: InputShapes, indices: Mapping[str, Indices], given: Arrays, number: int = 0
    ) -> Arrays:
        """Input set `number` at a point: `given`, and the rest made up."""
        feeds = {}
        for name, shape in point.shapes.items():
            if name in self.values or name in given:
                feeds[name] = _broadcast(name, {**given, **self.values}[name], shape)
                _check_indices(name, feeds[name], indices.get(name))
            elif name in self.caches:
                feeds[name] = self.caches[name].stretched(shape, self.seed, number)
            else:
                # Seeding by name keeps an input the same when others come or go.
                random = np.random.default_rng([self.seed, number, zlib.crc32(name.encode())])
                made = self._make(name, point, indices.get(name), random, number)
                dtype = dtype_named(self.signature.specs[name].dtype)
                feeds[name] = _broadcast(name, np.asarray(made).astype(dtype), shape)
        return feeds

    def widened(self, feeds: Arrays) -> Arrays:
        """With larger noise, which reaches the limits of a Clip and the tails of an activation."""
        plain = [
            name
            for name, array in feeds.items()
            if array.dtype.kind == "f" and array.size > FEW and not roles.is_mask(name)
        ]
        kept = {*self.values, *self.caches, *self.domains, *self.guesses}
        return feeds | {
            n: conformed(feeds[n] * WIDE, self.constraints.get(n, {}), seed_for(self.seed, n))
            for n in plain
            if n not in kept
        }

    def guessed_from_name(self, name: str, point: InputShapes) -> bool:
        """Masks and positions aside, whose names leave no doubt."""
        if name in self.values or name in self.guesses or roles.is_mask(name):
            return False
        if self._image_size(name, point, 0) is not None:
            return True
        known = name in self.constraints or roles.named(_POSITIONS, name)
        return not known and self._by_name(name, point, np.random.default_rng(0)) is not None

    def _make(
        self,
        name: str,
        point: InputShapes,
        indices: Indices | None,
        random: np.random.Generator,
        number: int,
    ) -> Array | float:
        """What ran wins over what the graph says, and that over what a name suggests."""
        shape, variant = point.shapes[name], number % VARIANTS
        if guess := self.guesses.get(name):
            return guess(np.arange(math.prod(shape)).reshape(shape), point.shapes, random)
        if (size := self._image_size(name, point, variant)) is not None:
            return size
        constraint, meant = self.constraints.get(name, {}), None
        if lengths := [rule for rule in constraint.values() if isinstance(rule, Length)]:
            data, axis = lengths[0].of or ("", 0)
            steps = point.shapes.get(data)
            meant = np.array(steps[axis]) if steps else self._sequence_length(point)
        elif not constraint and not (roles.is_mask(name) and shape):
            meant = self._by_name(name, point, random)
        if meant is not None:
            return np.clip(meant, indices.low, indices.high - 1) if indices else meant
        noise = self._noise(name, point, indices, random, variant)
        if not constraint:
            return noise
        typed = np.broadcast_to(noise, shape).astype(self.signature.specs[name].dtype)
        scales = name not in self.domains and not indices
        return conformed(typed, constraint, seed_for(self.seed, name), number, scales)

    def _noise(
        self,
        name: str,
        point: InputShapes,
        indices: Indices | None,
        random: np.random.Generator,
        variant: int,
    ) -> Array | int:
        shape, dtype = point.shapes[name], self.signature.specs[name].dtype
        few = math.prod(shape) <= FEW and len(shape) < 2
        if dtype == "str":
            return random.choice(WORDS, shape)
        if roles.is_mask(name) and shape:
            # A decoder that counts its tokens by the mask must still find the new ones.
            most = roles.past_length(self.signature, point) or shape[-1]
            hidden = min(shape[-1] // 2, most) if variant == 1 else 0
            visible = np.arange(shape[-1]) < shape[-1] - hidden
            return ~visible if roles.marks_padding(name) else visible
        if dtype == "bool":
            return variant != 1 if few else random.integers(0, 2, shape)
        if "int" not in dtype:
            if name in self.domains:
                return random.uniform(*self.domains[name], shape)
            return random.standard_normal(shape, np.float32) * (FAINT if name in self.faint else 1)
        low, high = (1, 9) if few else (0, FREE_INTEGERS)
        if indices:
            low, high = indices.low, indices.high
        if variant == 2:
            high = min(high, low + NARROW_INTEGERS)
        bits = int(dtype.removeprefix("u").removeprefix("int")) - (dtype[0] != "u")
        return random.integers(low, max(low + 1, min(high, 2**bits)), shape)

    def _image_size(self, name: str, point: InputShapes, variant: int) -> Array | None:
        """The later sets are narrower and lower, which shows a size that is ignored or swapped."""
        size = roles.image_size(name, point)
        if size is None or self.signature.specs[name].dtype in ("str", "bool"):
            return None
        return np.ceil(np.multiply(size, [(1, 1), (1, 0.75), (0.5, 1)][variant]))

    def _by_name(self, name: str, point: InputShapes, random: np.random.Generator) -> Array | None:
        shape, dtype = point.shapes[name], self.signature.specs[name].dtype
        if dtype == "bool" and roles.named("use_cache", name):
            return np.array(roles.past_length(self.signature, point) > 0)
        if "float" in dtype and name not in self.domains:
            few = (math.prod(shape) <= FEW and len(shape) < 2) or name == "scale_factor"
            if few and roles.named("scale|temperature|speed|ratio|thresh|sigma", name):
                return random.uniform(0.5, 1.0, shape)
        if "int" not in dtype:
            return None
        if shape and roles.named(_POSITIONS, name):
            return roles.past_length(self.signature, point) + np.arange(shape[-1])
        if roles.named(r"^sr$|sampl\w*_rate", name):
            return np.array(16000)
        if len(shape) < 2 and roles.named(r"(^|_)(seq_?)?len(gth)?s?$", name):
            if roles.named("past", name):
                return np.array(roles.past_length(self.signature, point))
            return self._sequence_length(point)
        return None

    def _sequence_length(self, point: InputShapes) -> Array | None:
        """The size of the first open axis that is not the batch."""
        axes = [
            (isinstance(term, int), point.shapes[name][axis])
            for name, terms in self.signature.terms.items()
            for axis, term in enumerate(terms)
            if len(terms) > 1
            and (axis > 0 if isinstance(term, int) else not self.signature.is_batch(term))
        ]
        return np.array(min(axes, key=lambda found: found[0])[1]) if axes else None


def _broadcast(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if array.size == math.prod(shape) and array.ndim <= 1:
        array = array.reshape(shape)
    try:
        return array if array.shape == shape else np.broadcast_to(array, shape).copy()
    except ValueError:
        cause = f"the value of '{name}' has shape {show_shape(array.shape)}"
        raise Error(f"{cause}, not {show_shape(shape)}", "Give one value, or all.") from None


def _check_indices(name: str, array: Array, indices: Indices | None) -> None:
    """Some runtimes read past the end of a table without a word."""
    if indices and (outside := array[(array < indices.lowest) | (array >= indices.high)]).size:
        raise Error(
            f"input '{name}' holds {outside[0]}, but its table ends at {indices.high - 1}",
            "Use data that was prepared for this model.",
        )
