"""The prompts of each workload: made up, or the user's text."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from shapebench.arrays import Arrays, dtype_named
from shapebench.config.generation import DEFAULT_NEW_TOKENS, GenerationConfig
from shapebench.config.inputs import InputConfig
from shapebench.deploy.generation.wiring import PROMPT, Wiring
from shapebench.errors import Error
from shapebench.inputs.decoders.decoder import Decoder
from shapebench.inputs.decoders.export import TOKENIZER
from shapebench.inputs.records import open_text
from shapebench.inputs.samples import MOST_BYTES
from shapebench.limits import show_bytes

DEFAULT_LENGTH = 32
_FORMS = 'Give strings, or objects such as {"prompt": "Once upon a time"}.'


@dataclass(frozen=True)
class Prompts:
    """One workload."""

    id: str
    requests: Sequence[Arrays]
    """Each starts a generation."""
    new_tokens: int
    given: bool = False
    tokenizer: Any = field(default=None, repr=False)

    @property
    def longest(self) -> int:
        """Of the decoder's own prompts."""
        return max(request[PROMPT].size for request in self.requests)


def make_prompts(
    decoder: Decoder, config: GenerationConfig, inputs: InputConfig, encoded: Sequence[Arrays]
) -> list[Prompts]:
    """`encoded` are an encoder's inputs. Each set of them gets every prompt."""
    wiring, texts = decoder.wiring, [*config.prompts, *_read(config.file)]
    tokenizer = _tokenizer(decoder) if texts else None
    has_start = wiring.start is not None and not wiring.encoder_tokens
    typed = [_tokenized(text, tokenizer, wiring.start if has_start else None) for text in texts]
    if wiring.encoder_tokens and inputs.data:
        if texts or config.lengths:
            raise Error("--inputs already has the encoder's tokens", "Leave out the prompt.")
        typed, encoded = [_unpadded(feeds, wiring) for feeds in encoded], [{}]
    if typed:
        name = f"prompts={len(typed)}" if typed[1:] else f"prompt={len(typed[0])}"
        workloads = {name: typed}
    else:
        room = (wiring.most_positions or math.inf) // 2
        lengths = config.lengths or [1 if has_start else int(min(DEFAULT_LENGTH, room))]
        inputs.limits.check("sweep", len(lengths), f"the sweep has {len(lengths):,} prompts")
        _check_size(wiring, max(lengths), 0, inputs)
        workloads = {f"prompt={n}": [made_up(wiring, n, inputs.seed)] for n in lengths}
    made = []
    for name, prompts in workloads.items():
        requests = [wiring.request(ids, feeds) for feeds in encoded for ids in prompts]
        longest = max(request[PROMPT].size for request in requests)
        new = config.new_tokens or _default_new_tokens(longest, wiring, config)
        _check_fits(longest, new, decoder, config)
        _check_size(wiring, max(map(len, prompts)), new, inputs)
        _check_logits(len(requests), new, wiring)
        given = bool(texts or inputs.data)
        made.append(Prompts(f"{name} new={new}", requests, new, given, tokenizer))
    return made


def check_room(
    decoder: Decoder, workloads: Sequence[Prompts], config: GenerationConfig, inputs: InputConfig
) -> None:
    """For any decoder that is to run them. A static cache is verified on a prompt that fills it."""
    for each in workloads:
        _check_fits(each.longest, each.new_tokens, decoder, config)
    size, most = max(config.cache_sizes, default=0), decoder.wiring.most_positions
    if most and size > most:
        cause = f"--cache-size {size:,} is over the model's {most:,} positions"
        raise Error(cause, f"Give --cache-size {most} or less.")
    _check_size(decoder.wiring, size, 0, inputs)


def made_up(wiring: Wiring, length: int, seed: int) -> list[int]:
    ids = np.random.default_rng([seed, length]).integers(wiring.vocabulary, size=length)
    if wiring.start is not None and not wiring.encoder_tokens:
        ids[0] = wiring.start
    return [int(each) for each in ids]


def _unpadded(feeds: Arrays, wiring: Wiring) -> list[int]:
    ids = feeds[wiring.encoder_tokens or ""]
    return [*map(int, ids[feeds[wiring.encoder_mask] != 0] if wiring.encoder_mask else ids.flat)]


