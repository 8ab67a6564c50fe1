"""From an ONNX file to a serialized engine."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tensorrt as trt

from shapebench.backend import BuildJob, TensorSpec, Unsupported
from shapebench_tensorrt.engine import DTYPES, LOG, start
from shapebench_tensorrt.options import Options
from shapebench_tensorrt.ranges import fill_profile

_NOT_THE_MODELS_FAULT = (
    trt.ErrorCode.INTERNAL_ERROR,
    trt.ErrorCode.MEM_ALLOC_FAILED,
    trt.ErrorCode.MODEL_DESERIALIZE_FAILED,
)


def build_engine(
    job: BuildJob, options: Options, plan: Path, timings: Path | None
) -> tuple[dict[str, str], str]:
    """Write the plan. Return TensorRT's name for each input, and the precision in force."""
    _decline_ports((*job.inputs, *job.outputs))
    builder = start(trt.Builder, options.gpu)
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = LOG.require(builder.create_network(flags), "make a network")
    parser = trt.OnnxParser(network, LOG)  # It owns the weights until the engine is built.
    if not parser.parse_from_file(str(job.model)):
        raise _parser_error(parser)
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    _check_ports(job, inputs, [network.get_output(index) for index in range(network.num_outputs)])

    config = _configure(builder, options)
    profile = builder.create_optimization_profile()
    if fill_profile(profile, inputs, job):
        LOG.require(config.add_optimization_profile(profile) >= 0, "take these ranges")
    cache = _attach_timings(config, timings)
    largest = ", ".join(
        f"{name}:{'x'.join(map(str, high))}" for name, (_, high) in job.ranges.items()
    )
    what = f"build up to {largest} (--range narrows that)" if largest else "build"
    plan.write_bytes(LOG.require(builder.build_serialized_network(network, config), what))
    if timings:
        _save_timings(cache, timings)
    # The parser renames an input that is also an output.
    names = {port.name: tensor.name for port, tensor in zip(job.inputs, inputs, strict=True)}
    return names, "tf32" if config.get_flag(trt.BuilderFlag.TF32) else "fp32"


def _decline_ports(ports: Sequence[TensorSpec]) -> None:
    for port in ports:
        if port.dtype not in DTYPES.values():  # The parser would narrow float64 and carry on.
            raise Unsupported(f"'{port.name}' has the type {port.dtype}")
        if len(port.shape or ()) > trt.Dims.MAX_DIMS:
            raise Unsupported(f"'{port.name}' has more than {trt.Dims.MAX_DIMS} dimensions")


def _parser_error(parser: Any) -> Exception:
    errors = [parser.get_error(index) for index in range(parser.num_errors)]
    lines = [
        f"{error.node_operator()} '{error.node_name()}': {error.desc()}"
        if error.node_operator()
        else error.desc()
        for error in errors
    ]
    logged, LOG.errors = LOG.errors, []
    declined = errors and not any(error.code() in _NOT_THE_MODELS_FAULT for error in errors)
    message = "\n".join(lines or logged) or "TensorRT cannot read the model"
    return Unsupported(message) if declined else RuntimeError(message)


def _check_ports(job: BuildJob, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    by_name = {tensor.name: tensor for tensor in outputs}
    if len(inputs) != len(job.inputs) or any(port.name not in by_name for port in job.outputs):
        raise RuntimeError("TensorRT's parser changed the model's inputs or outputs")
    tensors = [*inputs, *(by_name[port.name] for port in job.outputs)]
    for port, tensor in zip((*job.inputs, *job.outputs), tensors, strict=True):
        if DTYPES.get(tensor.dtype) != port.dtype:
            raise Unsupported(f"TensorRT makes {port.dtype} '{port.name}' a {tensor.dtype.name}")


def _configure(builder: Any, options: Options) -> Any:
    config = LOG.require(builder.create_builder_config(), "configure its builder")
    if options.tf32:
        config.set_flag(trt.BuilderFlag.TF32)
    else:
        config.clear_flag(trt.BuilderFlag.TF32)
    if options.workspace_mb is not None:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, options.workspace_mb * 2**20)
    config.builder_optimization_level = options.level
    # For `profile`: only such an engine remembers the kind and the ONNX nodes of each layer.
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    return config


def _attach_timings(config: Any, timings: Path | None) -> Any:
    """Kernel timings from earlier builds. Those of another GPU, or damaged, are left out."""
    if timings and timings.is_file():
        cache = config.create_timing_cache(timings.read_bytes())
        if cache is not None and config.set_timing_cache(cache, False):
            return cache
        LOG.errors.clear()
    cache = LOG.require(config.create_timing_cache(b""), "make a timing cache")
    LOG.require(config.set_timing_cache(cache, False), "use its timing cache")
    return cache


def _save_timings(cache: Any, timings: Path) -> None:
    # Other builds may be reading the file. A full disk should not cost the engine.
    draft = timings.with_name(f".{secrets.token_hex(4)}")
    with suppress(OSError):
        timings.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(LOG.require(cache.serialize(), "save its timing cache"))
            draft.replace(timings)
        finally:
            draft.unlink(missing_ok=True)
