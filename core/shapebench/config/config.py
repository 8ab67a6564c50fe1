"""What every command that reads a model is told. A command with more to say extends it."""

from dataclasses import dataclass

from shapebench import shell
from shapebench.backends import registry
from shapebench.backends.registry import BackendSpec
from shapebench.config.hosts import HostAddress
from shapebench.config.inputs import InputConfig
from shapebench.config.keywords import Texts, at_least, texts, words
from shapebench.config.models import ModelsConfig

DEFAULT_TIMEOUT_S = 600.0


@dataclass(frozen=True, kw_only=True)
class Config:
    command: tuple[str, ...]
    """Its name and its required flags, only ever to be printed."""
    models: ModelsConfig
    inputs: InputConfig
    backends: tuple[BackendSpec, ...] = ()
    host: HostAddress | None = None
    """None: this machine, under its own name."""
    threads: int | None = None
    """None: as many as the host has fast cores. With `concurrency`, the most of a sweep."""
    concurrency: int = 1
    reference: BackendSpec | None = None
    """What gives the right outputs. None: ONNX Runtime, unoptimized."""
    verify: bool = True
    tolerance: float | None = None
    timeout: float = DEFAULT_TIMEOUT_S
    guess_kept_sizes: bool = False
    """Nothing is timed, so a dimension that stays open can be checked at any size."""
    keep_defaults: bool = False
    """An input with a default stays an input. No backend takes such a graph."""

    def __post_init__(self) -> None:
        at_least(1, threads=self.threads, concurrency=self.concurrency)
        at_least(0, tolerance=self.tolerance)
        at_least(0.1, timeout=self.timeout)

    @property
    def host_flags(self) -> tuple[str, ...]:
        return self.host.flags if self.host else ()

    @property
    def check_flags(self) -> list[str]:
        """For a command that is to judge outputs as this one does."""
        flags = ["--tolerance", str(self.tolerance)] * (self.tolerance is not None)
        return flags + ["--reference", str(self.reference)] * (self.reference is not None)

    def command_line(self, model: str, name: str, *flags: str) -> str:
        """A command with the same inputs, ready to paste."""
        # A name that begins with a dash would be read as a flag.
        model = f"./{model}" if model.startswith("-") else model
        return shell.join(["shapebench", name, model, *self.inputs.flags, *flags])


def backend_texts(typed: Texts) -> list[str]:
    """Commas part names, or else the options of one."""
    return [name for text in texts(typed) for name in ([text] if ":" in text else words(text))]


def parse_backends(typed: Texts) -> tuple[BackendSpec, ...]:
    """Those that were asked for, or else all that run by default."""
    chosen = map(registry.choose, backend_texts(typed) or registry.installed(optional=False))
    return tuple({str(spec): spec for spec in chosen}.values())


def parse_reference(typed: str | None) -> BackendSpec | None:
    return registry.choose(typed) if typed else None
