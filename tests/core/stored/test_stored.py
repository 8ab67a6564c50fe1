"""Files as a release wrote them, in a folder for each format version. Never edit or remake them."""

import dataclasses
import json
from pathlib import Path

import pytest

import shapebench
from shapebench.deploy.bundle import Bundle
from shapebench.deploy.generation.layout import Layout
from shapebench.deploy.manifest import Manifest
from shapebench.results.formats.html.page import html_of_files
from shapebench.suites.file import read_suite

FIRST = Path(__file__).with_name("1")


def holds(whole, part):
    """Later versions may add fields, and must lose none."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("name", ["suite.result.json", "specialize.json", "generate.json"])
def test_a_result_opens_whole(name):
    result = shapebench.Result.read(FIRST / name)
    assert holds(json.loads(result.to_json()), json.loads((FIRST / name).read_text()))
    assert not shapebench.compare(FIRST / name, result).failures
    assert result.rows[0].model in html_of_files([FIRST / name])


@pytest.mark.parametrize(
    ("kind", "name"), [(Manifest, "manifest"), (Bundle, "bundle"), (Layout, "generator")]
)
def test_a_manifest_opens_whole(kind, name):
    stored = json.loads((FIRST / f"{name}.json").read_text())
    assert stored.pop(f"{name}_version") == 1
    assert holds(dataclasses.asdict(kind.read(FIRST)), stored)


def test_a_suite_file_opens_whole():
    encoder, _ = read_suite(FIRST / "suite.toml")
    assert encoder.keywords == {
        "backend": ["onnxruntime"],
        "quick": True,
        "launches": 2,
        "threads": 1,
        "model": "sample:if-select",
        "label": "if-select",
        "dim": {"batch": 2},
        "precision": ["fp16"],
        "profile": True,
        "max_latency": "1s",
    }
