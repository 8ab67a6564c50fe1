"""Record the README's command on a terminal, as docs/run.svg, and copy its answer into the README.

    uv run --with termtosvg-ng python benchmarks/recording.py    # Or pip install termtosvg-ng.

Use a quiet machine. The run starts with no builds in its cache. Only its pauses are shortened.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pyte

ROOT = Path(__file__).parents[1]
README, PICTURE = ROOT / "README.md", ROOT / "docs" / "run.svg"
COLUMNS, LINES = 80, 23
MOST_BYTES = 100_000
FRAMES = ("--min-frame-duration", 250, "--max-frame-duration", 900, "--loop-delay", 12_000)


def termtosvg(*arguments: object, **environment: str) -> None:
    command = [sys.executable, "-m", "termtosvg", *map(str, arguments)]
    keyboard, terminal = os.openpty()  # It ends the recording when its input ends.
    try:
        subprocess.run(command, stdin=terminal, env=os.environ | environment, check=True)
    finally:
        os.close(keyboard)
        os.close(terminal)


def record(command: str, folder: Path) -> Path:
    cast, passed = folder / "run.cast", folder / "passed"
    prompt = "$ " + command.replace(" --", " \\\n    --", 1)
    ours = [sys.executable, "-m", "shapebench_cli", *shlex.split(command)[1:]]
    script = f"echo {shlex.quote(prompt)}; {shlex.join(ours)} && touch {shlex.quote(str(passed))}"
    terminal = {"TERM": "xterm-256color", "COLUMNS": str(COLUMNS), "LINES": str(LINES)}
    flags = ("--screen-geometry", f"{COLUMNS}x{LINES}", "-c", shlex.join(["sh", "-c", script]))
    termtosvg("record", cast, *flags, **terminal, SHAPEBENCH_CACHE=str(folder / "cache"))
    if not passed.exists():
        sys.exit("The command failed.")
    return cast


def answer(cast: Path) -> str:
    """What stays on the screen, below the two lines of the prompt."""
    stream = pyte.Stream(screen := pyte.Screen(COLUMNS, 10 * LINES))
    for event in cast.read_text("utf-8").splitlines()[1:]:
        stream.feed(json.loads(event)[2])
    return "\n".join(line.rstrip() for line in screen.display[2:]).strip()


def main() -> None:
    text = README.read_text("utf-8")
    command = re.findall(r"^shapebench run .*", text, re.MULTILINE)[0]
    with tempfile.TemporaryDirectory() as folder:
        cast = record(command, Path(folder))
        termtosvg("render", cast, PICTURE, "--template", "window_frame", *FRAMES)
        shown = answer(cast)
    text = re.sub(r"(?s)(?<=```text\n).*?(?=\n```)", lambda _: shown, text, count=1)
    README.write_text(text, "utf-8")
    size = PICTURE.stat().st_size
    print(f"{len(shown.splitlines())} lines; {PICTURE.name} has {size:,} bytes.")
    sys.exit(size > MOST_BYTES)


if __name__ == "__main__":
    main()
