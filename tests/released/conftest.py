import os
from pathlib import Path

import pytest

RELEASE = Path(__file__).with_name("0.1.0")


@pytest.fixture(scope="session")
def release():
    return RELEASE


@pytest.fixture(scope="module", autouse=True)
def frozen_plugin():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(RELEASE / "plugin")
        patch.setenv("PYTHONPATH", str(RELEASE / "plugin"), prepend=os.pathsep)
        yield
