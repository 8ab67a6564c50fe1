"""People copy the backends in this tree, so each must state the version that it is written for."""

import ast
from pathlib import Path

from pages import files_in
from shapebench.backend import Backend

ROOT = Path(__file__).parents[2]
PLACES = ("adapters/*/*.py", "plugins/*/shapebench_*/*.py", "tests/support/plugins/*.py")


def test_each_backend_states_the_current_version():
    sources = [path.read_text() for place in PLACES for path in sorted(ROOT.glob(place))]
    sources.append(files_in("plugins.md")["shapebench_numpy.py"])
    backends = {}
    for node in (node for source in sources for node in ast.parse(source).body):
        bases = {ast.unparse(base).partition("[")[0] for base in getattr(node, "bases", ())}
        if bases & {"Backend", *backends}:
            backends[node.name] = [ast.unparse(statement) for statement in node.body]
    assert {"Tvm", "Xla", "Slowed", "Numpy"} <= backends.keys()
    statement = f"api_version = {Backend.api_version}"
    assert [name for name, body in backends.items() if statement not in body] == []
