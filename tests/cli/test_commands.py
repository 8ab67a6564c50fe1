import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import tiny
from documents import result, row
from tiny import cli

pytestmark = pytest.mark.usefixtures("plugins")
BRIEF = ("--quick", "--launches", 1, "--threads", 1)


def test_the_table_fits_80_columns_and_keeps_names_as_they_are(tmp_path):
    model = tiny.save(tmp_path / "[bold]m[x].onnx")
    backends = ("-b", "onnxruntime:arena=false,spinning=false", "-b", "faulty:fault=raise")
    done = cli("run", model, "--dim", "seq=4", *BRIEF, *backends, "--json", tmp_path / "r.json")
    assert done.returncode == 1
    assert done.stdout.startswith("[bold]m[x]   batch=1 seq=4   1 thread\n")
    assert "planted [/error]" in done.stdout
    assert "[1] -b onnxruntime:arena=false,spinning=false" in done.stdout
    too_long = [line.split()[:2] for line in done.stdout.splitlines() if len(line) > 80]
    # Whole, so that they can be pasted.
    assert too_long in (
        [["shapebench", "diagnose"]],
        [["shapebench", "diagnose"], ["shapebench", "build"]],
    )
    assert "\x1b" not in done.stdout + done.stderr
    assert "Measuring" in done.stderr
    assert cli("report", tmp_path / "r.json").stdout == done.stdout


def test_stdout_is_only_json_whatever_a_backend_prints(layer):
    done = cli("run", layer, "--dim", "seq=4", *BRIEF, "-b", "faulty:fault=print", "--json", "-")
    assert (done.returncode, json.loads(done.stdout)["rows"][0]["status"]) == (0, "ok")
    assert "chatter" not in done.stderr


def test_without_a_choice_every_backend_has_a_row_and_a_missing_one_fails_nothing(layer):
    done = cli("run", layer, "--dim", "seq=4", *BRIEF, "--json", "-")
    rows = {row["backend"]: row for row in json.loads(done.stdout)["rows"]}
    assert done.returncode == 0
    assert {"onnxruntime", "openvino", "tvm", "tensorrt", "faulty"} <= set(rows)
    assert all(row["remedy"] for row in rows.values() if row["status"] == "unavailable")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "{model}"], "--dim seq=128"),
        (["run", "missing.onnx"], "missing.onnx"),
        (["run", "sample:encodr"], "Did you mean 'encoder'"),
        (["run", "{model}", "--json", "{model}"], "this command reads it"),
        (["run", "{model}", "--json", "/nowhere/r.json"], "no folder /nowhere"),
        (["run", "{model}", "--dim=seq=4", "--save-inputs", "{model}"], "this command reads it"),
        (["compare", "{model}", "{model}"], "is not a result"),
        (["run", "{model}", "--shapes=x:1x4x8"], "write --shape x:"),
        (["fix", "{model}", "--input-shapes", "x:[1,4,8]"], "write --shape x:"),
        (["run", "{model}", "--iterations", "9"], "write --launches"),
        (["run", "{model}", "--load-inputs", "in.json"], "write --inputs"),
        (["run", "{model}", "-nthreads", "2"], "write --threads"),
    ],
)
def test_bad_input_gets_a_short_error(layer, arguments, message):
    done = cli(*(argument.format(model=layer) for argument in arguments))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_loses_no_measurement(layer, tmp_path):
    flags = ("--dim", "seq=4", *BRIEF, "-b", "onnxruntime", "--json", "/dev/full")
    done = cli("run", layer, *flags, "--html", tmp_path / "r.html", TMPDIR=str(tmp_path))
    (spare,) = tmp_path.glob("result-*.json")
    assert (done.returncode, str(spare) in done.stderr, "original" in done.stdout) == (
        2,
        True,
        True,
    )
    assert json.loads(spare.read_text())["rows"][0]["status"] == "ok"
    assert "<table>" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_an_output_never_replaces_a_models_weights(layer):
    onnx.save(onnx.load(layer), layer, save_as_external_data=True, size_threshold=0, location="w")
    assert "this command reads it" in cli("run", layer, "--json", layer.with_name("w")).stderr


