"""A decoder's three builds, each a layout with a graph for every part."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapebench.arithmetic import evaluate
from shapebench.arrays import Array, Arrays
from shapebench.backend import Unsupported
from shapebench.check.runner import GeneratorFiles
from shapebench.deploy.generation.layout import Layout, Part
from shapebench.deploy.generation.wiring import CacheTensor, Wiring
from shapebench.experiment.build import Builder
from shapebench.experiment.generation.ladder import KEPT_SIZE, Ladder
from shapebench.experiment.graphs import PartGraph
from shapebench.graph.binding import Binding, PaddedCache
from shapebench.graph.canonical import FixSettings
from shapebench.inputs.decoders.decoder import Decoder
from shapebench.inputs.decoders.wiring import writes_in_place
from shapebench.inputs.model import LoadedModel, ModelFile

Size = int | str
Shapes = dict[str, tuple[Size, ...]]


@dataclass(frozen=True, eq=False)
class Program:
    layout: Layout
    graphs: Sequence[PartGraph]

    def files(self, builder: Builder, settings: FixSettings = FixSettings()) -> GeneratorFiles:  # noqa: B008
        """For the reference's runtime. Raises `Error` if a graph cannot be made."""

        def file(spec: PartGraph) -> ModelFile:
            if spec.binding is None:
                return replace(spec.model.file, inputs=spec.model.required, ranges=spec.ranges)
            graph = builder.graph(spec, settings)
            return ModelFile(graph.path, graph.inputs, graph.outputs, spec.ranges)

        return GeneratorFiles(self.layout, [*map(file, self.graphs)])


def original(decoder: Decoder, requests: Sequence[Arrays], longest: int) -> Program:
    """`longest` is the most tokens that a generation will have."""
    shapes = _open_encoder(decoder, requests)
    limits = _limits(decoder.wiring, requests, shapes, longest)
    shapes |= _open_shapes(decoder, "new", "past")
    graphs = [
        PartGraph(model=model, binding=None, ranges=_ranges(model, shapes, limits))
        for model in decoder.parts.values()
    ]
    return Program(Layout(decoder.wiring, tuple(map(Part, decoder.parts))), graphs)


def dynamic(
    decoder: Decoder, requests: Sequence[Arrays], longest: int, builder: Builder
) -> Program:
    """The export's own cache, which grows. A merged decoder is taken apart."""
    wiring, shapes = decoder.wiring, _open_encoder(decoder, requests)
    limits = _limits(wiring, requests, shapes, longest)

    def graph(model: LoadedModel, binding: Binding) -> PartGraph:
        ranges = _ranges(model, binding.shapes, limits)
        return PartGraph(model=model, binding=binding, ranges=ranges)

    parts, shapes = _encoder(decoder, shapes, None, graph, builder)
    if has_first := bool("first" in decoder.parts or wiring.branch or wiring.cross):
        parts[Part("first")] = graph(*_first(decoder, shapes, "new"))
    step = _open_shapes(decoder, 1 if has_first else "new", "past") | shapes
    parts[Part("step", 1 if has_first else None)] = graph(*_step(decoder, wiring, step, {}))
    return Program(Layout(wiring, tuple(parts)), list(parts.values()))


def static(
    decoder: Decoder, requests: Sequence[Arrays], ladder: Ladder, builder: Builder
) -> Program:
    """Raises `Unsupported` if the decoder can have no static cache."""
    own = decoder.wiring
    if fixed := [each.past for each in own.cache if each.axis is None]:
        raise Unsupported(f"'{fixed[0]}' is no cache of tokens, and padding would change it")
    mask, positions = own.mask or "attention_mask", own.positions or "position_ids"
    wiring = replace(own, mask=mask, positions=positions)

    def graph(model: LoadedModel, binding: Binding) -> PartGraph:
        return PartGraph(model=model, binding=binding)

    shapes = _fixed_encoder(decoder, requests)
    text = shapes[own.encoder_tokens][1] if own.encoder_tokens else None
    parts, shapes = _encoder(decoder, shapes, int(text) if text else None, graph, builder)
    if own.cross:
        parts[Part("first", 1)] = graph(*_first(decoder, shapes, 1))
    for part in ladder.parts():
        tokens, slots = part.tokens or 1, part.slots or 0
        sized = shapes | _open_shapes(decoder, tokens, slots)
        sized |= {mask: (1, slots + tokens), positions: sized.get(positions, (1, tokens))}
        # Where a graph is told the place of its new entries, that is after the last slot.
        frozen = {own.cache_position: slots + np.arange(tokens)} if own.cache_position else {}
        model, binding = _step(decoder, wiring, sized, frozen, logits=part.role == "step")
        tensors = {each.past: (each.present, each.axis or 0) for each in own.cache}
        cache = PaddedCache(tensors, slots, tokens, mask, positions)
        parts[part] = graph(model, replace(binding, cache=cache))
    return Program(Layout(wiring, tuple(parts), ladder.sizes[-1]), list(parts.values()))


def _encoder(
    decoder: Decoder,
    shapes: Shapes,
    tokens: int | None,
    graph: Callable[[LoadedModel, Binding], PartGraph],
    builder: Builder,
) -> tuple[dict[Part, PartGraph], Shapes]:
    """Its part, and the shapes of what the decoder gets from it."""
    if "encoder" not in decoder.parts:
        return {}, {}
    wiring = decoder.wiring
    binding = Binding(shapes, keep_defaults=False, outputs=tuple(wiring.from_encoder.values()))
    spec = graph(decoder.parts["encoder"], binding)
    outputs = builder.graph(spec).outputs
    made = shapes | {
        out.name: tuple(size or "encoded" for size in out.shape or ()) for out in outputs
    }
    passed = {name: made[source] for name, source in wiring.from_encoder.items()}
    length = made[outputs[0].name][1]
    return {Part("encoder", tokens): spec}, passed | {
        t.past: _holding(t, length) for t in wiring.cross
    }


