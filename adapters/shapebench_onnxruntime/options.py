"""What may follow `-b onnxruntime:`."""

from dataclasses import dataclass, field
from typing import Literal

CPU = "CPUExecutionProvider"

# ONNX Runtime ignores a pass name that it does not know, so users choose among these.
FUSIONS = {
    "Attention": ("AttentionFusion",),
    "BiasGelu": ("BiasGeluFusion",),
    "ConvActivation": ("ConvActivationFusion",),
    "EmbedLayerNorm": ("EmbedLayerNormFusion",),
    "FastGelu": ("FastGeluFusion",),
    "Gelu": ("GeluFusionL1", "GeluFusionL2"),
    "GemmActivation": ("GemmActivationFusion",),
    "LayerNorm": ("LayerNormFusionL1", "LayerNormFusionL2"),
    "MatMulAdd": ("MatMulAddFusion",),
    "MatMulScale": ("MatMulScaleFusion",),
    "MatMulTranspose": ("MatmulTransposeFusion",),
    "QuickGelu": ("QuickGeluFusion",),
    "SkipLayerNorm": ("SkipLayerNormFusion",),
}


@dataclass(frozen=True)
class Options:
    provider: str = field(
        default="cpu",
        metadata={"help": "the execution provider, such as cpu, cuda, qnn or openvino"},
    )
    provider_options: tuple[str, ...] = field(
        default=(), metadata={"help": "the provider's own settings, as key:value+key:value"}
    )
    cpu_fallback: bool | None = field(
        default=None,
        metadata={"help": "false fails on any node that the provider leaves to the CPU"},
    )
    aot: bool = field(
        default=True, metadata={"help": "optimize when building; false opens the file as it is"}
    )
    optimize: Literal["none", "basic", "extended", "all"] = field(
        default="all", metadata={"help": "the graph optimization level"}
    )
    disable: tuple[str, ...] = field(
        default=(), metadata={"help": f"fusions to turn off, joined by +: {', '.join(FUSIONS)}"}
    )
    arena: bool = field(default=True, metadata={"help": "keep freed memory for the next call"})
    memory_pattern: bool = field(
        default=True, metadata={"help": "plan all activations of a shape as one block"}
    )
    prepack: bool = field(
        default=True, metadata={"help": "copy weights into the layout that the kernels prefer"}
    )
    spinning: bool = field(default=True, metadata={"help": "let idle threads spin, not sleep"})
    soc: str | None = field(
        default=None, metadata={"help": "for qnn, the chip to compile for (default: 60, X Elite)"}
    )

    def __post_init__(self) -> None:
        if self.soc and not self.names_provider("QNNExecutionProvider"):
            raise ValueError("soc goes with provider=qnn")
        for name in self.disable:
            if _fusion(name) is None:
                raise ValueError(f"no fusion is called '{name}'; choose from {', '.join(FUSIONS)}")
        for setting in self.provider_options:
            if ":" not in setting:
                raise ValueError(f"write the provider option '{setting}' as key:value")

    @property
    def is_reference(self) -> bool:
        """Whether these options ask for the model's plain meaning, and not for speed."""
        return not self.aot and self.optimize == "none"

    @property
    def disabled_passes(self) -> list[str]:
        return [each for name in self.disable for each in _fusion(name) or ()]

    @property
    def typed_settings(self) -> dict[str, str]:
        return dict(setting.split(":", 1) for setting in self.provider_options)

    def names_provider(self, full_name: str) -> bool:
        full_name = full_name.lower()
        return self.provider.lower() in (full_name, full_name.removesuffix("executionprovider"))


def _fusion(typed: str) -> tuple[str, ...] | None:
    by_lower_case = {name.lower(): passes for name, passes in FUSIONS.items()}
    return by_lower_case.get(typed.lower().removesuffix("fusion"))
