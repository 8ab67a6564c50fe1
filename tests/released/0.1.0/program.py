"""A user's program for shapebench 0.1.0. Run it in an empty folder, with plugin/ on the path."""

import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx

import shapebench

HEADER = '<ir_version: 10, opset_import: ["" : 18]>'
W = np.array([[1, -2], [3, 4]], np.float32)
X = np.array([[[1, 0], [0, 1], [-1, 1]]], np.float32)
Y = np.maximum(X @ W, 0)
LAYER = """g (float[batch, seq, 2] x) => (float[batch, seq, 2] y) <float[2, 2] w = {1, -2, 3, 4}> {
    [product] h = MatMul(x, w)
    [activation] y = Relu(h)
}"""
SIZES = {"batch": 1, "seq": 3}
QUICK = {"quick": True, "launches": 2, "threads": 1, "warm_up": 0}


def save(name, text):
    onnx.save(onnx.parser.parse_model(HEADER + text), name)
    return name


@contextmanager
def raises(name, base=shapebench.Error):
    """This release exports no subclass of Error, so a program knows them by name."""
    caught = []
    try:
        yield caught
    except base as error:
        assert name in [kind.__name__ for kind in type(error).__mro__], repr(error)
        caught.append(error)
    assert caught, f"no {name} was raised"


def inspect(model):
    found = shapebench.inspect(model, dim=SIZES, max_arena="1KB")
    assert (found.model, found.opset, found.weight_bytes, found.schema_version) == (model, 18, 16, 1)
    assert [(s.name, s.dtype, s.shape) for s in found.inputs] == [("x", "float32", ("batch", "seq", 2))]
    assert dict(found.symbols) == {"batch": ("x",), "seq": ("x",)}
    assert dict(found.operators) == {"MatMul": 1, "Relu": 1}
    assert (found.fits, found.max_arena_bytes) == (True, 1024)
    assert (found.fixed.status, found.fixed.outputs[0].shape) == ("static", (1, 3, 2))
    assert found.fixed.flops.total >= 2 * 3 * 2 * 2
    plan = found.fixed.memory
    assert max(each.offset + each.size for each in plan.tensors) <= plan.arena_bytes
    assert shapebench.inspect(Path(model)).fixed is None

    with raises("Error") as caught:
        shapebench.inspect("absent.onnx")
    assert caught[0].exit_code == 2 and "absent.onnx" in caught[0].cause
    assert "\n" not in caught[0].in_one_line()
    assert shapebench.Error("a cause", "A remedy.").in_one_line() == "a cause. A remedy."


def fix(model):
    steps = []
    fixed = shapebench.fix(model, "fixed.onnx", shape="x:1x3x2", progress=steps.append)
    assert (fixed.status, fixed.path, fixed.opset) == ("static", Path("fixed.onnx"), 18)
    assert (fixed.nodes_before, fixed.nodes_after, fixed.blockers) == (2, 2, ())
    assert fixed.inputs[0].shape == fixed.outputs[0].shape == (1, 3, 2)
    assert fixed.verification.error == 0 and fixed.verification.input_sets >= 1
    assert steps and all(isinstance(each, str) for each in (*steps, *fixed.notices, *fixed.warnings))
    onnx.checker.check_model("fixed.onnx")

    kept = shapebench.fix(model, out=Path("kept.onnx"), dim=["batch=1"], keep="seq", verify=False)
    assert (kept.status, kept.inputs[0].shape, kept.verification) == ("symbolic", (1, "seq", 2), None)

    search = save("search.onnx", "g (float[4] x) => (int64[1, n] y) { y = NonZero(x) }")
    with raises("NotStatic"):
        shapebench.fix(search, "never.onnx", strict=True, verify=False)
    assert not Path("never.onnx").exists()


def run(model):
    backends = ["onnxruntime", "frozen", "frozen:leak=0.5"]
    backends += ["frozen:available=false", "frozen:decline=Relu+Neg"]
    result = shapebench.run(model, backend=backends, dim=SIZES, label="m", profile=True, **QUICK)
    assert isinstance(result, shapebench.Result) and result.complete
    rows = {row.backend_text: row for row in result.rows if row.build == "static"}
    assert {text: row.status for text, row in rows.items()} == {
        "onnxruntime": "ok",
        "frozen": "ok",
        "frozen:leak=0.5": "mismatch",
        "frozen:available=false": "unavailable",
        "frozen:decline=Relu+Neg": "unsupported",
    }
    ours, wrong = rows["frozen"], rows["frozen:leak=0.5"]
    (original,) = (row for row in result.rows if row.build == "original")
    assert (ours.name, ours.version, ours.precision, ours.model) == ("frozen static", "1.0", "fp32", "m")
    assert ours.time_ms == ours.latency_ms.median > 0 and ours.error <= ours.tolerance
    assert (ours.device_ms, ours.memory_mb.device, ours.facts["steps"]) == (0.25, 3.0, "2")
    assert "Built for NumPy." in ours.remarks and len(ours.launches) == result.settings.launches == 2
    assert [kernel.op for kernel in ours.profile.kernels] == ["MatMul", "Relu"]
    assert rows["frozen:available=false"].remedy == "Switch it on."
    assert "Relu" in rows["frozen:decline=Relu+Neg"].problem
    assert any(failure.startswith(f"{wrong.id}: ") for failure in result.failures)
    assert all(isinstance(text, str) for text in result.failures + result.warnings + result.notes)
    (versus,) = (c for c in result.comparisons if (c.row, c.purpose) == (ours.id, "baseline"))
    assert versus.baseline == original.id and versus.ratio > 0
    assert versus.verdict in ("faster", "slower", "same", "inconclusive")
    assert result.recommendations[0].use and wrong.id not in result.recommendations[0].use
    assert result.workloads[0].shapes == {"x": [1, 3, 2]} and result.hosts[0].id == ours.host

    Path("result.json").write_text(result.to_json(), encoding="utf-8")
    assert shapebench.Result.read("result.json") == result
    assert shapebench.Result.model_validate(result.model_dump()) == result
    return result


