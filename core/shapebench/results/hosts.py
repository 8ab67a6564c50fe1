"""One model on several hosts, as one table for each workload."""

from collections.abc import Callable, Mapping, Sequence

from shapebench.results.document import Host, Row
from shapebench.results.section import Column, Section
from shapebench.results.wording import Listing, shortened

LONGEST_NAME = 12


def joined(label: str, hosts: Sequence[tuple[Host, Section]]) -> Section:
    """Each sentence and each ratio stays its host's own."""

    def said(sentences: Callable[[Section], Sequence[str]]) -> list[str]:
        return [f"{host.id}: {text}" for host, each in hosts for text in sentences(each)]

    def shared(sentences: Callable[[Section], Sequence[str]]) -> list[str]:
        return list(dict.fromkeys(text for _, each in hosts for text in sentences(each)))

    machines = [f"{host.id}: {', '.join([host.cpu, *each.title[2:]])}." for host, each in hosts]
    legend = dict.fromkeys(part for _, each in hosts for part in each.legend.split("   "))
    return Section(
        [label, hosts[0][1].title[1]],
        [*machines, *shared(lambda each: each.about)],
        _columns({host.id: each for host, each in hosts}),
        [row for _, each in hosts for row in each.rows],
        [
            row.model_copy(update={"problem": f"on {host.id}, {row.problem}"})
            for host, each in hosts
            for row in each.absent
        ],
        shared(lambda each: each.keys),
        said(lambda each: each.footnotes),
        said(lambda each: each.advice),
        shared(lambda each: each.chosen),
        [
            Listing(f"{host.id}: {own.title}", own.headers, own.lines, own.numeric, own.notes)
            for host, each in hosts
            for own in each.listings
        ],
        {*shared(lambda each: [*each.minor]), *said(lambda each: [*each.minor])},
        "   ".join(filter(None, legend)),
    )


def _columns(sections: Mapping[str, Section]) -> list[Column]:
    """Those of any host. To make room for the host's own, a short answer leaves out the tail."""
    own = {host: {c.title: c for c in each.columns} for host, each in sections.items()}
    widest, *others = sorted(own.values(), key=len, reverse=True)
    every = {title: column for each in (widest, *others) for title, column in each.items()}
    is_plain = {r.variant or r.precision for each in sections.values() for r in each.rows} == {
        "fp32"
    }

    def of_all(column: Column) -> Column:
        def cell(row: Row) -> str:
            found = own[row.host].get(column.title)
            return found.cell(row) if found else "-"

        spare = column.title == "p95" or (column.title == "prec" and is_plain)
        return Column(column.title, cell, column.numeric, column.minor or spare)

    host = Column("host", lambda row: shortened(row.host, LONGEST_NAME), numeric=False)
    return [host, *map(of_all, every.values())]
