"""`fix --cache-size`: the graph for one token on a static cache, by itself."""

from dataclasses import replace
from pathlib import Path

from shapebench.backend import Unsupported
from shapebench.check.verify import Fixed, Verification
from shapebench.config.config import Config
from shapebench.config.generation import GenerationConfig
from shapebench.errors import Error
from shapebench.experiment.build import Builder
from shapebench.experiment.context import open_context
from shapebench.experiment.generation import programs
from shapebench.experiment.generation.cases import ladder_for
from shapebench.experiment.generation.decoders import encoder_inputs, read_decoders
from shapebench.experiment.generation.ladder import Ladder
from shapebench.experiment.generation.verify import Verifier
from shapebench.files import replacing_together
from shapebench.graph.canonical import FixSettings
from shapebench.graph.load import load
from shapebench.graph.save import data_file, save
from shapebench.inputs.decoders.prompts import make_prompts
from shapebench.inputs.model import LoadedModel
from shapebench.progress import Progress


def write_step(
    config: Config, size: int, settings: FixSettings, out: Path, progress: Progress
) -> tuple[Fixed, LoadedModel]:
    """Also returns the graph that it was made of."""
    if config.inputs.frozen or config.inputs.keep:
        raise Error("--cache-size takes no --freeze or --keep", "Give constants with --value.")
    asked = GenerationConfig.parse(cache_size=size)
    (decoder,) = read_decoders(config, (), progress)
    for model in decoder.parts.values():
        model.spare(out)
    with open_context(config, progress, [decoder.model]) as context, Builder(context) as builder:
        encoded = encoder_inputs(decoder, context)
        prompts = make_prompts(decoder, GenerationConfig(), config.inputs, encoded)
        requests = prompts[0].requests
        ladder = ladder_for([decoder], [], asked, config.inputs, kept=True)

        def make(ladder: Ladder) -> programs.Program:
            return programs.static(decoder, requests, ladder, builder)

        try:
            if config.verify:
                files = programs.original(decoder, requests, size).files(builder)
                verifier = Verifier(decoder, files, context, builder)
                verifier.wiring(requests[0])
                found = verifier.static(make, ladder, requests[0], settings)
                program = found.program
                verification = Verification(len(found.reference.inputs), found.error, 0, ())
            else:
                program, verification = make(ladder), None
        except Unsupported as reason:
            cause = f"{decoder.export.text} can have no static cache: {reason}"
            raise Error(cause, "Fix it without --cache-size.") from None
        fixed = builder.graph(program.graphs[-1], settings)
        with replacing_together(out, data_file) as draft:
            save(load(fixed.path), draft)
    return replace(fixed, path=out, verification=verification), decoder.model