def compare(result):
    new = result.model_copy(deep=True)
    (gone,) = (row for row in new.rows if row.name == "frozen static")
    new.rows.remove(gone)
    changes = shapebench.compare("result.json", new, drift=30, threshold="10%", fail_on=["status"])
    assert (changes.old, changes.drift) == ("result.json", 0.3)
    assert (gone.id, "status", "ok", None) in [
        (c.subject, c.aspect, c.old, c.new) for c in changes.changes if c.fails
    ]
    assert any(failure.startswith(f"{gone.id}: ") for failure in changes.failures)
    assert json.loads(changes.to_json())["failures"] == changes.failures


def build_and_load(model):
    built = shapebench.build(model, backend="frozen", out="artifact", dim="batch=1,seq=3", threads=1)
    assert (built.path, built.status) == (Path("artifact"), "ok") and built.error < 1e-5
    assert "Built for NumPy." in built.notes
    with shapebench.load(built.path) as loaded:
        assert (loaded.inputs[0].shape, loaded.outputs[0].name) == ((1, 3, 2), "y")
        assert loaded.run({"x": X})["y"].tolist() == Y.tolist()
        with raises("Error"):
            loaded.run({"x": X[:, :2]})
    with raises("Error"):
        loaded.run({"x": X})

    with raises("NotBuilt") as caught:
        shapebench.build(model, backend="frozen:leak=0.5", out="never", dim=SIZES)
    assert (caught[0].status, caught[0].exit_code) == ("mismatch", 1) and not Path("never").exists()


def diagnose(model):
    found = shapebench.diagnose(model, backend="frozen:leak=0.5", dim=SIZES, out="piece", threads=1)
    assert (found.kind, found.nodes, found.build) == ("operator", ["Relu 'activation'"], "static")
    assert Path(found.path, "model.onnx").exists() and json.loads(found.to_json())["text"] == found.text


def specialize(model):
    Path("traffic.csv").write_text("batch,seq,count\n1,3,9\n1,5,1\n")
    result = shapebench.specialize(
        model, out="bundle", backend="frozen", workload="traffic.csv", max_clones=0,
        requests=10, launches=2, threads=1,
    )
    assert [row.build for row in result.rows] == ["dynamic", "bundle"] and not result.failures
    assert (result.specialization.path, result.specialization.clones) == ("bundle", [])
    assert result.specialization.coverage[0].shape == "batch=1 seq=3"
    loaded = shapebench.load("bundle")
    assert loaded.run({"x": X[:, :2]})["y"].tolist() == Y[:, :2].tolist()
    loaded.write_workload("seen.csv")
    loaded.close()
    assert Path("seen.csv").read_text().split() == ["x,count", "1x2x2,1"]


def suite(model):
    defaults = 'backend = "frozen"\nquick = true\nlaunches = 1\noriginal = false\nwarm-up = 0\n'
    entry = '[[models]]\nmodel = "{}"\nlabel = "{}"\ndim = {{ batch = 1, seq = 3 }}\n'
    entries = entry.format(model, "first") + entry.format(model, "second")
    Path("suite.toml").write_text(f"[defaults]\n{defaults}{entries}")

    def press_ctrl_c_after_one_model(step):
        if Path("suite.json").exists():
            raise KeyboardInterrupt

    with raises("Interrupted", KeyboardInterrupt) as caught:
        shapebench.suite("suite.toml", out="suite.json", progress=press_ctrl_c_after_one_model)
    part = caught[0].result
    assert not part.complete and [job.models for job in part.jobs] == [["first"]]
    whole = shapebench.suite("suite.toml", out="suite.json", resume=True)
    assert whole.complete and [row.model for row in whole.rows] == ["first", "second"]
    assert whole.rows[0] == part.rows[0]


if __name__ == "__main__":
    layer = save("layer.onnx", LAYER)
    inspect(layer)
    fix(layer)
    compare(run(layer))
    build_and_load(layer)
    diagnose(layer)
    specialize(layer)
    suite(layer)
    print("All is as it was released.")
