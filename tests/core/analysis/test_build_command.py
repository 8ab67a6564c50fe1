"""The command that ends an answer makes the artifact that won."""

import shlex
import subprocess

import numpy as np
import pytest

import shapebench
import tiny

UNNAMED = "g (float[?, 4] x) => (float[?, 4] y) { y = Relu(x) }"


def paste(command, folder):
    script = f'shapebench() {{ {shlex.join(tiny.command())} "$@"; }}\n{command}'
    done = subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return shapebench.load(folder / shlex.split(command)[-1])


def feeds(batch, seq):
    return {"x": np.ones((batch, seq, 8), np.float32), "mask": np.ones((batch, seq), np.int64)}


def test_a_static_winner_keeps_its_shape_and_options(tmp_path):
    model = tiny.save(tmp_path / "it's $HOME; `m`.onnx")
    found = tiny.run(model, "onnxruntime:arena=false", dim="seq=4,6", value="mask=1", dynamic=False)
    first, second = (each.command for each in found.recommendations)
    assert shlex.split(first)[-1] != shlex.split(second)[-1]
    assert "--value mask=1 -b onnxruntime:arena=false --threads 1" in second
    with paste(second, tmp_path) as kept:
        assert kept.run(feeds(1, 6))["y"].shape == (1, 6, 8)


def test_the_winner_of_a_mix_takes_all_of_it(layer, tmp_path):
    (log := tmp_path / "log.csv").write_text("batch,seq\n1,3\n2,2000\n1,5\n")
    with paste(tiny.run(layer, workload=log).recommendations[0].command, tmp_path) as kept:
        assert [kept.run(feeds(*at))["y"].shape[1] for at in ((1, 3), (2, 2000))] == [3, 2000]


@pytest.mark.parametrize("sizes", [(3,), (3, 5)])
def test_samples_of_a_model_whose_dimension_has_no_name(tmp_path, sizes):
    (samples := tmp_path / "samples").mkdir()
    for size in sizes:
        np.savez(samples / f"{size}.npz", x=np.ones((size, 4), np.float32))
    found = tiny.run(tiny.save(tmp_path / "m.onnx", UNNAMED), inputs=samples)
    with paste(found.recommendations[0].command, tmp_path) as kept:
        for size in sizes:
            assert kept.run({"x": np.ones((size, 4), np.float32)})["y"].shape == (size, 4)


def test_the_users_own_model_needs_no_command(layer):
    found = tiny.run(layer, dim="seq=4", original=True, launches=2)
    (advice,) = found.recommendations
    assert (advice.command is None) == ("/original/" in advice.use[0])


def test_the_range_of_an_inputs_values_is_kept(tmp_path):
    text = "g (float[2, 8] x, int64[1] k) => (float[2, ?] y, int64[2, ?] i) { y, i = TopK(x, k) }"
    found = tiny.run(tiny.save(tmp_path / "m.onnx", text), value="k=3", range="k=1..8")
    assert " --range k=1..8 " in found.recommendations[0].command
