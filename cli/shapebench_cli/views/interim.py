"""The table while it fills in."""

from collections import Counter

from rich.text import Text

from shapebench.files import printable
from shapebench.results.document import Result
from shapebench.results.table import interim_section
from shapebench.results.wording import label
from shapebench_cli.views.console import text
from shapebench_cli.views.table import STYLES, table_lines


class InterimTables:
    def __init__(self, result: Result, before: "InterimTables | None") -> None:
        self._result = result
        self._launches: Counter[str] = Counter(r.workload for r in result.rows for _ in r.launches)
        changed = self._launches - before._launches if before else Counter()
        unchanged = before._latest if before else 0
        places = (n for n, workload in enumerate(result.workloads) if workload.id in changed)
        self._latest: int = next(places, min(unchanged, len(result.workloads) - 1))
        self._drawn: dict[tuple[int, int], list[Text]] = {}

    def lines(self, width: int, height: int) -> list[Text]:
        """Every workload if all fit, and else the one that was measured last."""
        if (width, height) not in self._drawn:
            lines: list[Text] = []
            for place in range(len(self._result.workloads)):
                if len(lines := lines + self._section(place)) > height:
                    lines = self._section(self._latest)
                    break
            self._drawn[width, height] = lines[: max(height, 0)]
        return self._drawn[width, height]

    def _section(self, place: int) -> list[Text]:
        section = interim_section(self._result, self._result.workloads[place])
        lines = [text(printable("   ".join(section.title)), "bold")]
        lines += table_lines(section, verbose=False, stderr=True)
        for row in (row for row in section.absent if row.status != "unavailable"):
            lines.append(text(printable(f"{label(row)}: {row.status}"), STYLES.get(row.status, "")))
        return [*lines, Text()]