def test_compare_and_report(tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    old.write_text(result(row("a static", 10)).to_json())
    new.write_text(result(row("a static", 20)).to_json())
    assert (cli("compare", old, old).returncode, cli("compare", old, new).returncode) == (0, 1)
    assert cli("report", old, new, "-o", tmp_path / "both.csv").returncode == 0
    assert len((tmp_path / "both.csv").read_text().splitlines()) == 3


def test_build_then_show_and_clear_the_cache(layer, tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEBENCH_CACHE", str(tmp_path / "cache"))
    done = cli("build", layer, "--dim", "seq=4", "-b", "onnxruntime", "-o", tmp_path / "out")
    assert (done.returncode, "ok," in done.stdout.split()) == (0, True)
    assert "x 1x4x8" in cli("cache").stdout
    assert "Removed 1 build," in cli("cache", "clear").stdout
    assert "0 builds" in cli("cache").stdout


def test_plugins_that_are_broken_harm_nothing_else(tmp_path):
    (info := tmp_path / "bad-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: bad\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[shapebench.backends]\ngone = nowhere:X\nlater = bad:Later\nonnxruntime = bad:Later\n"
        "odd = odd:Odd\nlisted = odd:Listed\n"
    )
    (tmp_path / "bad.py").write_text(
        "from shapebench.backend import Backend\nclass Later(Backend):\n    api_version = 2\n"
    )
    (tmp_path / "odd.py").write_text(
        "from shapebench_onnxruntime import OnnxRuntime\n"
        "class Odd(OnnxRuntime):\n    features = frozenset({'no such'})\n"
        "class Listed(OnnxRuntime):\n    opsets = (13, 14, 15)\n"
    )
    said = " ".join(cli("backends", PYTHONPATH=str(tmp_path)).stdout.split())
    assert "gone: unavailable: broken: No module named 'nowhere'" in said
    assert "later: unavailable: broken: it is written for version 2" in said
    assert "bad:Later is ignored: it repeats the name 'onnxruntime'" in said
    assert "odd: unavailable: broken" in said
    assert "listed: unavailable: broken: its opsets must be a range" in said
    assert "onnxruntime: ready" in said


def test_help_imports_nothing_heavy():
    program = "import sys, shapebench_cli.main; print(*sys.modules)"
    names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "onnx", "pydantic", "rich"} & set(names)


def test_a_log_file_keeps_our_steps_and_what_workers_print(layer, tmp_path):
    flags = ("--dim", "seq=4", *BRIEF, "-b", "faulty:fault=print,stage=build")
    done = cli("run", layer, *flags, "--log-file", log := tmp_path / "run.log")
    assert (done.returncode, "chatter" in done.stdout + done.stderr) == (0, False)
    for line in ("INFO Measuring", "printed: chatter from Python", "printed: chatter from C"):
        assert line in log.read_text()
    assert "this command reads it" in cli("run", layer, "--log-file", layer).stderr


def test_a_fault_of_ours_has_its_own_exit_code_and_a_traceback_in_the_log_only(tmp_path):
    program = "import shapebench, shapebench_cli.main as m; shapebench.run = None; m.main()"
    arguments = ["run", "sample:matmul", f"--log-file={tmp_path / 'log'}"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (3, False)
    assert b"a fault in shapebench" in done.stderr
    assert "Traceback" in (tmp_path / "log").read_text()


def test_a_fault_of_ours_in_a_suite_costs_one_model_and_has_that_exit_code(tmp_path):
    (tmp_path / "s.toml").write_text('[[models]]\nmodel = "sample:matmul"\n')
    program = "import shapebench.suites.entry as e, shapebench_cli.main as m; e.run = 0; m.main()"
    arguments = ["suite", tmp_path / "s.toml", "--json", "-"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["rows"][0]["status"]) == (3, "failed")
