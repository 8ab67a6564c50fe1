"""Sample models, built in code so that nothing needs a download. Their weights are random."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx

__all__ = ["SAMPLES", "Sample"]


@dataclass(frozen=True)
class Sample:
    about: str
    sizes: Mapping[str, int]
    """The default size of each symbolic dimension."""
    _module: str

    def build(self) -> onnx.ModelProto:
        """The model, with its dimensions open. Its bytes are the same at every call."""
        # Listing the samples should not pay for importing onnx.
        model: onnx.ModelProto = import_module(f"{__name__}.{self._module}").build()
        return model


SAMPLES: Mapping[str, Sample] = {
    "encoder": Sample(
        "a two-layer transformer encoder, with token ids and a mask",
        {"batch": 1, "seq": 64},
        "encoder",
    ),
    "decoder": Sample(
        "a two-layer decoder with a cache, for `shapebench generate`",
        {"batch": 1, "seq": 1, "past": 64},
        "decoder",
    ),
    "convnet": Sample(
        "a small residual network for images, with class scores and a heat map",
        {"batch": 1, "height": 128, "width": 128},
        "convnet",
    ),
    "matmul": Sample("the product of two matrices", {"M": 512, "N": 512, "K": 512}, "matmul"),
    "if-select": Sample(
        "an If that chooses one of two layers by a flag given at run time",
        {"batch": 32},
        "if_select",
    ),
    "loop": Sample(
        "a recurrent cell in a Loop, whose trip count is the length of its input",
        {"steps": 8, "batch": 16},
        "loop",
    ),
}
