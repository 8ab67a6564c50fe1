"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[
    str,
    Argument(
        metavar="MODEL", help="An .onnx file, hf://owner/repository/file.onnx, or sample:NAME."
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
        help="Real data by name, and perhaps the expected outputs: .npz, .npy, or a folder.",
    ),
]
Seed = Annotated[int, Option("--seed", metavar="N", help="The seed for generated inputs.")]
Threads = Annotated[
    int | None,
    Option(
        "--threads",
        metavar="N",
        help="Threads for each backend. [default: the physical cores that may be used]",
    ),
]
Timeout = Annotated[
    float, Option("--timeout", metavar="SECONDS", help="Give up on any one step of a backend.")
]
Json = Annotated[
    str | None,
    Option("--json", metavar="FILE", help="Write the result as JSON. With -, print only that."),
]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show more.")]