def _tokenizer(decoder: Decoder) -> Any:
    if (path := decoder.export.tokenizer()) is None:
        cause = f"{decoder.export.text} has no {TOKENIZER}, so text cannot be made into tokens"
        raise Error(cause, "Put that file beside the model, or use --prompt-tokens N.")
    from tokenizers import Tokenizer

    try:
        settings = json.loads(path.read_bytes()) | {"truncation": None, "padding": None}
        tokenizer = Tokenizer.from_str(json.dumps(settings))
        # From its version 1.0, only a compiled one encodes. Optimum needs one from before.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # It raises nothing narrower.
        remedy = "Upgrade the package `tokenizers`, or use --prompt-tokens N."
        raise Error(f"cannot read {path}: {error}", remedy) from error


def _tokenized(text: str, tokenizer: Any, start: int | None) -> list[int]:
    """A tokenizer's own special tokens would end the text of a decoder after an encoder."""
    try:
        ids = [*map(int, tokenizer.encode(text, add_special_tokens=start is None).ids)]
    except Exception as error:
        raise Error(f"cannot tokenize {text[:40]!r}: {error}", "Give plain text.") from error
    if start is not None and ids[:1] != [start]:
        ids.insert(0, start)
    if not ids:
        raise Error("the prompt is empty", "Give some text, or use --prompt-tokens N.")
    return ids


def _read(path: Path | None) -> list[str]:
    """A prompt on each line; or, in JSON or JSON Lines, strings or objects with a `prompt`."""
    if path is None:
        return []
    with open_text(path) as file:
        text = file.read(MOST_BYTES)
    lines = {f"line {n}": line for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    prompts = list(lines.values())
    if path.suffix.lower() == ".jsonl":
        prompts = [_prompt(_parsed(line, at, path), at, path) for at, line in lines.items()]
    elif path.suffix.lower() == ".json" and lines:
        items = whole if isinstance(whole := _parsed(text, "it", path), list) else [whole]
        prompts = [_prompt(item, f"item {n}", path) for n, item in enumerate(items, 1)]
    if not prompts:
        raise Error(f"{path} is empty", "Write a prompt on each line.")
    return prompts


def _parsed(text: str, place: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise Error(f"cannot read the prompts of {path}: {place} is not JSON", _FORMS) from None


def _prompt(item: Any, place: str, path: Path) -> str:
    if not isinstance(prompt := item.get("prompt") if isinstance(item, dict) else item, str):
        raise Error(f"cannot read the prompts of {path}: {place} has no prompt", _FORMS)
    return prompt


def _default_new_tokens(prompt: int, wiring: Wiring, config: GenerationConfig) -> int:
    limits = filter(None, [wiring.most_positions, max(config.cache_sizes, default=None)])
    return max(2, min([DEFAULT_NEW_TOKENS, *(limit - prompt for limit in limits)]))


def _check_fits(prompt: int, new: int, decoder: Decoder, config: GenerationConfig) -> None:
    needed = f"a prompt of {prompt:,} tokens and {new:,} new ones come to {prompt + new:,}"
    shorter = "--prompt-tokens" if config.lengths else "the prompt's length"
    if (most := decoder.wiring.most_positions) and prompt + new > most:
        model = "the model" if decoder.model.role == "subject" else decoder.export.text
        cause = f"{needed}, and {model} has {most:,} positions"
        raise Error(cause, f"Lower {shorter} or --new-tokens.")
    if config.cache_sizes and prompt + new > (size := max(config.cache_sizes)):
        raise Error(f"{needed}, and the cache holds {size:,}", f"Give --cache-size {prompt + new}.")


def _check_size(wiring: Wiring, prompt: int, new: int, inputs: InputConfig) -> None:
    if (most := wiring.most_positions) and prompt > most:
        cause = f"a prompt has {prompt:,} tokens, and the model has {most:,} positions"
        raise Error(cause, "Shorten it, or lower --prompt-tokens.")
    size = max(cache_bytes(wiring, prompt + new), 4 * prompt * wiring.vocabulary)
    inputs.limits.check("tensor", size, f"{prompt + new:,} tokens would take {show_bytes(size)}")


def _check_logits(prompts: int, new: int, wiring: Wiring) -> None:
    """The reference's are held for every token."""
    if prompts * new > (most := 2 * MOST_BYTES // (4 * wiring.vocabulary)):
        cause = (
            f"{prompts * new:,} new tokens in all are more than the {most:,} that can be checked"
        )
        raise Error(cause, "Lower --new-tokens, or give fewer prompts.")


def cache_bytes(wiring: Wiring, tokens: int) -> int:
    return sum(
        math.prod(each.holding(tokens)) * dtype_named(each.dtype).itemsize for each in wiring.cache
    )
