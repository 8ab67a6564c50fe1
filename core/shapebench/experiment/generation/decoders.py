"""The decoders of a command, and what their encoder is fed."""

from collections.abc import Iterator
from dataclasses import replace

from shapebench.arrays import Arrays
from shapebench.config.config import Config
from shapebench.config.inputs import InputConfig
from shapebench.config.state import FeedBack
from shapebench.errors import Error
from shapebench.experiment.context import RunContext
from shapebench.experiment.precision import (
    check_convertible,
    convert_file,
    is_converted,
    nothing_converted,
)
from shapebench.findings.finding import Finding
from shapebench.findings.precision import ConversionFailed
from shapebench.inputs.decoders.decoder import Decoder, read_decoder
from shapebench.inputs.decoders.export import find_export
from shapebench.inputs.model import Role
from shapebench.inputs.plan import InputPlan
from shapebench.inputs.signature import Signature
from shapebench.progress import Progress


def read_decoders(config: Config, feed_back: FeedBack, progress: Progress) -> list[Decoder]:
    """The subject comes first."""

    def read(text: str, label: str | None, role: Role, name: str | None = None) -> Decoder:
        export = find_export(
            text, lambda file: config.command_line(file, *config.command), progress
        )
        return read_decoder(export, config.inputs, feed_back, label, role, name)

    named = config.models
    decoders = [read(named.model, named.label, "subject")]
    label, wiring = decoders[0].model.label, decoders[0].wiring
    _check_sizes(decoders[0], config.inputs)
    if named.baseline is not None:
        decoders.append(read(named.baseline, f"{label}-old", "baseline"))
    for name, text in named.variants.items():
        decoders.append(read(text, f"{label}+{name}", "variant", name))
    for other in decoders[1:]:
        if (size := other.wiring.vocabulary) != wiring.vocabulary:
            cause = (
                f"{other.export.text} has {size:,} tokens, and {named.model} {wiring.vocabulary:,}"
            )
            raise Error(cause, "Compare exports of one vocabulary, or run each by itself.")
    return decoders


def _check_sizes(decoder: Decoder, inputs: InputConfig) -> None:
    signature = Signature([spec for model in decoder.parts.values() for spec in model.inputs])
    for name, sizes in inputs.dims.items():
        signature.check_symbol(name, "--dim")
        if not isinstance(sizes, list) or len(sizes) > 1:
            raise Error(f"--dim {name} has several sizes", "Give one. --prompt-tokens sweeps.")
        if "batch" in name.lower() and sizes != [1]:
            raise Error("a decoder generates one text at a time", f"Leave out --dim {name}.")
    if inputs.shapes and "encoder" not in decoder.parts:
        cause = f"--shape is for an encoder, and {decoder.export.text} has none"
        raise Error(cause, "Give the prompt's length with --prompt-tokens.")


def converted(subject: Decoder, context: RunContext) -> Iterator[Decoder | Finding]:
    """For each `--precision`. A conversion that fails costs only its own rows."""
    for name in context.config.models.precisions:
        try:
            check_convertible(subject.model, name, context)
            parts = {
                role: convert_file(model, model.source.path, name, context)
                for role, model in subject.parts.items()
            }
            if not any(map(is_converted, parts.values())):
                raise nothing_converted(subject.model, name)
            yield replace(subject, parts=parts)
        except Error as error:
            yield ConversionFailed(name, error.in_one_line())


def encoder_inputs(decoder: Decoder, context: RunContext) -> list[Arrays]:
    """Each set starts a generation. They are the user's, or are made up as for `run`."""
    config, encoder = context.config, decoder.parts.get("encoder")
    if encoder is None and config.inputs.data:
        cause = f"--inputs feeds an encoder, and {decoder.export.text} has none"
        raise Error(cause, "Give text with --prompt or --prompts.")
    if encoder is None or (decoder.wiring.encoder_tokens and not config.inputs.data):
        return [{}]
    symbols = Signature(encoder.inputs).symbols
    dims = {name: sizes for name, sizes in config.inputs.dims.items() if name in symbols}
    own = replace(config, inputs=replace(config.inputs, dims=dims, values=()))
    plan = InputPlan([encoder], own, context.run_node)
    if len(plan.traffic) > 1:
        raise Error("`generate` sweeps no shapes of an encoder", "Give one size for each.")
    workload = plan.workload(plan.traffic[0])
    sets = workload.requests if workload.replay else [each.inputs for each in workload.checks]
    if batches := [
        array.shape[0] for each in sets for array in each.values() if array.shape[:1] > (1,)
    ]:
        raise Error(f"the encoder's inputs are a batch of {batches[0]}", "Give one at a time.")
    return list(sets)
