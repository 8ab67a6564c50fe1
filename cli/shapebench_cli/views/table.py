"""One workload's rows, as lines for a terminal."""

from rich.text import Text

from shapebench.results.document import Row
from shapebench.results.section import Section
from shapebench.results.table import is_waiting
from shapebench_cli.views.console import grid_lines

STYLES = {"mismatch": "red", "unverified": "yellow", "failed": "red"}


def table_lines(section: Section, verbose: bool, stderr: bool = False) -> list[Text]:
    def style(row: Row) -> str:
        if is_waiting(row):
            return "dim"
        return STYLES.get(row.status, "bold" if row.id in section.chosen else "")

    if not section.rows:
        return []
    columns = [column for column in section.columns if verbose or not column.minor]
    return grid_lines(
        [column.title for column in columns],
        [[column.cell(row) for column in columns] for row in section.rows],
        {place for place, column in enumerate(columns) if column.numeric},
        [style(row) for row in section.rows],
        stderr,
    )
