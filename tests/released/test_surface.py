"""Nothing that was released is lost, and nothing becomes public by accident."""

import hashlib
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent

# A test that fails against these files has found a break. Mend the product, and not the files.
CHECKSUMS = {
    "plugin": "70e065005a58dc62258ea959547dd44aefff186a3bfd25aed2480665b04e3d37",
    "program.py": "fe35e75a33e5d6bcdf8a7afc72ab693dda834d5205e9969d60393361da163b71",
    "stored": "8fd276a690c7e608879c36e3c7a67ad756cfa6d7afe493a2412d8a7ab8632b2e",
    "surface.txt": "c7d5df4f29fd8ce2b10ec491243db81fd8c35067d5298fe7eb11d950fd296ff2",
}
# Left alone, it refused rows that run well. Typing the old value still means what it did.
NEW_DEFAULTS = {
    "backend onnxruntime:cpu_fallback = false": "backend onnxruntime:cpu_fallback = none"
}


def lines(path):
    return set(path.read_text().splitlines())


@pytest.fixture(scope="module")
def surface():
    done = subprocess.run([sys.executable, HERE / "surface.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines())


def test_nothing_released_is_gone(surface, release):
    # What had no default may gain one.
    kept = surface | {line.partition(" = ")[0] for line in surface}
    gone = sorted(NEW_DEFAULTS.get(line, line) for line in lines(release / "surface.txt"))
    gone = [line for line in gone if line not in kept]
    assert not gone, "\n".join(["These were released, and must stay:", *gone])


def test_each_addition_is_on_purpose(surface, release):
    added, listed = surface - lines(release / "surface.txt"), lines(HERE / "added.txt")
    changes = [*(f"+ {n}" for n in sorted(added - listed)), *(f"- {n}" for n in listed - added)]
    assert not changes, "\n".join(["If these are meant, run `make surface`:", *changes])


@pytest.mark.parametrize("name", CHECKSUMS)
def test_the_releases_files_are_unedited(release, name):
    digest = hashlib.sha256()
    for path in sorted([release / name, *(release / name).rglob("*")]):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.relative_to(release).as_posix().encode() + path.read_bytes())
    assert digest.hexdigest() == CHECKSUMS[name]
