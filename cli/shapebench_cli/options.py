"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option


def backend_names() -> list[str]:
    """For the shell to complete."""
    from shapebench.backends.registry import installed

    return list(installed())


Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="An .onnx file, a folder, hf://owner/repository[/file], or sample:NAME.",
    ),
]
Dim = Annotated[
    list[str] | None,
    Option("--dim", metavar="NAME=SIZE", help="The size of a named dimension: batch=1,seq=128."),
]
Shape = Annotated[
    list[str] | None,
    Option(
        "--shape",
        metavar="INPUT:SHAPE",
        help="An input's shape: x:1x3x224x224. Takes * in names, and (past+seq) as a size.",
    ),
]
Value = Annotated[
    list[str] | None,
    Option("--value", metavar="INPUT=VALUE", help="Feed an input this value: scales=0.6,1,0.8."),
]
Freeze = Annotated[
    list[str] | None,
    Option("--freeze", metavar="INPUT=VALUE", help="Turn an input into a constant: sr=16000."),
]
Keep = Annotated[
    list[str] | None, Option("--keep", metavar="NAME", help="Leave this dimension open.")
]
Range = Annotated[
    list[str] | None,
    Option(
        "--range",
        metavar="NAME=LOW..HIGH",
        help="The sizes that a dynamic build must take, for backends that ask. "
        "[default: 1..32 for a batch, else 1..1024]",
    ),
]
Inputs = Annotated[
    list[Path] | None,
    Option(
        "--inputs",
        metavar="PATH",
        help="Real data, and perhaps the expected outputs: .npz, .npy, Polygraphy's .json, an "
        "ONNX test folder, or a folder of samples.",
    ),
]
OpLibrary = Annotated[
    list[Path] | None,
    Option("--op-library", metavar="FILE", help="A library of custom operators for ONNX Runtime."),
]
Seed = Annotated[int, Option("--seed", metavar="N", help="The seed for generated inputs.")]
Limit = Annotated[
    list[str] | None,
    Option(
        "--limit",
        metavar="NAME=N",
        help="Raise a limit on input. "
        "[default: tensor=4GB, nodes=1000000, depth=24, sweep=64, requests=100000]",
    ),
]
Threads = Annotated[
    str | None,
    Option(
        "--threads",
        metavar="N",
        help="Threads for each backend. `run` sweeps a list, such as 1,2,4. "
        "[default: the fast cores of one NUMA node]",
    ),
]
Timeout = Annotated[
    float, Option("--timeout", metavar="SECONDS", help="Give up on any one step of a backend.")
]
Json = Annotated[
    str | None,
    Option("--json", metavar="FILE", help="Write the result as JSON. With -, print only that."),
]
Html = Annotated[
    str | None, Option("--html", metavar="FILE", help="Write a report with plots, as one page.")
]
Original = Annotated[bool, Option("--original/--no-original", help="Time the untouched model too.")]
Dynamic = Annotated[
    bool, Option("--dynamic/--no-dynamic", help="Put a dynamic build beside each static one.")
]
Quick = Annotated[
    bool, Option("--quick", help="A first look: 3 short launches, static builds only.")
]
Precision = Annotated[
    list[str] | None,
    Option(
        "--precision",
        metavar="LIST",
        help="Add rows for the model converted: fp16,int8,int4. With auto, search for the fastest "
        "mix of int8 and fp32 that keeps your standard.",
    ),
]
OnePrecision = Annotated[
    str | None, Option("--precision", metavar="fp16|int8|int4", help="Convert the model first.")
]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show every detail and remark.")]
Backend = Annotated[
    str,
    Option(
        "--backend",
        "-b",
        metavar="NAME[:KEY=VALUE,...]",
        help="A backend, with options.",
        autocompletion=backend_names,
    ),
]
Backends = Annotated[
    list[str] | None,
    Option(
        "--backend",
        "-b",
        metavar="NAME[:KEY=VALUE,...]",
        help="A backend, with options; may be repeated. [default: every one installed]",
        autocompletion=backend_names,
    ),
]
On = Annotated[
    list[str] | None,
    Option(
        "--on",
        metavar="HOST",
        help='Where to build and run: ssh://user@host, "exec:docker exec -i NAME" or local.',
    ),
]
Workload = Annotated[
    Path | None,
    Option(
        "--workload",
        metavar="FILE",
        help="A CSV or JSON Lines log of requests, whose columns are dimensions or inputs.",
    ),
]
Requests = Annotated[
    int | None,
    Option(
        "--requests",
        metavar="N",
        help="How many of a mix to replay. [default: 400, fewer for a slow model]",
    ),
]
Launches = Annotated[
    int | None,
    Option("--launches", metavar="N", help="Exactly this many fresh processes for each row."),
]
Time = Annotated[
    str | None,
    Option(
        "--time",
        metavar="2m",
        help="Measure until settled, or for this long. It bounds the search of --precision auto. "
        "[default: 20s; 2m for a gate; 5m for that search]",
    ),
]
Reference = Annotated[
    str | None,
    Option(
        "--reference",
        metavar="BACKEND",
        help="What gives the right outputs. [default: ONNX Runtime, unoptimized]",
        autocompletion=backend_names,
    ),
]
Tolerance = Annotated[
    float | None,
    Option(
        "--tolerance",
        metavar="ERROR",
        help="The most that outputs may be off. [default: 0.003; 0.1 in 16 bits; 0.3 quantized]",
    ),
]
Threshold = Annotated[
    str, Option("--threshold", metavar="PERCENT", help="How much worse than the old one may pass.")
]
FailOn = Annotated[
    list[str] | None,
    Option(
        "--fail-on",
        metavar="LIST",
        help="The changes that count: latency, memory, size, outputs, status, inconclusive. "
        "Naming latency or outputs also fails a run with no evidence of them. "
        "[default: all but the last]",
    ),
]
MaxLatency = Annotated[
    list[str] | None,
    Option("--max-latency", metavar="TIME", help="Fail if a row is slower: 20ms, or p99=50ms."),
]
MaxMemory = Annotated[
    str | None, Option("--max-memory", metavar="SIZE", help="Fail if a row takes more: 500MB.")
]
Variant = Annotated[
    list[str] | None,
    Option("--variant", metavar="NAME=MODEL", help="Add rows for a model that you converted."),
]
MinAgreement = Annotated[
    float | None,
    Option("--min-agreement", metavar="0.99", help="The top classes that a lossy model must keep."),
]
MinCosine = Annotated[
    float | None,
    Option("--min-cosine", metavar="0.99", help="The cosine that a lossy model must keep."),
]
Check = Annotated[
    str | None,
    Option("--check", metavar="FILE.py:FUNCTION", help="Your own judge of a lossy model."),
]
Baseline = Annotated[
    str | None,
    Option(
        "--baseline",
        metavar="MODEL",
        help="The old model: fail if the new one is worse or differs.",
    ),
]
Label = Annotated[
    str | None,
    Option("--label", metavar="NAME", help="The model's name in the table and in row ids."),
]
FeedBack = Annotated[
    list[str] | None,
    Option(
        "--feed-back",
        metavar="OUTPUT=INPUT",
        help="Feed an output to the next call, as its state: stateN=state.",
    ),
]


def keywords(context: Context, *views: str) -> dict[str, Any]:
    """A command's flags are its task's keywords, apart from those about showing the outcome."""
    return {name: value for name, value in context.params.items() if name not in views}
