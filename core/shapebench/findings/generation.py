"""About decoders."""

from dataclasses import dataclass

from shapebench.findings.finding import Failure, Note


@dataclass(frozen=True)
class SlowFirstToken(Note):
    name: str
    later_ms: float
    tokens: int
    """After which its steps have made up for that."""
    workload: str | None

    def seen(self) -> str:
        where = f"At {self.workload}, " if self.workload else ""
        late = f"{where}{self.name} gives its first token {self.later_ms:,.1f} ms later"
        return f"{late}, and is ahead only after {self.tokens:,} more."


@dataclass(frozen=True)
class GeneratorKept(Note):
    name: str
    path: str
    cache_size: int | None
    agreement: float | None
    """If it is lossy."""
    encoder_tokens: int | None
    """If a prompt goes to an encoder of one size."""

    def seen(self) -> str:
        room = f", for up to {self.cache_size:,} tokens" if self.cache_size else ""
        room += f" after a prompt of {self.encoder_tokens:,}" if self.encoder_tokens else ""
        lossy = "" if self.agreement is None else f" It is lossy: {self.agreement:.1%} same tokens."
        return f"Kept {self.name} in {self.path}{room}.{lossy}"

    def remedy(self) -> str:
        return f"Use shapebench.load({self.path!r}).generate(ids)."


@dataclass(frozen=True)
class NothingKept(Failure):
    path: str
    reason: str

    def seen(self) -> str:
        return f"nothing was written to {self.path}: {self.reason}"
