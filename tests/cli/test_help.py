import os
import re
import shlex
import shutil
import subprocess

import pytest
import typer
from typer.testing import CliRunner

import tiny
from shapebench_cli.help import GROUPS
from shapebench_cli.main import app

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_each_flag_once_and_the_common_ones_first(name):
    said = CliRunner().invoke(app, [name, "--help"]).output
    options = [each for each in COMMANDS[name].params if each.param_type_name == "option"]
    flags = [each.opts[0] for each in options if not each.hidden]
    assert sorted(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)(?!.*keeps our log)", said)) == sorted(
        [*flags, "--help"]
    )
    titles = re.findall(r"(?m)^(\w[\w ]+):$", said)
    assert titles == [title for title in ("Arguments", *GROUPS) if title in titles]
    assert max(map(len, said.splitlines())) <= 80


def test_the_groups_name_only_flags_that_exist():
    known = {each.name for command in COMMANDS.values() for each in command.params}
    assert set(" ".join(GROUPS.values()).split()) - known == {"help"}


@pytest.mark.skipif(not shutil.which("bash"), reason="no bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("spec", ["specialize"]),
        ("run m.onnx --thre", ["--threads", "--threshold"]),
        ("run m.onnx -b onnxr", ["onnxruntime"]),
        ("run mod", []),  # So that the shell offers files.
    ],
)
def test_bash_completes(tmp_path, typed, offered):
    (program := tmp_path / "shapebench").write_text(
        f'#!/bin/sh\nexec {shlex.join(tiny.command())} "$@"\n'
    )
    program.chmod(0o755)
    script = f"""
        eval "$(shapebench --show-completion)"
        COMP_WORDS=(shapebench {typed}) COMP_CWORD={len(typed.split())}
        _shapebench_completion shapebench
        echo "${{COMPREPLY[@]}}"
    """
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=environment)
    assert (done.stdout.split(), done.stderr) == (offered, "")
