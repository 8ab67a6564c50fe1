"""Flags that people bring from trtexec, benchmark_app and Polygraphy, and what to write here."""

from collections.abc import Collection, Sequence

from shapebench.errors import Error

SHAPE = "--shape x:1x3x224x224, or --dim batch=1"
LENGTH = "--launches N for more precision, or --quick for less"
OURS = {
    "the model's path, with no flag": "onnx m path_to_model",
    SHAPE: "shapes shape input-shapes inputs-shapes optShapes trt-opt-shapes data_shape "
    "override-input-shapes overwrite-input-shape model-inputs",
    "--range seq=1..512": "minShapes maxShapes trt-min-shapes trt-max-shapes",
    "--dim batch=N": "batch batch_size",
    LENGTH: "iterations iters niter number_iterations avgRuns",
    "--time 2m, on `run`": "duration t time",
    "--warm-up SECONDS": "warmUp no_warmup",
    "--threads N": "nthreads number_threads",
    "--concurrency N": "nireq nstreams streams infStreams number_infer_requests",
    "--inputs FILE": "load-inputs loadInputs load-input-data i paths_to_input load-outputs",
    "--precision fp16, or --precision int8": "fp16 int8 best",
    "-b openvino:precision=bf16": "bf16 infer_precision",
    "-b openvino:device=NAME": "d target_device",
    "-b openvino:hint=NAME": "hint perf_hint",
    "-b tensorrt": "trt",
    "-b onnxruntime": "onnxrt",
    "--tolerance ERROR": "atol rtol",
    "`shapebench build MODEL -b NAME -o FOLDER`": "saveEngine",
    "`shapebench profile MODEL`": "dumpProfile exportProfile pc perf_counts",
    "--json FILE": "exportTimes save-results report_type json_stats",
}
THEIRS = {flag.lower(): ours for ours, flags in OURS.items() for flag in flags.split()}


def refuse_foreign_flags(arguments: Sequence[str], own: Collection[str]) -> None:
    """`own` are the flags of the command that was typed."""
    for word in arguments:
        flag = word.partition("=")[0]
        if word == "--":
            return
        if (
            flag.startswith("-")
            and flag not in own
            and (ours := THEIRS.get(flag.lstrip("-").lower()))
        ):
            raise Error(f"{flag} is another tool's flag", f"Here, write {ours}.")
