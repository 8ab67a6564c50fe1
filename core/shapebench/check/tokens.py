"""Checking a generator. It is fed the reference's tokens, so one near tie spoils nothing later."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapebench.arrays import Array, Arrays
from shapebench.check.checker import CheckResult, OutputChecker
from shapebench.check.reference import Reference, ReferenceFailed
from shapebench.check.runner import GeneratorFiles, ModelRunner
from shapebench.deploy.generation.wiring import PROMPT, TOKEN
from shapebench.workers.client import WorkerError
from shapebench.workers.sessions import LOGITS


def greedy(
    runner: ModelRunner, files: GeneratorFiles, starts: Sequence[tuple[Arrays, int]]
) -> Reference:
    """So many tokens from each of these requests. Its inputs make any row go the same way."""
    free = [each for request, count in starts for each in [request, *[{}] * (count - 1)]]
    outputs = forced(runner, files, free).outputs
    pairs = zip(free, [outputs[0], *outputs], strict=False)
    return Reference([own or {TOKEN: np.array([top(before)])} for own, before in pairs], outputs)


def forced(runner: ModelRunner, files: GeneratorFiles, requests: Sequence[Arrays]) -> Reference:
    try:
        return Reference(requests, [*map(_centred, runner.run(files, requests))])
    except WorkerError as error:
        raise ReferenceFailed(runner.backend.name, error) from error


def top(outputs: Arrays) -> int:
    return int(outputs[LOGITS.name].argmax())


def lengths(requests: Sequence[Arrays]) -> list[int]:
    """How many of the decoder's own tokens there are after each request."""
    added = ((PROMPT in each, each.get(PROMPT, each.get(TOKEN))) for each in requests)
    found: list[int] = []
    for starts, tokens in added:
        found.append(np.size(tokens) + (0 if starts else found[-1]))  # type: ignore[arg-type]
    return found


@dataclass(frozen=True)
class TokenChecker(OutputChecker):
    original: Sequence[Arrays] = ()
    """What the user's own model gives for the first of the requests."""

    def __call__(self, outputs: Sequence[Arrays]) -> CheckResult:
        outputs = [*map(_centred, outputs)]
        found, pairs = super().__call__(outputs), list(zip(outputs, self.original, strict=False))
        if not pairs or any(g[LOGITS.name].shape != w[LOGITS.name].shape for g, w in pairs):
            return found
        kl = float(np.mean([_kl(got[LOGITS.name], want[LOGITS.name]) for got, want in pairs]))
        agreement = float(np.mean([top(got) == top(want) for got, want in pairs]))
        return replace(found, agreement=agreement, kl=max(kl, 0.0) if np.isfinite(kl) else None)

    def unverified_reason(self) -> str:
        return "its logits barely depend on the tokens" if self.dead_outputs() else ""


def _centred(outputs: Arrays) -> Arrays:
    """An offset that all logits share means nothing, and would hide any error beside it."""
    logits = outputs[LOGITS.name].astype(np.float32)
    finite = logits[np.isfinite(logits)]
    return {LOGITS.name: logits - (np.median(finite) if finite.size else 0)}


def _kl(got: Array, want: Array) -> float:
    """In nats, of the row's distribution from the original's."""

    def log_softmax(logits: Array) -> Array:
        shifted: Array = logits.astype(float) - logits.max()
        return shifted - float(np.log(np.exp(shifted).sum()))

    with np.errstate(invalid="ignore"):
        ours, theirs = log_softmax(got), log_softmax(want)
        possible = theirs > -np.inf
        return float(np.exp(theirs[possible]) @ (theirs[possible] - ours[possible]))
