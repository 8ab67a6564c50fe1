"""What may follow `-b tensorrt:`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Options:
    gpu: int = field(default=0, metadata={"help": "the CUDA device's number"})
    tf32: bool = field(
        default=False, metadata={"help": "let tensor cores round float32 to TF32, which is lossy"}
    )
    workspace_mb: int | None = field(
        default=None, metadata={"help": "the most scratch memory that a kernel may use"}
    )
    level: int = field(default=3, metadata={"help": "the builder's optimization level, 0 to 5"})
    cuda_graph: bool = field(
        default=True, metadata={"help": "replay a call's kernels as one CUDA graph where possible"}
    )

    def __post_init__(self) -> None:
        if self.gpu < 0:
            raise ValueError("gpu must be 0 or more")
        if self.workspace_mb is not None and self.workspace_mb < 1:
            raise ValueError("workspace_mb must be 1 or more")
        if not 0 <= self.level <= 5:
            raise ValueError("level must be from 0 to 5")
