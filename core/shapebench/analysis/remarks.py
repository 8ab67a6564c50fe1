"""What a check says of itself. Unlike a backend's remarks, it qualifies a row's `ok`."""

from collections.abc import Mapping, Sequence

from shapebench.findings.rows import CheckRemark
from shapebench.measure.samples import GroupSamples
from shapebench.results.document import Row
from shapebench.results.wording import label


def check_remarks(groups: Sequence[GroupSamples], rows: Mapping[str, Row]) -> list[CheckRemark]:
    names: dict[str, dict[str, None]] = {}
    for key, row in (item for group in groups for item in group.rows.items()):
        checks = (each for launch in row.launches for each in (launch.check, launch.second_check))
        for remark in (remark for check in checks if check for remark in check.remarks):
            names.setdefault(remark, {})[label(rows[key])] = None
    return [CheckRemark(tuple(of), remark) for remark, of in names.items()]
