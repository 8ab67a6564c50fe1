import ast
import re
import runpy
from pathlib import Path

import pytest

import shapebench
from pages import files_in

PRINTS = {
    "choose.py": r"onnxruntime static ok \d.*of the baseline's time: \w+\nUse onnxruntime",
    "deploy.py": r"static 7 -> \d\n\(2, 256\)\n",
    "failing.py": r"No artifact: unavailable\n.*Did you mean 'batch'\?",
}


@pytest.mark.parametrize("name", files_in("python.md"))
def test_an_example_runs(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path(name).write_text(files_in("python.md")[name])
    runpy.run_path(name)
    assert re.search(PRINTS[name], capsys.readouterr().out, re.DOTALL)


def test_the_page_has_every_exported_name():
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    assert set(shapebench.__all__) <= set(re.findall(r"`(\w+)[`(]", page))


def test_type_checkers_see_every_exported_name():
    nodes = ast.walk(ast.parse(Path(shapebench.__file__).read_text()))
    seen = {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname}
    assert seen == set(shapebench.__all__)
