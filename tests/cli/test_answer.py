"""What `run` leaves on the screen."""

import re
import shlex
import subprocess

import pytest

from documents import result, row, unmeasured
from shapebench.findings.finding import records
from shapebench.findings.gate import WithinLimits
from shapebench.findings.rows import CheckRemark
from shapebench.findings.timing import MachineDrift, OtherLoad, Sensitivity
from shapebench.results.document import Change, Mix, finding_fields
from shapebench_cli.views.console import show_command
from shapebench_cli.views.result import show

COMMAND = (
    "shapebench build hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx "
    "--dim batch_size=1,sequence_length=128 -b tvm --threads 1 -o tvm-static"
)
TIMES = {
    "tvm static": 14.6,
    "tvm dynamic": 14.9,
    "openvino static": 16.8,
    "openvino dynamic": 17.9,
    "onnxruntime original": 19.4,
    "onnxruntime static": 21.5,
    "onnxruntime dynamic": 21.6,
}


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def seven_rows(*findings, noise=0.005, **fields):
    rows = [row(name, ms, noise, build_s=3.4, device="CPU", **fields) for name, ms in TIMES.items()]
    made = result(*rows, unmeasured("tensorrt static", "unavailable"))
    made.recommendations[0].command = COMMAND
    return made.model_copy(update=finding_fields(records(findings)))


def shown(capsys, made, verbose=False):
    show(made, verbose)
    return capsys.readouterr().out


@pytest.mark.parametrize("noise", [0.001, 0.03, 0.06])
def test_seven_rows_take_20_lines_of_80_columns_and_end_with_the_command(capsys, noise):
    findings = OtherLoad(0.6, 2), MachineDrift(0.2), Sensitivity(0.02, 0.1)
    made = seven_rows(*findings, noise=noise, stopped="time", remarks=["it has 3 kernels."])
    lines = (said := shown(capsys, made)).splitlines()
    assert len(lines) <= 20, said
    assert max(map(len, lines)) <= 80
    assert sum(" fp32 " in line for line in lines) == 7
    assert " ".join(said.replace("\\\n", "").split()).endswith(COMMAND)


def test_only_what_could_change_the_answer_is_shown_without_asking(capsys):
    doubt = CheckRemark(("tvm static",), "y is ill-conditioned.")
    remarks = ["it has 3 kernels.", doubt.remark]
    made = seven_rows(OtherLoad(1, 2), MachineDrift(0.2), doubt, remarks=remarks)
    short, long = (" ".join(shown(capsys, made, verbose).split()) for verbose in (False, True))
    advice = made.recommendations[0].text
    for words in ("Other programs", "ill-conditioned", "tvm: it has 3", "tensorrt", advice):
        assert (short.count(words), words in long) == (1, True)
    for words in ("drifted", "openvino: it has 3", "no device", "Cost of genericity"):
        assert (
            words in short,
            words in long,
        ) == (False, True)
        assert words.removeprefix("openvino: ") in made.to_json()


def test_a_finding_is_chosen_by_its_kind_and_not_by_its_words(capsys):
    made = seven_rows(CheckRemark(("a",), str(MachineDrift(0.2))))
    assert "drifted" in shown(capsys, made)


def test_the_heading_has_the_threads_of_its_own_workload(capsys):
    made = result(row("a static", 10, workload="seq=8 threads=4 concurrency=2"))
    made.workloads[0].threads, made.workloads[0].concurrency = 4, 2
    assert shown(capsys, made).startswith("m   seq=8   4 threads   2 requests at once\n")


def test_a_gate_lists_the_figures_that_fail_and_the_others_when_asked(capsys):
    made = result(row("a static", 10))
    made.changes = [
        Change(subject="m", aspect=each, old=1, new=2, text=f"of {each}", fails=each == "size")
        for each in ("outputs", "memory", "size")
    ]
    short, long = (re.findall(r" of (\w+)\n", shown(capsys, made, v)) for v in (False, True))
    assert (short, long) == (["outputs", "size"], ["outputs", "memory", "size"])


def test_a_sampled_replay_says_so(capsys):
    made = result(row("a dynamic", 10))
    mix = Mix(requests=400, sample=40, shapes=9, first_sights=0, smallest="", largest="")
    made.workloads[0].mix = mix
    assert "400 requests of 9 shapes, about 40 in each launch." in shown(capsys, made)


@pytest.mark.parametrize("word", ["a -b c", "it's -x", '$(false) `x` "y" \\', "two  gaps", "[b]*"])
def test_a_shell_joins_a_long_command_again(capsys, word):
    words = ["build", word, *(each for _ in range(9) for each in ("--value", word))]
    show_command(shlex.join(["shapebench", *words]))
    printed = capsys.readouterr().out
    script = 'shapebench() { printf "%s\\n" "$@"; }\n' + printed
    assert subprocess.check_output(["sh", "-c", script], text=True).splitlines() == words
    assert max(map(len, printed.splitlines())) <= 80


def test_drift_is_shown_where_the_answer_rests_on_milliseconds(capsys):
    show(seven_rows(MachineDrift(0.5), WithinLimits()))
    assert "drifted by 50%" in capsys.readouterr().out


def test_a_remark_is_shown_where_its_row_wins_though_it_lost_before(capsys):
    rows = [
        row(name, ms, workload=workload, device="CPU", remarks=["it falls back."] * (name < "b"))
        for workload, ours in (("seq=1", 20), ("seq=9", 5))
        for name, ms in (("a static", ours), ("b static", 10))
    ]
    assert "a: it falls back." in shown(capsys, result(*rows)).partition("seq=9")[2]
