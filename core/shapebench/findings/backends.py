"""About backends themselves."""

from dataclasses import dataclass

from shapebench.findings.finding import Caveat, Note


@dataclass(frozen=True)
class RepeatedName(Caveat):
    name: str
    used: str
    ignored: str

    def seen(self) -> str:
        return f"{self.ignored} is ignored: it repeats the name '{self.name}' of {self.used}."

    def remedy(self) -> str:
        return "Rename or uninstall it."


@dataclass(frozen=True)
class BackendRemark(Note):
    remark: str

    def seen(self) -> str:
        return self.remark
