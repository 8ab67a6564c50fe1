"""What may follow `-b openvino:`."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Options:
    device: str = field(
        default="CPU", metadata={"help": "such as CPU, GPU.1, NPU, AUTO or HETERO:GPU+CPU"}
    )
    precision: Literal["fp32", "bf16", "fp16"] = field(
        default="fp32", metadata={"help": "the arithmetic for float32; all but fp32 are lossy"}
    )
    hint: Literal["latency", "throughput"] = field(
        default="latency", metadata={"help": "OpenVINO's performance hint"}
    )
    streams: int | None = field(
        default=None,
        metadata={"help": "groups to split the threads into; by default one per parallel request"},
    )
    shape_cache: int | None = field(
        default=None, metadata={"help": "how many kernels a dynamic build keeps for shapes seen"}
    )
    pinning: bool = field(default=False, metadata={"help": "pin each thread to a core"})
    snippets: bool = field(
        default=True, metadata={"help": "generate code for chains of operators, such as attention"}
    )

    def __post_init__(self) -> None:
        if self.streams is not None and self.streams < 1:
            raise ValueError("streams must be 1 or more")
        if self.shape_cache is not None and self.shape_cache < 0:
            raise ValueError("shape_cache must be 0 or more")

    @property
    def device_name(self) -> str:
        """As OpenVINO spells it. Our option syntax has no room for its commas."""
        return self.device.upper().replace("+", ",")
