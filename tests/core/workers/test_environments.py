import shutil
import sysconfig
import venv
from pathlib import Path

import numpy
import onnxruntime

from shapebench.workers.pool import NO_TELEMETRY
from tiny import run


def environment(folder, *packages):
    """A virtual environment that has only these packages, as links to ours."""
    venv.create(folder)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for package in packages:
        home = Path(package.__file__).parent
        for source in home.parent.glob(f"{home.name}*"):
            (site / source.name).symlink_to(source)
    return site


def test_another_environment_uses_its_own_runtime_and_never_ours(layer, tmp_path):
    environment(tmp_path / "bare", numpy)
    site = environment(tmp_path / "other", numpy)
    home = Path(onnxruntime.__file__).parent
    shutil.copytree(home, site / "onnxruntime", copy_function=lambda a, b: Path(b).symlink_to(a))
    (entry := site / "onnxruntime" / "__init__.py").unlink()
    entry.write_text((home / "__init__.py").read_text() + "\n__version__ = '0.other'\n")

    others = [f"onnxruntime:python={tmp_path / name}/bin/python" for name in ("other", "bare")]
    ours, other, bare = run(layer, "onnxruntime", *others, dim="seq=4").rows
    assert (ours.version, other.version, other.status) == (onnxruntime.__version__, "0.other", "ok")
    assert (bare.status, "onnxruntime" in bare.problem) == ("unavailable", True)


def test_telemetry_is_off_before_a_worker_imports_anything(layer, tmp_path, monkeypatch):
    for name in NO_TELEMETRY:
        monkeypatch.delenv(name, raising=False)
    names = ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "HF_HUB_DISABLE_TELEMETRY")
    (tmp_path / "sitecustomize.py").write_text(
        f"import os\nprint(*map(os.getenv, {names}), file=open({str(tmp_path / 'seen')!r}, 'a'))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    run(layer, dim="seq=4")
    assert set((tmp_path / "seen").read_text().splitlines()) == {"1 1 1"}