def _first(decoder: Decoder, shapes: Shapes, new: Size) -> tuple[LoadedModel, Binding]:
    wiring, model = decoder.wiring, decoder.parts.get("first", decoder.model)
    tensors = (*wiring.cache, *wiring.cross)
    frozen = {each.past: np.zeros(each.shape, each.dtype) for each in tensors}
    outputs = (wiring.logits, *(each.present for each in tensors))
    shapes = _open_shapes(decoder, new, 0) | shapes
    return model, _binding(model, wiring, shapes, frozen, outputs, branch=False)


def _step(
    decoder: Decoder,
    wiring: Wiring,
    shapes: Shapes,
    frozen: Mapping[str, Array],
    logits: bool = True,
) -> tuple[LoadedModel, Binding]:
    outputs = (*[wiring.logits] * logits, *(each.present for each in wiring.cache))
    return decoder.model, _binding(decoder.model, wiring, shapes, frozen, outputs, branch=True)


def _binding(
    model: LoadedModel,
    wiring: Wiring,
    shapes: Shapes,
    frozen: Mapping[str, Array],
    outputs: tuple[str, ...],
    branch: bool,
) -> Binding:
    constants = {name: packed.array() for name, packed in wiring.constants.items()}
    for spec in (spec for spec in model.inputs if spec.name == wiring.branch):
        constants[spec.name] = np.array(branch, ndmin=len(spec.shape or ()))
    frozen = {**constants, **frozen}
    fed = {name: shape for name, shape in shapes.items() if name not in frozen}
    return Binding(fed, frozen, keep_defaults=False, outputs=outputs)


def _open_shapes(decoder: Decoder, new: Size, past: Size) -> Shapes:
    """Of the decoder's own inputs."""
    wiring = decoder.wiring
    ranks = {s.name: len(s.shape or (1, 1)) for m in decoder.parts.values() for s in m.inputs}
    total: Size = f"{past} + {new}"
    if isinstance(past, int):
        total = past + new if isinstance(new, int) else new
    elif writes_in_place(decoder.model, wiring):  # The cache may then be longer than its tokens.
        total = "total"
    rows = dict.fromkeys((wiring.tokens, wiring.positions, wiring.cache_position), new)
    rows[wiring.mask] = total
    shapes: Shapes = {name: (*[1] * (ranks[name] - 1), n) for name, n in rows.items() if name}
    return shapes | {each.past: _holding(each, past) for each in wiring.cache}


def _holding(tensor: CacheTensor, tokens: Size) -> tuple[Size, ...]:
    return tuple(tokens if axis == tensor.axis else n for axis, n in enumerate(tensor.shape))


def _encoder_shapes(
    decoder: Decoder, requests: Sequence[Arrays]
) -> dict[str, set[tuple[int, ...]]]:
    wiring, encoder = decoder.wiring, decoder.parts.get("encoder")
    like = {wiring.encoder_mask: wiring.encoder_tokens or ""}
    names = [spec.name for spec in encoder.required] if encoder else []
    return {name: {each[like.get(name, name)].shape for each in requests} for name in names}


def _fixed_encoder(decoder: Decoder, requests: Sequence[Arrays]) -> Shapes:
    """Text is padded to the longest."""
    found = _encoder_shapes(decoder, requests)
    if any(len(shapes) > 1 for shapes in found.values()) and not decoder.wiring.encoder_mask:
        raise Unsupported("its encoder's inputs have several shapes, and it takes no mask")
    return {name: max(shapes) for name, shapes in found.items()}


def _open_encoder(decoder: Decoder, requests: Sequence[Arrays]) -> Shapes:
    """Open where the export is, but for the batch."""
    encoder, found = decoder.parts.get("encoder"), _encoder_shapes(decoder, requests)
    symbols: dict[object, str] = {}

    def size(declared: Size | None, axis: int, given: int) -> Size:
        if isinstance(declared, int) or not axis:
            return given
        return symbols.setdefault(declared or axis, f"source{len(symbols)}")

    return {
        spec.name: tuple(
            size(spec.shape[axis] if spec.shape else None, axis, given)
            for axis, given in enumerate(max(found[spec.name]))
        )
        for spec in (encoder.required if encoder else ())
    }


def _limits(
    wiring: Wiring, requests: Sequence[Arrays], encoder: Shapes, longest: int
) -> dict[str, tuple[int, int]]:
    """The least and the most of each symbol, for a backend that asks."""
    most = min(max(longest, KEPT_SIZE), wiring.most_positions or longest + KEPT_SIZE)
    limits = {"new": (1, most), "past": (0, most), "total": (1, 2 * most)}
    for name, shape in encoder.items():
        for axis, term in enumerate(shape):
            sizes = [each[name].shape[axis] for each in requests if name in each]
            if isinstance(term, str) and sizes:
                limits[term] = 1, max(KEPT_SIZE, *sizes)
    return limits


def _ranges(
    model: LoadedModel, shapes: Mapping[str, tuple[Size, ...]], limits: dict[str, tuple[int, int]]
) -> dict[str, tuple[tuple[int, ...], tuple[int, ...]]]:
    def at(end: int, shape: tuple[Size, ...]) -> tuple[int, ...]:
        sizes = defaultdict(lambda: (1, KEPT_SIZE)[end], {n: e[end] for n, e in limits.items()})
        return tuple(term if isinstance(term, int) else evaluate(term, sizes) for term in shape)

    own = (spec.name for spec in model.inputs if str in map(type, shapes.get(spec.name, ())))
    return {name: (at(0, shapes[name]), at(1, shapes[name])) for name in own}
