"""Proving a decoder's wiring, and each rewrite of it, by real generations."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shapebench.arrays import Arrays
from shapebench.backend import Unsupported
from shapebench.check.checker import CheckResult
from shapebench.check.equivalence import rule_for
from shapebench.check.kinds import OutputKinds
from shapebench.check.reference import Reference, ReferenceFailed
from shapebench.check.runner import GeneratorFiles
from shapebench.check.tokens import TokenChecker, forced, greedy
from shapebench.deploy.generation.wiring import PROMPT, TOKEN
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.context import RunContext
from shapebench.experiment.generation.ladder import Ladder
from shapebench.experiment.generation.programs import Program
from shapebench.graph.canonical import FixSettings
from shapebench.graph.properties import all_nodes
from shapebench.graph.quantized import has_quantized_weights
from shapebench.inputs.decoders.decoder import Decoder
from shapebench.inputs.decoders.prompts import made_up
from shapebench.inputs.decoders.wiring import describe
from shapebench.workers.sessions import LOGITS

SHORT, STEPS = 5, 4


@dataclass(frozen=True)
class Verified:
    program: Program
    reference: Reference
    """The generations that proved it, which its rows must repeat."""
    error: float


@dataclass(frozen=True)
class Verifier:
    decoder: Decoder
    files: GeneratorFiles
    """The export as it is."""
    context: RunContext
    builder: Builder

    def checker(self, reference: Reference, arithmetic: str = "fp32") -> TokenChecker:
        """For a row. Its runtime may quantize what it multiplies quantized weights with."""
        tolerance, models = self.context.config.tolerance, self.decoder.parts.values()
        coarsest = min((model.precision for model in models), key="fp32".__eq__)
        nodes = (node for model in models for node in all_nodes(model.ir))
        is_loose = tolerance is None and any(map(has_quantized_weights, nodes))
        kinds = OutputKinds(weight_only=frozenset([LOGITS.name] * is_loose))
        return TokenChecker(reference, rule_for(coarsest, arithmetic, tolerance), kinds)

    def exact(self, reference: Reference) -> TokenChecker:
        """For another graph on the reference's own kernels."""
        return replace(self.checker(reference), kinds=OutputKinds())

    def wiring(self, request: Arrays) -> Reference:
        """Tokens that are fed one by one must give what they give as one prompt."""
        told = "; ".join(describe(self.decoder.parts, self.decoder.wiring))
        remedy = f"It took {told}. --feed-back, --value and --dim change that."
        runner, start = self.context.reference, self._start(request, SHORT, STEPS)
        try:
            run = greedy(runner, self.files, [start])
            whole = np.concatenate([each.get(PROMPT, each.get(TOKEN)) for each in run.inputs])
            at_once = forced(runner, self.files, [start[0] | {PROMPT: whole}])
        except ReferenceFailed as error:
            if not error.in_running:
                raise
            raise Error("the decoder does not run as it was wired", error.reason, remedy) from error
        if (found := self.checker(at_once)(run.outputs[-1:])).status == "mismatch":
            cause = "the wiring is not understood: with its cache, the decoder gives other logits"
            raise Error(cause, f"{found.reason}.", remedy)
        return run

    def rewrite(
        self,
        program: Program,
        want: Reference,
        settings: FixSettings = FixSettings(),  # noqa: B008
    ) -> CheckResult:
        """Raises `Error` if it cannot be made or run."""
        files = program.files(self.builder, settings)
        got = forced(self.context.reference, files, want.inputs)
        return self.exact(want)(got.outputs)

    def static(
        self,
        make: Callable[[Ladder], Program],
        ladder: Ladder,
        request: Arrays,
        settings: FixSettings = FixSettings(),  # noqa: B008
    ) -> Verified:
        """Over a cache that is nearly empty, then across each size's end. Raises `Unsupported`."""
        self.context.progress(f"Verifying the static cache of {self.decoder.model.label}")
        top, reason = ladder.sizes[-1], ""
        prompts = dict.fromkeys([SHORT, *(size - 1 for size in ladder.sizes)])
        starts = [self._start(request, length, STEPS, top) for length in prompts]
        try:
            want = greedy(self.context.reference, self.files, starts)
        except ReferenceFailed as error:
            cause = f"the export does not run for {top:,} tokens; give a smaller --cache-size"
            raise Unsupported(f"{cause} ({error.reason})") from error
        # Some exports take only one token beside a cache.
        for each in dict.fromkeys([ladder, replace(ladder, chunk=1)]):
            try:
                found = self.rewrite(program := make(each), want, settings)
            except Error as error:
                reason = f"its cache cannot be given one size: {error.in_one_line()}"
                continue
            if found.status != "mismatch":
                return Verified(program, want, found.error)
            reason = f"it gives other logits on a padded cache: {found.reason}"
        raise Unsupported(reason)

    def _start(
        self, request: Arrays, length: int, count: int, most: int | None = None
    ) -> tuple[Arrays, int]:
        """The request with a made-up prompt for the decoder, cut to what there is room for."""
        wiring = self.decoder.wiring
        room = min(filter(None, [most, wiring.most_positions, length + count]))
        count = min(count, room - 1)
        ids = made_up(wiring, min(length, room - count), self.context.config.inputs.seed)
        return request | {PROMPT: np.array(ids, np.int64)}, count
