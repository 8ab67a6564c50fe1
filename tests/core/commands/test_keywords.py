"""Flags, keywords and the keys of a suite are three spellings of one configuration."""

import inspect
import typing

import pytest
import typer

import shapebench
from shapebench.suites.schema import KEYS
from shapebench_cli.main import app

VIEWS = {"json", "html", "verbose", "markdown", "all_tensors"}


def keywords(function):
    named = set(inspect.signature(function).parameters)
    (options,) = typing.get_args(typing.get_type_hints(function)["options"])
    return named - {"options"} | set(options.__annotations__)


@pytest.mark.parametrize(
    "name", ["run", "capacity", "build", "specialize", "diagnose", "fix", "compare"]
)
def test_each_flag_is_a_keyword(name):
    flags = {each.name for each in typer.main.get_command(app).commands[name].params}
    assert flags - VIEWS <= keywords(getattr(shapebench, name))


def test_each_key_of_a_suite_is_a_keyword():
    assert set(KEYS) <= keywords(shapebench.run)


@pytest.mark.parametrize(
    ("name", "arguments", "keywords", "meant"),
    [
        ("run", ["m"], {"lanches": 2}, "launches"),
        ("run", ["m"], {"max_latncy": "1ms"}, "max_latency"),
        ("compare", ["a", "b"], {"max_latncy": "1ms"}, "max_latency"),
        ("fix", ["m", "o"], {"dims": "n=1"}, "dim"),
        ("inspect", ["m"], {"shapes": "x:1"}, "shape"),
        ("build", ["m"], {"backend": "b", "out": "o", "thread": 1}, "threads"),
        ("specialize", ["m"], {"out": "o", "workloads": "w"}, "workload"),
        ("diagnose", ["m"], {"backend": "b", "sead": 1}, "seed"),
    ],
)
def test_an_unknown_keyword_is_refused_with_the_nearest_name(name, arguments, keywords, meant):
    with pytest.raises(shapebench.Error, match=f"Did you mean '{meant}'") as raised:
        getattr(shapebench, name)(*arguments, **keywords)
    assert isinstance(raised.value, TypeError)
