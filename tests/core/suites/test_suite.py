import json
import subprocess
import time

import pytest

import shapebench
import tiny
from shapebench import Error
from shapebench.results.document import Result
from shapebench.results.suite import merge, parts_of
from shapebench.suites.file import read_suite

SUITE = """
[defaults]
backend = ["onnxruntime"]
quick = true
launches = 1
threads = 1
original = false

[[models]]
model = "layer.onnx"
dim = { seq = [4, 8] }
dynamic = false

[[models]]
model = "gone.onnx"

[[models]]
model = "layer.onnx"
label = "strict"
dim = "seq=4"
max-latency = "1us"
"""


@pytest.fixture
def file(layer):
    (path := layer.with_name("bench.toml")).write_text(SUITE)
    return path


def test_a_suite_is_one_result_in_which_a_bad_model_costs_only_its_rows(file):
    done = tiny.cli("suite", file)
    result = Result.read(saved := file.with_name("bench.result.json"))
    assert [(row.model, row.status) for row in result.rows] == [
        ("layer", "ok"),
        ("layer", "ok"),
        ("gone", "failed"),
        ("strict", "ok"),
    ]
    assert (done.returncode, result.complete, len(result.failures)) == (1, True, 2)
    assert max(map(len, done.stdout.splitlines()[:8])) <= 80
    assert merge(parts_of(result), True) == result
    assert not shapebench.compare(saved, saved).failures
    for form in ("table", "markdown", "html", "csv", "junit", "github-benchmark"):
        report = tiny.cli("report", saved, "-f", form)
        assert (report.returncode, "strict" in report.stdout) == (0, True), report.stderr


def test_a_baseline_may_be_another_entrys_model(file):
    entry = '[[models]]\nmodel = "layer.onnx"\ndim = "seq=4"\n'
    gated = f'{entry}label = "new"\nbaseline = "layer.onnx"'
    file.write_text(SUITE.partition("[[models]]")[0] + entry + gated)
    parts = parts_of(shapebench.suite(file))
    assert [[row.model for row in part.rows] for part in parts] == [["layer"], ["new", "new-old"]]


def test_resume_goes_on_after_a_kill_and_repeats_what_has_changed(file, layer):
    out, quiet = file.with_name("out.json"), {"stderr": subprocess.DEVNULL}
    process = subprocess.Popen(tiny.command("suite", file, "--json", out), **quiet)
    while not out.exists() and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    first = json.loads(out.read_text())
    assert not first["complete"]

    def resumed():
        steps = []
        result = shapebench.suite(file, out=out, resume=True, progress=steps.append)
        return result, {step.partition(":")[0] for step in steps}

    result, ran = resumed()
    assert (ran, result.complete) == ({"gone", "strict"}, True)
    assert result.rows[0].samples == first["rows"][0]["samples"]
    tiny.save(layer, opset=17)
    assert resumed()[1] == {"layer", "gone", "strict"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("threads", "treads", r"(?s)line 6: unknown key 'treads'.*Did you mean 'threads'"),
        ("label =", "lable =", r"(?s)line 19: unknown key 'lable'.*'label'"),
        ("[defaults]", "[default]", r"(?s)line 2: unknown key 'default'.*'defaults'"),
        ("[defaults]", "", r"(?s)line 3: unknown key 'backend'.*under \[defaults\]"),
        ("[defaults]", "version = 2\n[defaults]", "upgrade shapebench"),
        ("launches = 1", 'launches = "1"', "line 5: launches cannot be '1'"),
        ('label = "strict"', "", "line 17: two entries are called 'layer'"),
        ('model = "gone.onnx"', "", "line 14: this entry names no model"),
        ('"gone.onnx"', '"C:\\models\\m.onnx"', r"(?s)line 15.*backslashes"),
    ],
)
def test_a_fault_in_the_file_is_refused_with_its_place(file, old, new, message):
    file.write_text(SUITE.replace(old, new))
    with pytest.raises(Error, match=message):
        read_suite(file)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(file, encoding):
    clean = read_suite(file)
    file.write_bytes(SUITE.replace("\n", "\r\n").encode(encoding))
    assert read_suite(file) == clean


def test_the_example_suite_is_valid(request):
    assert len(read_suite(request.config.rootpath / "docs" / "examples" / "hub.toml")) == 3
