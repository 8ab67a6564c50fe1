"""Which backends can be used here."""

from collections.abc import Sequence

from shapebench.backends.info import BackendInfo
from shapebench.findings.finding import Finding
from shapebench_cli.views.console import say

INDENT = "  "


def show_backends(
    backends: Sequence[BackendInfo], warnings: Sequence[Finding], with_options: bool
) -> None:
    for backend in backends:
        probe = backend.probe
        if probe.can_run:
            say(f"{backend.spec}: ready, {probe.version} on {probe.device}", "green")
        else:
            state = "builds, but cannot run here" if probe.can_build else "unavailable"
            say(f"{backend.spec}: {state}: {probe.problem}", "yellow", INDENT)
        for line in filter(None, [probe.remedy, *probe.remarks]):
            say(INDENT + line, indent=INDENT)
        if with_options and backend.options:
            takes = ", ".join(sorted(feature.value for feature in backend.features))
            say(f"{INDENT}Takes {takes or 'only plain graphs of fixed sizes'}.", indent=INDENT)
        for name, option in backend.options.items() if with_options else ():
            about = f"{option['help']}; " if option["help"] else ""
            say(f"{INDENT}{name}={option['value']}  {about}{option['takes']}", indent=INDENT * 3)
    for warning in warnings:
        say(f"warning: {warning}", "yellow", INDENT)
    if not with_options:
        print()
        say("`shapebench backends NAME` shows the options for -b NAME:key=value.")
