"""`shapebench generate`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from shapebench_cli import options


def generate(
    context: Context,
    model: options.Model,
    backend: options.Backends = None,
    prompt_tokens: Annotated[
        str | None,
        Option(metavar="N", help="The length of a made-up prompt, or a list. [default: 32]"),
    ] = None,
    prompt: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A prompt, for the model's tokenizer.json.")
    ] = None,
    prompts: Annotated[
        Path | None, Option(metavar="FILE", help="A prompt on each line, or JSON Lines.")
    ] = None,
    new_tokens: Annotated[
        int | None, Option(metavar="N", help="How many to generate. [default: 64]")
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="DIR", help="Keep the fastest row that is right."),
    ] = None,
    build: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Only these rows: original, dynamic, static."),
    ] = None,
    cache_size: Annotated[
        str | None,
        Option(metavar="N", help="The tokens that a static cache holds, or a list for a ladder."),
    ] = None,
    chunk: Annotated[
        int | None, Option(metavar="N", help="The tokens of a prompt that one static call takes.")
    ] = None,
    inputs: options.Inputs = None,
    dim: options.Dim = None,
    shape: options.Shape = None,
    value: options.Value = None,
    feed_back: options.FeedBack = None,
    quick: Annotated[
        bool, Option("--quick", help="A first look: 3 launches, and no dynamic builds.")
    ] = False,
    launches: options.Launches = None,
    time: options.Time = None,
    on: options.On = None,
    threads: options.Threads = None,
    precision: Annotated[
        list[str] | None, Option(metavar="int4", help="Add rows with the weights quantized.")
    ] = None,
    variant: options.Variant = None,
    min_agreement: options.MinAgreement = None,
    baseline: options.Baseline = None,
    threshold: options.Threshold = "5%",
    fail_on: options.FailOn = None,
    max_latency: options.MaxLatency = None,
    max_memory: options.MaxMemory = None,
    reference: options.Reference = None,
    tolerance: options.Tolerance = None,
    label: options.Label = None,
    seed: options.Seed = 0,
    op_library: options.OpLibrary = None,
    limit: options.Limit = None,
    timeout: options.Timeout = 600,
    json: options.Json = None,
    html: options.Html = None,
    verbose: options.Verbose = False,
) -> None:
    """Time and check whole generations of a decoder.

    Try: shapebench generate sample:decoder --prompt-tokens 16,256
    """
    from shapebench import generate as task
    from shapebench_cli.views.result import measure_and_show

    measure_and_show(task, options.keywords(context))
