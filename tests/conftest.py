import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SHAPEBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def plugins(monkeypatch):
    """Installs the backends in support/plugins."""
    from tiny import PLUGINS

    monkeypatch.syspath_prepend(PLUGINS)
    monkeypatch.setenv("PYTHONPATH", str(PLUGINS), prepend=os.pathsep)


@pytest.fixture
def layer(tmp_path):
    """A masked linear layer, with the open dimensions `batch` and `seq`."""
    import tiny

    return tiny.save(tmp_path / "layer.onnx")
