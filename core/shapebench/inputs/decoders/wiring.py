"""Finding a decoder's wiring, from its graphs and its config files."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shapebench import shell
from shapebench.arrays import Packed
from shapebench.backend import TensorSpec
from shapebench.config.inputs import InputConfig
from shapebench.config.state import FeedBack
from shapebench.deploy.generation.layout import Role
from shapebench.deploy.generation.wiring import CacheTensor, Wiring
from shapebench.errors import Error, listing
from shapebench.graph import interface
from shapebench.graph.nodes import op, operand
from shapebench.graph.passes.pad_cache import GROUP_QUERY
from shapebench.inputs.index_ranges import constant, index_ranges
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.options import resolve_values
from shapebench.inputs.signature import Signature
from shapebench.inputs.state import wires

NAMES = {
    "tokens": r"(decoder_)?input_ids|tokens|token_ids|ids",
    "mask": r"(decoder_)?attention_mask|mask",
    "positions": r"(decoder_)?position_ids|positions",
    "cache_position": r"cache_position",
    "branch": r"use_cache_branch",
}
CONSTANTS = {r"(num_)?logits_to_keep": 1, r"token_type_ids": 0}
PAST = r"past_key_values|past"
MOST_POSITIONS = (
    "max_target_positions",
    "context_length",
    "max_position_embeddings",
    "n_positions",
)

Parts = Mapping[Role, LoadedModel]


def find_wiring(
    parts: Parts, settings: Mapping[str, Any], config: InputConfig, feed_back: FeedBack
) -> Wiring:
    step, encoder = parts["step"], parts.get("encoder")
    decoders = [model for role, model in parts.items() if role != "encoder"]
    defaults = {name for model in decoders for name in interface.defaults(model.ir)}
    inputs = {spec.name: spec for model in decoders for spec in model.inputs}
    outputs = {spec.name: spec for model in decoders for spec in model.outputs}
    presents = _presents(inputs, outputs) | wires(feed_back, inputs, outputs)
    if not presents:
        remedy = "Export it with its past, or wire one with --feed-back OUTPUT=INPUT."
        raise Error(f"{step.source.text} has no cache: no output is the next call's input", remedy)
    tensors = [_tensor(inputs[p], presents[p], settings, config) for p in inputs if p in presents]
    cross = [each for each in tensors if encoder and re.search("encoder|cross", each.past)]

    roles = {role: _named(pattern, inputs) for role, pattern in NAMES.items()}
    constants = _constants(inputs, config)
    from_encoder = _from_encoder(inputs, encoder) if encoder else {}
    known = {*presents, *roles.values(), *constants, *from_encoder, *defaults}
    unknown = [spec for spec in inputs.values() if spec.name not in known]
    if not (tokens := roles["tokens"]):
        tokens = _only_tokens(unknown, step)
    _refuse_unknown([spec.name for spec in unknown if spec.name != tokens])

    logits = _logits(outputs, presents)
    own = {spec.name: spec for spec in encoder.inputs} if encoder else {}
    return Wiring(
        tokens=tokens,
        logits=logits.name,
        vocabulary=_vocabulary(step, tokens, logits, settings),
        cache=tuple(each for each in tensors if each not in cross),
        cross=tuple(cross),
        mask=roles["mask"],
        positions=roles["positions"],
        cache_position=roles["cache_position"],
        branch=roles["branch"],
        constants=constants,
        from_encoder=from_encoder,
        encoder_tokens=(text := _named(NAMES["tokens"], own)),
        encoder_mask=_named(NAMES["mask"], own) if text else None,
        start=_start(settings) if encoder else None,
        stop=tuple(_integers(settings.get("eos_token_id"))),
        most_positions=min(_most_positions(step, roles["positions"], settings), default=None),
    )


def writes_in_place(step: LoadedModel, wiring: Wiring) -> bool:
    """GroupQueryAttention takes the used length from the mask, and not from the cache's size."""
    pasts = (
        value for value in step.ir.graph.inputs if value.name in {t.past for t in wiring.cache}
    )
    return all(op(user) == GROUP_QUERY for past in pasts for user in past.consumers())


def describe(parts: Parts, wiring: Wiring) -> list[str]:
    def pairs(tensors: tuple[CacheTensor, ...]) -> str:
        more = f", and {len(tensors) - 1} more" * (len(tensors) > 1)
        return "".join(f"{each.past} from {each.present}{more}" for each in tensors[:1])

    found = {
        **{f"{role} graph": model.source.path.name for role, model in parts.items()},
        **{name.replace("_", " "): getattr(wiring, name) for name in (*NAMES, "logits")},
        "cache": pairs(wiring.cache),
        "the encoder's cache": pairs(wiring.cross),
        "from the encoder": listing(f"{to} from {of}" for to, of in wiring.from_encoder.items()),
        "constant": listing(wiring.constants),
    }
    return [f"{what}: {name}" for what, name in found.items() if name]


def _named(pattern: str, specs: Mapping[str, TensorSpec]) -> str | None:
    return next((name for name in specs if re.fullmatch(pattern, name, re.IGNORECASE)), None)


def _presents(
    inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec]
) -> dict[str, str]:
    words = ("present", "present_key_values")
    pairs = ((name, re.sub(PAST, word, name, count=1)) for name in inputs for word in words)
    return {past: present for past, present in pairs if present != past and present in outputs}


