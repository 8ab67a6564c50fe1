"""What `diagnose` found, in the terminal."""

from shapebench.results.diagnosis import Diagnosis
from shapebench.results.wording import counted
from shapebench_cli.views.console import say

INDENT = "  "


def show_diagnosis(found: Diagnosis) -> None:
    say(f"{found.model}   {found.workload}   {found.backend} {found.build}", "bold")
    if found.nodes:
        say(f"The whole model: {found.symptom}", indent=INDENT)
    print()
    say(found.text, "bold", INDENT)
    if found.nodes:
        say(f"That piece: {found.detail}", indent=INDENT)
        size = f"{len(found.nodes)} of {counted(found.graph_nodes, 'node')}"
        say(f"Narrowed to {size} in {counted(found.builds, 'build')}.")
        wrote = f"Wrote {found.path}: the piece, its inputs and the right outputs."
        say(wrote if found.path else "-o FOLDER writes the piece, for a bug report.")
