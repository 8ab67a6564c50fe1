"""Outputs that are fed back, held against the model's own names and types."""

from collections.abc import Mapping

from shapebench.backend import TensorSpec
from shapebench.config.state import FeedBack
from shapebench.containers import is_container
from shapebench.errors import Error, suggest


def wires(
    feed_back: FeedBack, inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec]
) -> dict[str, str]:
    """For each input that is fed back, its output."""
    found: dict[str, str] = {}
    for output, fed in feed_back:
        if output not in outputs and output in inputs and fed in outputs:
            cause = f"--feed-back {output}={fed} has the input first"
            raise Error(cause, f"Write --feed-back {fed}={output}.")
        for name, kind, known in ((output, "output", outputs), (fed, "input", inputs)):
            if name not in known:
                raise Error(f"--feed-back: the model has no {kind} '{name}'", suggest(name, known))
        if found.setdefault(fed, output) != output or list(found.values()).count(output) > 1:
            cause = f"--feed-back names '{output}' or '{fed}' twice"
            raise Error(cause, "Wire each output to one input.")
        gives, takes = outputs[output], inputs[fed]
        if gives.dtype != takes.dtype or is_container(takes):
            cause = f"--feed-back: '{output}' is {gives.dtype}, and '{fed}' is {takes.dtype}"
            raise Error(cause, "Wire tensors of one type.")
    return found
