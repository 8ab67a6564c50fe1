"""What was assumed or changed about the inputs on the user's behalf."""

from collections.abc import Mapping
from dataclasses import dataclass

from shapebench import shell
from shapebench.errors import listing
from shapebench.findings.finding import Caveat, Note


@dataclass(frozen=True)
class DefaultSizes(Note):
    dimensions: tuple[str, ...]

    def seen(self) -> str:
        return f"Took {listing(f'{name}=1' for name in self.dimensions)}, as no size was given."


@dataclass(frozen=True)
class DefaultLength(Note):
    input: str
    length: int

    def seen(self) -> str:
        return f"Gave {self.input} {self.length} items, as no length was given."

    def remedy(self) -> str:
        return f"It is the dimension {self.input}.0."


@dataclass(frozen=True)
class GuessedFromName(Note):
    values: Mapping[str, str]

    def seen(self) -> str:
        return f"Guessed from the name alone: {_assignments(self.values)}."

    def remedy(self) -> str:
        return "--value sets others."


@dataclass(frozen=True)
class FoundByRetrying(Note):
    values: Mapping[str, str]

    def seen(self) -> str:
        found = _assignments(self.values)
        return f"The model did not run on the first made-up values, and does on {found}."

    def remedy(self) -> str:
        return "If the time depends on them, give real ones with --value."


@dataclass(frozen=True)
class FaintNoise(Note):
    inputs: tuple[str, ...]
    deviation: float

    def seen(self) -> str:
        return (
            f"Drew {listing(self.inputs)} with a deviation of {self.deviation:g}, as the usual "
            "noise makes the model's tensors far larger."
        )

    def remedy(self) -> str:
        return "The time depends on the values, so give real ones with --inputs."


def _assignments(values: Mapping[str, str]) -> str:
    return "; ".join(f"{name}={text}" for name, text in values.items())


@dataclass(frozen=True)
class FixedSizeChanged(Note):
    input: str
    axis: int
    declared: int
    sizes: tuple[int, ...]

    def seen(self) -> str:
        change = f"from {self.declared} to {listing(map(str, self.sizes), 3)}"
        return f"Changed axis {self.axis} of {self.input}, a fixed size, {change}."


@dataclass(frozen=True)
class IgnoredColumns(Note):
    file: str
    columns: tuple[str, ...]

    def seen(self) -> str:
        return f"Ignored in {self.file}: {listing(self.columns)}."


@dataclass(frozen=True)
class QuotedRows(Note):
    file: str
    first_line: int
    last_line: int

    def seen(self) -> str:
        return (
            f"Lines {self.first_line} to {self.last_line} of {self.file} were read as one request, "
            "though text between their quotes looks like a row."
        )


@dataclass(frozen=True)
class MaskLength(Caveat):
    input: str
    shape: tuple[int, ...]
    past: int
    current: int

    def seen(self) -> str:
        return (
            f"The mask {self.input} is {self.shape[-1]} long, but there are {self.past} past and "
            f"{self.current} current tokens."
        )

    def remedy(self) -> str:
        right = "x".join(map(str, [*self.shape[:-1], self.past + self.current]))
        return f"The outputs may be wrong: add --shape {shell.quote(f'{self.input}:{right}')}"


@dataclass(frozen=True)
class NoSecondShape(Note):
    model: str
    workload: str

    def seen(self) -> str:
        return (
            f"{self.model} runs at no shape near {self.workload}, so nothing shows that its "
            "dynamic builds take another."
        )
