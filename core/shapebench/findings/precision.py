"""About rows at a lower precision."""

from dataclasses import dataclass

from shapebench.findings.finding import Caveat, Failure, Note

KEEP_CHANNELS = "Leave the last nodes in float, or give values of unlike scales an output each."


@dataclass(frozen=True)
class ConversionFailed(Failure):
    precision: str
    problem: str

    def seen(self) -> str:
        return f"--precision {self.precision}: {self.problem}"


class GeneratedCalibration(Caveat):
    def seen(self) -> str:
        return (
            "int8 was calibrated on generated inputs, so its speed is real but its accuracy is not."
        )

    def remedy(self) -> str:
        return "Give real ones with --inputs."


@dataclass(frozen=True)
class JudgedOnCalibration(Caveat):
    samples_needed: int

    def seen(self) -> str:
        return "int8 is judged on the samples that calibrated it, which flatters it."

    def remedy(self) -> str:
        return f"Give {self.samples_needed} or more."


class SevenBitWeights(Note):
    def seen(self) -> str:
        return "int8 has 7-bit weights, as 8 bits would saturate on this CPU, which lacks VNNI."


class EightBitWeights(Caveat):
    def seen(self) -> str:
        return "Its 8-bit weights can saturate on an x86 CPU without VNNI, and lose far more there."

    def remedy(self) -> str:
        return "To deploy on such a CPU, build on one: int8 then gets 7 bits, which suit any."


@dataclass(frozen=True)
class LossyArtifact(Note):
    loss: str

    def seen(self) -> str:
        return f"It is lossy. Against the original: {self.loss}."


@dataclass(frozen=True)
class FailedOnSample(Failure):
    problem: str

    def seen(self) -> str:
        return f"it failed on a sample: {self.problem}"


@dataclass(frozen=True)
class QualityTooLow(Failure):
    figure: str
    value: float
    least: float

    def seen(self) -> str:
        return f"its {self.figure} is {self.value:.4f}, under --min-{self.figure} {self.least:g}"


@dataclass(frozen=True)
class ChannelsLost(Caveat):
    channels: str

    def seen(self) -> str:
        return f"it loses {self.channels}, which the cosine does not show."

    def remedy(self) -> str:
        return KEEP_CHANNELS


@dataclass(frozen=True)
class ChannelsUnderCosine(Failure):
    channels: str

    def seen(self) -> str:
        return f"it loses {self.channels}, which fails --min-cosine."

    def remedy(self) -> str:
        return KEEP_CHANNELS


@dataclass(frozen=True)
class QualityUnverified(Failure):
    figure: str
    reason: str | None

    def seen(self) -> str:
        return f"its {self.figure} is unverified: {self.reason or 'no output has one'}"


@dataclass(frozen=True)
class UserCheckFailed(Failure):
    said: str | None

    def seen(self) -> str:
        return "it fails your check" + (f": {self.said}" if self.said else "")


@dataclass(frozen=True)
class NothingJudged(Failure):
    variant: str | None
    """None if no row is lossy at all."""

    def seen(self) -> str:
        if self.variant:
            return f"no {self.variant} row ran, so none was judged"
        return "no row is lossy, so none was judged: add --precision or --variant"


@dataclass(frozen=True)
class NoMixChosen(Note):
    reason: str

    def seen(self) -> str:
        return f"Nothing is both good enough and faster: {self.reason}."


@dataclass(frozen=True)
class MixChosen(Note):
    reason: str
    layers: str

    def seen(self) -> str:
        return f"It mixes int8 and fp32, and {self.reason}. {self.layers}"


@dataclass(frozen=True)
class ModelSaved(Note):
    path: str

    def seen(self) -> str:
        return f"The chosen model is in {self.path}."


@dataclass(frozen=True)
class ModelNotSaved(Failure):
    path: str

    def seen(self) -> str:
        return f"{self.path} was not written, as no mix was chosen."


@dataclass(frozen=True)
class MissesStandard(Caveat):
    """Of a lossy row beside a search, which decides alone whether the command fails."""

    shortfall: str

    def seen(self) -> str:
        return self.shortfall
