"""A backend as its worker describes it. The parent never imports a backend's code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from shapebench.backend import Feature, Probe
from shapebench.backends import registry
from shapebench.backends.registry import BackendSpec
from shapebench.errors import Error
from shapebench.workers.client import WorkerError
from shapebench.workers.pool import WorkerPool


@dataclass(frozen=True)
class BackendInfo:
    choice: BackendSpec
    probe: Probe
    features: frozenset[Feature] = frozenset()
    opsets: range = range(0)
    precision: str = "fp32"
    ahead_of_time: bool = True
    options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each option, its `value`, what it `takes`, and its `help`."""
    source: str = ""
    """A hash of the adapter's code."""


class Survey:
    """Asks several backends about themselves at once, while the caller goes on."""

    def __init__(self, pool: WorkerPool, choices: Sequence[BackendSpec]) -> None:
        self._crew = pool
        self._asked = [(choice, pool.start(choice)) for choice in choices]
        for _, worker in self._asked:
            worker.send("describe")

    def answers(self) -> list[BackendInfo]:
        """A backend that cannot even answer is unavailable. Bad options are the user's error."""
        runtimes = []
        for choice, worker in self._asked:
            try:
                told = worker.wait()
            except WorkerError as error:
                if error.kind == "usage":
                    raise Error(str(error)) from None
                runtimes.append(BackendInfo(choice, _broken(choice, error)))
            else:
                told["probe"] = Probe(
                    **{**told["probe"], "remarks": tuple(told["probe"]["remarks"])}
                )
                told["features"] = frozenset(map(Feature, told["features"]))
                told["opsets"] = range(*told["opsets"])
                runtimes.append(BackendInfo(choice, **told))
            finally:
                self._crew.stop(worker)
        return runtimes


def _broken(choice: BackendSpec, error: WorkerError) -> Probe:
    if choice.python:
        cause = error.log.rpartition("\n")[2] or str(error)
        remedy = "That environment needs Python 3.11 or later, NumPy and the runtime."
        return Probe.unavailable(f"{choice.python} cannot run it: {cause}", remedy)
    remedy = f"Repair or uninstall the package of {choice.target}."
    return Probe.unavailable(f"broken: {error}", remedy)


def choices_from(backend: str | Sequence[str] | None) -> list[BackendSpec]:
    """The backends that were asked for, or else all that are installed."""
    texts = [backend] if isinstance(backend, str) else list(backend or ())
    names = [name for text in texts for name in ([text] if ":" in text else text.split(","))]
    chosen = map(registry.choose, names or registry.installed())
    return list({str(choice): choice for choice in chosen}.values())
