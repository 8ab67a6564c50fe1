"""What a suite has done so far, kept in its result file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from shapebench.errors import Error
from shapebench.files import write_text
from shapebench.findings.rows import NotWritten
from shapebench.results.document import Result, finding_fields
from shapebench.results.suite import as_job, merge
from shapebench.suites.entry import SuiteEntry


class Checkpoint:
    """What is done, in the suite's order."""

    def __init__(self, out: Path | None, earlier: Sequence[Result]) -> None:
        self._out, self._digests = out, dict[str, str]()
        self._earlier = {p.jobs[0].models[0]: p for p in earlier if p.jobs and p.workloads}
        self.done: dict[str, Result] = {}

    def hosts(self) -> list[str]:
        """Of the earlier run. What one of them measured stays, even if it is now away."""
        return sorted({part.jobs[0].host for part in self._earlier.values()})

    def plan(
        self, wanted: Mapping[str, SuiteEntry], only_if_done: Mapping[str, SuiteEntry]
    ) -> None:
        for label, entry in {**wanted, **only_if_done}.items():
            digest = entry.digest()
            if (part := self._earlier.get(label)) and part.jobs[0].digest == digest:
                self.done[label] = part
            if label in wanted or label in self.done:
                self._digests[label] = digest

    def add(self, label: str, result: Result) -> None:
        self.done[label] = as_job(result, self._digests[label])
        self.save()

    def result(self) -> Result:
        parts = [self.done[label] for label in self._digests if label in self.done]
        return merge(parts, complete=len(parts) == len(self._digests))

    def save(self) -> Result:
        """A full disk must not stop the suite: there may be room by its end."""
        result = self.result()
        try:
            if self._out:
                write_text(self._out, result.to_json())
        except Error as error:
            findings = [*result.findings, NotWritten(error.cause).record()]
            return result.model_copy(update=finding_fields(findings))
        return result
