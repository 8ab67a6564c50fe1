import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
CORE = ROOT / "core" / "shapebench"
PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")


def test_the_page_lists_every_package_in_the_order_of_the_layers():
    cells = re.findall(r"^\| &emsp;(.*?) \|", PAGE, re.MULTILINE)
    listed = [name for cell in cells for name in re.findall(r"`(\w+)/`", cell)]
    assert set(listed) == {path.parent.name for path in CORE.glob("*/__init__.py")}
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    layers = " | ".join(settings["tool"]["importlinter"]["contracts"][0]["layers"]).split(" | ")
    assert listed == sorted(listed, key=layers.index)


def test_what_the_page_points_to_is_there():
    for name, file in re.findall(r"`(\w+)` in `(\S+\.py)`", PAGE):
        assert f"def {name}(" in (CORE / file).read_text(encoding="utf-8")
    for folder in re.findall(r"`(\S+)/[A-Z]+\.py`", PAGE):
        assert (CORE / folder).is_dir()
