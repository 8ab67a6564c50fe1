"""What may follow `-b tvm:`."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal

_TUNE_TIME = 120


@dataclass(frozen=True)
class TvmOptions:
    schedule: Literal["shapebench", "stock", "fused", "tuned"] = field(
        default="shapebench",
        metadata={"help": "shapebench's kernels; or TVM's: as it comes, fused, or by MetaSchedule"},
    )
    target: str = field(
        default="host",
        metadata={"help": "host, an LLVM triple such as aarch64-linux-gnu, or c for C source"},
    )
    cpu: str | None = field(
        default=None, metadata={"help": "LLVM's name for the CPU, such as haswell or cortex-a76"}
    )
    tile_rows: int | None = field(
        default=None, metadata={"help": "rows in a register tile (default: chosen per operator)"}
    )
    tile_vectors: int | None = field(
        default=None, metadata={"help": "vectors across a register tile (default: likewise)"}
    )
    prefetch: bool = field(
        default=True, metadata={"help": "fetch the next weights while computing with these"}
    )
    winograd: bool = field(
        default=True, metadata={"help": "use Winograd's method for convolutions where it pays"}
    )
    tune_time: float | None = field(
        default=None, metadata={"help": f"seconds to search, if tuned (default: {_TUNE_TIME})"}
    )

    @property
    def tuning_seconds(self) -> float:
        return _TUNE_TIME if self.tune_time is None else self.tune_time

    def __post_init__(self) -> None:
        if self.tune_time is not None and self.schedule != "tuned":
            raise ValueError("tune_time needs schedule=tuned")
        if not 0 <= self.tuning_seconds < math.inf:
            raise ValueError("tune_time must be a number of seconds")
        if self.schedule == "tuned" and self.target != "host":
            raise ValueError("schedule=tuned times kernels, so it takes no other target")
        if not re.fullmatch(r"host|c|[\w.]+(-[\w.]+)+", self.target):
            raise ValueError("target must be host, c, or a triple such as aarch64-linux-gnu")
        if self.target == "c" and self.cpu:
            raise ValueError("target=c takes no cpu: your own toolchain chooses it")
        for name, most in [("tile_rows", 16), ("tile_vectors", 8)]:
            if (size := getattr(self, name)) is not None and not 1 <= size <= most:
                raise ValueError(f"{name} must be from 1 to {most}")
