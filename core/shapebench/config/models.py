"""Which models a command reads or makes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from shapebench.config.keywords import File, Texts, one_of, texts, words
from shapebench.errors import Error

PRECISIONS = ("fp32", "fp16", "int8", "int4", "auto")

Variants = Texts | Mapping[str, File]


@dataclass(frozen=True)
class ModelsConfig:
    model: str
    label: str | None = None
    baseline: str | None = None
    variants: Mapping[str, str] = field(default_factory=dict)
    precisions: tuple[str, ...] = ()
    """Those to convert to. The model as it is always has its rows."""
    auto: bool = False
    """A mix of precisions is to be searched for."""

    @staticmethod
    def parse(
        model: File,
        precision: Texts = None,
        variant: Variants = None,
        baseline: File | None = None,
        label: str | None = None,
        can_search: bool = False,
    ) -> "ModelsConfig":
        precisions, variants = _precisions(precision), read_variants(variant)
        if baseline is not None and (precisions or variants):
            cause = "--baseline takes no --precision or --variant"
            raise Error(cause, "Gate each model by itself.")
        old = None if baseline is None else os.fspath(baseline)
        if (auto := "auto" in precisions) and not can_search:
            remedy = "Run that with --save-model FILE, and name the file here."
            raise Error("--precision auto is for `run` and `build`", remedy)
        fixed = tuple(name for name in precisions if name != "auto")
        return ModelsConfig(os.fspath(model), label, old, variants, fixed, auto)


def read_variants(typed: Variants) -> dict[str, str]:
    if isinstance(typed, Mapping):
        return {name: os.fspath(file) for name, file in typed.items()}
    variants: dict[str, str] = {}
    for text in texts(typed):
        name, _, file = (part.strip() for part in text.partition("="))
        if not (name and file) or name in variants:
            fault = "repeats a name" if name in variants else "needs a name and a file"
            raise Error(f"--variant {text} {fault}", "Write it as in --variant small=other.onnx.")
        variants[name] = file
    return variants


def _precisions(typed: Texts) -> tuple[str, ...]:
    names = dict.fromkeys(word.lower() for word in words(typed))
    if "bf16" in names:
        raise Error("bf16 is a backend's own option", "Add -b openvino:precision=bf16.")
    return tuple(name for name in names if one_of(name, PRECISIONS, "--precision") != "fp32")
