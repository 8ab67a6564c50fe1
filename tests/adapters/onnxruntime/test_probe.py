import sys

import pytest

from shapebench_onnxruntime import OnnxRuntime, Options

REPAIR = "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu==1.23.0"


@pytest.fixture
def gpu_package(tmp_path, monkeypatch):
    """What is left of onnxruntime-gpu once onnxruntime has been installed over it."""
    (record := tmp_path / "onnxruntime_gpu-1.23.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.23.0\n")
    monkeypatch.syspath_prepend(tmp_path)


def probe(**options):
    return OnnxRuntime(Options(**options)).probe()


def test_one_package_needs_no_remark():
    assert probe().can_run and not probe().remarks


def test_a_missing_provider_is_sought_in_another_environment():
    assert "python=FOLDER" in probe(provider="cuda").remedy


def test_packages_that_overwrote_each_other_are_named_with_the_repair(gpu_package):
    assert probe().can_run and probe().remarks[0].endswith(REPAIR)
    assert probe(provider="cuda").remedy.endswith(REPAIR)


def test_a_gpu_package_that_does_not_import_is_not_to_be_overwritten(gpu_package, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert not probe().can_run
    assert "onnxruntime-gpu needs" in probe().remedy
