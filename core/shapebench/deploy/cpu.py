"""Which instructions this CPU has, as far as compiled code may depend on them."""

import functools
import platform
import re
from pathlib import Path

INSTRUCTION_SETS = re.compile(
    r"sse|ssse|avx|amx|fma|f16c|bmi|gfni|popcnt|movbe|neon|asimd|sve|sme|i8mm|bf16|fphp|atomics"
)


def cpuinfo(key: str) -> str:
    """The first value in Linux's description of the CPU whose key matches. Empty elsewhere."""
    try:
        text = Path("/proc/cpuinfo").read_text()
    except OSError:
        return ""
    found = re.search(rf"^(?:{key})\s*:(.*)$", text, re.MULTILINE)
    return found[1].strip() if found else ""


def architecture() -> str:
    return f"{platform.system()} {platform.machine()}"


@functools.cache
def instruction_sets() -> tuple[str, ...]:
    flags = cpuinfo("flags|Features").split()
    return _among(flags) if flags else detected()


def detected() -> tuple[str, ...]:
    """Asked of the CPU itself, under NumPy's names."""
    from numpy._core import _multiarray_umath as core  # type: ignore[attr-defined,unused-ignore]

    return _among([name.lower() for name, present in core.__cpu_features__.items() if present])


def _among(flags: list[str]) -> tuple[str, ...]:
    return tuple(sorted(flag for flag in flags if INSTRUCTION_SETS.match(flag)))


def identity() -> str:
    """The same for two CPUs only if a runtime takes the same kernels on both."""
    model = cpuinfo("model name|CPU part") or platform.processor()
    return f"{architecture()}, {model}, {' '.join(instruction_sets())}"
