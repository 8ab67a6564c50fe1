"""What `diagnose` found."""

from typing import Literal

from pydantic import Field

from shapebench.results.document import Build, Saved


class Diagnosis(Saved):
    model: str
    workload: str
    backend: str
    version: str
    build: Build
    kind: Literal["operator", "fusion", "rounding", "failure", "state", "model"] | None = None
    """None if the backend matches the reference."""
    text: str
    symptom: str | None = None
    """Of the whole model."""
    nodes: list[str] = Field(default_factory=list)
    """The smallest piece that shows it."""
    detail: str | None = None
    """The symptom of that piece."""
    graph_nodes: int
    builds: int = 1
    path: str | None = None
