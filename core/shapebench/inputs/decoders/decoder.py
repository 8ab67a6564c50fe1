"""A model that generates, as the user has it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shapebench.config.inputs import InputConfig
from shapebench.config.state import FeedBack
from shapebench.deploy.generation.layout import Role as PartRole
from shapebench.deploy.generation.wiring import Wiring
from shapebench.graph.load import load
from shapebench.inputs.decoders.export import Export
from shapebench.inputs.decoders.wiring import find_wiring
from shapebench.inputs.model import LoadedModel, Role
from shapebench.inputs.source import Source


@dataclass(frozen=True, eq=False)
class Decoder:
    export: Export
    parts: Mapping[PartRole, LoadedModel]
    wiring: Wiring

    @property
    def model(self) -> LoadedModel:
        """The part that stands for it in a result."""
        return self.parts["step"]


def read_decoder(
    export: Export,
    config: InputConfig,
    feed_back: FeedBack,
    label: str | None = None,
    role: Role = "subject",
    variant: str | None = None,
) -> Decoder:
    export = replace(export, label=label or export.label)
    parts = {
        part: LoadedModel(
            Source(export.text, path, export.label), load(path, config.limits), role, variant
        )
        for part, path in export.parts.items()
    }
    return Decoder(export, parts, find_wiring(parts, export.settings, config, feed_back))