def _tensor(
    past: TensorSpec, present: str, settings: Mapping[str, Any], config: InputConfig
) -> CacheTensor:
    """Of its open sizes, the first axis is the batch and one other counts the tokens."""
    if past.shape is None:
        raise Error(f"'{past.name}' declares no shape", "Export the model with its shapes.")
    typed = {name: sizes[0] for name, sizes in config.dims.items() if isinstance(sizes, list)}
    given = {"kv_cache_dim": settings.get("head_size")} | typed
    sizes = [size if isinstance(size, int) else given.get(size or "") for size in past.shape]
    unknown = [axis for axis, size in enumerate(sizes) if size is None]
    batch = [a for a in unknown if "batch" in str(past.shape[a]).lower()] or unknown[:-1][:1]
    counts = [axis for axis in unknown if axis not in batch]
    if len(counts) > 1:
        names = [str(past.shape[axis] or f"axis {axis}") for axis in counts]
        flag = shell.quote(f"{names[-1]}=SIZE")
        cause = f"which of {listing(names)} counts the tokens of '{past.name}' is not known"
        raise Error(cause, f"Give the others their sizes, as in --dim {flag}.")
    shape = tuple(1 if axis in batch else size or 0 for axis, size in enumerate(sizes))
    return CacheTensor(past.name, present, past.dtype, shape, counts[0] if counts else None)


def _constants(inputs: Mapping[str, TensorSpec], config: InputConfig) -> dict[str, Packed]:
    usual = {
        name: np.full([1] * len(inputs[name].shape or ()), value, inputs[name].dtype)
        for pattern, value in CONSTANTS.items()
        if (name := _named(pattern, inputs))
    }
    given = resolve_values(config.values, Signature(list(inputs.values())), "--value")
    return {
        name: Packed.of(np.array(array, ndmin=len(inputs[name].shape or ())))
        for name, array in (usual | given).items()
    }


def _from_encoder(inputs: Mapping[str, TensorSpec], encoder: LoadedModel) -> dict[str, str]:
    made, taken = ([spec.name for spec in specs] for specs in (encoder.outputs, encoder.inputs))
    sources = {f"encoder_{name}": name for name in (*taken, *made)} | {name: name for name in made}
    sources = dict.fromkeys(("encoder_hidden_states", "encoder_outputs"), made[0]) | sources
    return {name: sources[name] for name in inputs if name in sources}


def _only_tokens(unknown: list[TensorSpec], step: LoadedModel) -> str:
    integers = [spec.name for spec in unknown if "int" in spec.dtype]
    if tables := list(index_ranges(step.ir, integers, trust_annotations=False)) or integers:
        return tables[0]
    remedy = "Export it with its embeddings, or time one call with `shapebench run`."
    raise Error(f"{step.source.text} has no input for token ids", remedy)


def _refuse_unknown(names: list[str]) -> None:
    if not names:
        return
    cause = f"the wiring is not understood: nothing feeds {listing((f'{n!r}' for n in names), 3)}"
    if any(name.startswith("encoder") or ".encoder." in name for name in names):
        raise Error(cause, "Name a folder that has encoder_model.onnx beside Optimum's decoders.")
    value, wire = (shell.quote(each) for each in (f"{names[0]}=VALUE", f"OUTPUT={names[0]}"))
    raise Error(cause, f"Give a constant with --value {value}, or state with --feed-back {wire}.")


def _logits(outputs: Mapping[str, TensorSpec], presents: Mapping[str, str]) -> TensorSpec:
    others = [name for name in outputs if name not in presents.values()]
    if (name := _named(".*logits", outputs) or next(iter(others), None)) is None:
        raise Error("the model has no output but its cache", "Export it with its head.")
    return outputs[name]


def _vocabulary(
    step: LoadedModel, tokens: str, logits: TensorSpec, settings: Mapping[str, Any]
) -> int:
    table = index_ranges(step.ir, [tokens], trust_annotations=False).get(tokens)
    scores = (logits.shape or [None])[-1]
    if table and isinstance(scores, int) and not 0.5 < scores / table.high <= 1:
        cause = f"'{logits.name}' has {scores:,} scores for {table.high:,} tokens"
        raise Error(cause, "Export the model for text generation, with its head.")
    for size in (scores, table and table.high, settings.get("vocab_size")):
        if isinstance(size, int):
            return size
    raise Error("the size of the vocabulary is not known", "Put the model's config.json beside it.")


def _start(settings: Mapping[str, Any]) -> int:
    for name in ("decoder_start_token_id", "bos_token_id"):
        for token in _integers(settings.get(name)):
            return token
    cause = "the decoder's first token is not known"
    raise Error(cause, "Put a config.json with decoder_start_token_id beside the model.")


def _integers(setting: object) -> list[int]:
    return [n for n in (setting if isinstance(setting, list) else [setting]) if type(n) is int]


def _most_positions(
    step: LoadedModel, positions: str | None, settings: Mapping[str, Any]
) -> Iterator[int]:
    yield from [n for name in MOST_POSITIONS for n in _integers(settings.get(name)) if n > 0][:1]
    ranges = index_ranges(step.ir, [positions or ""], trust_annotations=False)
    yield from (each.high for each in ranges.values() if each)
    for node in (node for node in step.ir.graph if op(node) == GROUP_QUERY):
        if (cosines := constant(operand(node, 7))) is not None:
            yield cosines.shape.numpy()[0]
