"""A saved graph in the NCHWc layout is right only at the block size that it was saved with.

That is 16 channels with AVX-512 and 8 on other x86 CPUs. ONNX Runtime does not record it, and at
another size it computes wrong numbers without a word.
"""

import functools
import json
from pathlib import Path

import numpy as np

from shapebench.backend import Unsupported
from shapebench.helpers import field_header
from shapebench_onnxruntime.options import CPU
from shapebench_onnxruntime.outline import uses_domain
from shapebench_onnxruntime.runtime import import_runtime

_DOMAIN, _RECORD = b"com.microsoft.nchwc", "nchwc.json"
_REMEDY = "Build it again on this machine, or with -b onnxruntime:optimize=extended for any CPU."

_GUARD = '''\
# A model of one node, which pads its input to a whole block of channels.
PROBE = {probe!r}


def check_block_size():
    """The weights lie in blocks of {size} channels. With any other, the outputs would be wrong."""
    import numpy as np

    probe = ort.InferenceSession(PROBE, providers=["CPUExecutionProvider"])
    here = probe.run(None, {{"x": np.zeros((1, 4, 1, 1), np.float32)}})[0].shape[1]
    if here != {size}:
        raise RuntimeError(
            f"the weights are laid out for blocks of {size} channels, and this CPU uses {{here}}. "
            {remedy!r}
        )


check_block_size()
'''


def record_block_size(artifact: Path, model: Path) -> None:
    if uses_domain(model, _DOMAIN):
        (artifact / _RECORD).write_text(json.dumps({"block_size": block_size()}), encoding="utf-8")


def check_block_size(artifact: Path, model: Path) -> None:
    if (saved := _saved_block_size(artifact, model)) and saved != block_size():
        cause = f"the weights are laid out for blocks of {saved} channels"
        raise Unsupported(f"{cause}, and this CPU uses {block_size()}. {_REMEDY}")


def example_guard(artifact: Path, model: Path) -> str:
    """The same check, as source for a program that has imported `ort`."""
    size = _saved_block_size(artifact, model)
    return "\n\n" + _GUARD.format(probe=_probe(), size=size, remedy=_REMEDY) if size else ""


@functools.cache
def block_size() -> int:
    """Asked of the runtime, which goes by more than the CPU's flags."""
    ort = import_runtime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(_probe(), options, providers=[CPU])
    return int(session.run(None, {"x": np.zeros((1, 4, 1, 1), np.float32)})[0].shape[1])


def _saved_block_size(artifact: Path, model: Path) -> int | None:
    if (record := artifact / _RECORD).exists():
        return int(json.loads(record.read_bytes())["block_size"])
    # Version 0.1.0 kept no record, but its manifest has the flags of the CPU that built it.
    manifest = artifact.parent / "manifest.json"
    if not (manifest.exists() and uses_domain(model, _DOMAIN)):
        return None
    flags = json.loads(manifest.read_bytes())["instruction_sets"]
    return 16 if "avx512f" in flags else 8 if "sse2" in flags else None


def _probe() -> bytes:
    return tiny_model(b"ReorderInput", _DOMAIN, 1)


def tiny_model(operator: bytes, domain: bytes = b"", opset: int = 14) -> bytes:
    """`y = operator(x)`, by onnx.proto's field numbers, as the onnx package may be absent."""

    def field(number: int, *parts: bytes) -> bytes:
        return field_header(number, sum(map(len, parts))) + b"".join(parts)

    floats = field(2, field(1, b"\x08\x01"))
    node = field(1, field(1, b"x"), field(2, b"y"), field(4, operator), field(7, domain))
    ports = field(11, field(1, b"x"), floats), field(12, field(1, b"y"), floats)
    ir_version_8, imports = b"\x08\x08", field(8, field(1, domain), bytes([0x10, opset]))
    return ir_version_8 + imports + field(7, node, field(2, b"probe"), *ports)
