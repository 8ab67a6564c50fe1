"""The code in the docs, so that tests run what readers copy."""

import re
from pathlib import Path


def files_in(page):
    """Each block whose first line is a comment with a file's name, by that name."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    return dict(re.findall(r"^```\w+\n# (\w+\.\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
