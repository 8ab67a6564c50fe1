"""The models that a command reads."""

import functools
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import onnx_ir

from shapebench.backend import TensorSpec
from shapebench.config.config import Config
from shapebench.errors import Error
from shapebench.files import sha256
from shapebench.graph import interface, properties
from shapebench.graph.load import load, weight_files, weight_locations
from shapebench.graph.save import data_file
from shapebench.inputs.source import Source, find
from shapebench.progress import Progress, silent

Role = Literal["subject", "baseline", "variant"]


@dataclass(frozen=True, eq=False)
class ModelFile:
    """An ONNX file to run as it is. One that is written again is another `ModelFile`."""

    path: Path
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    ranges: Mapping[str, tuple[tuple[int, ...], tuple[int, ...]]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """A model as the user has it. Nothing may change `ir`: a fix loads its own copy."""

    source: Source
    ir: onnx_ir.Model
    role: Role = "subject"
    variant: str | None = None
    """Its name, if it stands beside the user's model as a lossy version of that."""
    converted: bool = False
    """We made it, with `--precision`."""

    @property
    def label(self) -> str:
        return self.source.label

    @functools.cached_property
    def precision(self) -> str:
        if self.converted and self.variant == "int4":  # Of its weights alone.
            return "int4"
        return properties.precision(self.ir)

    @functools.cached_property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return interface.input_specs(self.ir)

    @property
    def required(self) -> tuple[TensorSpec, ...]:
        """The inputs that have no default."""
        defaults = interface.defaults(self.ir)
        return tuple(spec for spec in self.inputs if spec.name not in defaults)

    @functools.cached_property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return interface.output_specs(self.ir)

    @functools.cached_property
    def file(self) -> ModelFile:
        return ModelFile(self.source.path, self.inputs, self.outputs)

    @functools.cached_property
    def files(self) -> list[Path]:
        """The model's own, then those of its external weights."""
        path = self.source.path
        return [path, *(path.parent / location for location in sorted(weight_locations(path)))]

    @functools.cached_property
    def hashes(self) -> list[str]:
        return [sha256(path) for path in self.files]

    def copy_to(self, folder: Path) -> Path:
        """With its weights, and nothing else that lies beside it."""
        for path in self.files:
            target = folder / path.relative_to(self.source.path.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
        return folder / self.source.path.name

    def spare(self, out: Path) -> None:
        """Refuse to write a model there, if that would replace one of this one's files."""
        for own in (self.source.path, *weight_files(self.ir)):
            if any(path.exists() and path.samefile(own) for path in (out, data_file(out))):
                cause = f"writing {out} would replace the original, {own}"
                raise Error(cause, "Choose another name.")

    def unfixed(self) -> onnx_ir.Model:
        """A copy to stand in for a canonical graph, where the fixer fails."""
        model = load(self.source.path)
        model.metadata_props[properties.BLOCKERS] = "any node"
        return model

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.files)


def load_models(config: Config, progress: Progress = silent) -> list[LoadedModel]:
    def read(source: Source, label: str | None, role: Role, name: str | None = None) -> LoadedModel:
        source = replace(source, label=label or source.label)
        return LoadedModel(source, load(source.path, config.inputs.limits), role, name)

    named, fetch = config.models, functools.partial(find, progress=progress)
    source = fetch(named.model, lambda model: config.command_line(model, *config.command))
    models = [subject := read(source, named.label, "subject")]
    if named.baseline is not None:
        # Under its own name it could be another entry's model in a suite.
        models.append(read(fetch(named.baseline), f"{subject.label}-old", "baseline"))
    for name, text in named.variants.items():
        models.append(read(fetch(text), f"{subject.label}+{name}", "variant", name))
    return models
