from types import SimpleNamespace

import pytest

from documents import row
from shapebench.analysis.noise import noise_warnings


def kinds(threads=2, other_load=0.0, drift=0.0, stable=(True, True, False)):
    timed = row("a static", 10, drift=drift)
    launches = [SimpleNamespace(warm_up=SimpleNamespace(stable=each)) for each in stable]
    rows = {timed.id: SimpleNamespace(launches=launches)}
    group = SimpleNamespace(other_load=[other_load], rows=rows)
    return [each.kind() for each in noise_warnings([group], [timed], threads, cores=2)]


@pytest.mark.parametrize(
    ("trouble", "warnings"),
    [
        ({}, []),
        ({"other_load": 0.1, "drift": 0.02}, []),
        ({"threads": 3}, ["shared_cores"]),
        ({"other_load": 0.5}, ["other_load"]),
        ({"drift": 0.5}, ["machine_drift"]),
        ({"stable": (True, False, False)}, ["still_warming_up"]),
    ],
)
def test_each_kind_of_noise_has_its_own_warning(trouble, warnings):
    assert kinds(**trouble) == warnings
