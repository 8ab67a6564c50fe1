import os

import pytest

import far


@pytest.fixture(scope="session")
def running_sshd(tmp_path_factory):
    with far.sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def server(running_sshd, monkeypatch):
    monkeypatch.setenv("PATH", str(running_sshd.programs), prepend=os.pathsep)
    running_sshd.login.write_text("")
    return running_sshd


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    """Its path has what a shell would act on."""
    folder = tmp_path_factory.mktemp("far") / "it's $(a) `b`; c"
    return far.environment(folder, "numpy", "onnxruntime")


@pytest.fixture
def ort(python):
    return f"onnxruntime:python={python}"
