"""Two ways to use a kept artifact from a fresh interpreter: with shapebench, and without."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from shapebench.arrays import Array

WAYS = ("plain arrays", "the same arrays, refilled", "read-only arrays", "unaligned arrays")

DEPLOYED = """
import sys
import shapebench

model = shapebench.load(sys.argv[1])
run = lambda feeds: model.run(feeds)["y"]
"""

STANDALONE = """
import runpy, sys
from pathlib import Path

folder, adapter = Path(sys.argv.pop(1)), sys.argv.pop(1)

class Absent:
    def find_spec(name, path=None, target=None):
        if name.startswith("shapebench") or name == adapter:
            raise ModuleNotFoundError(f"the example may not import {name}")

sys.meta_path.insert(0, Absent)
loaded = runpy.run_path(str(folder / "example.py"), run_name="__main__")["load"](folder / "files")
run = lambda feeds: loaded(feeds)[0]
"""

_CALLS = """
import numpy as np

plain, other, read_only, unaligned = (dict(np.load(f"{number}.npz")) for number in range(4))
outputs = [np.array(run(plain))]
for name, array in plain.items():
    array[...] = other[name]
    read_only[name].flags.writeable = False
    shifted = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    shifted[...] = unaligned[name]
    unaligned[name] = shifted
outputs += [np.array(run(feeds)) for feeds in (plain, read_only, unaligned)]
np.savez("outputs.npz", *outputs)
"""


def run(
    program: str, folder: Path, inputs: Sequence[Mapping[str, Array]], *arguments: object
) -> list[Array]:
    """The output for each input set, fed in each of the `WAYS` in turn."""
    for number, feeds in enumerate(inputs):
        np.savez(folder / f"{number}.npz", **feeds)  # type: ignore[arg-type]
    command = [sys.executable, "-P", "-c", program + _CALLS, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, f"it exited with status {done.returncode}\n{done.stderr}"
    with np.load(folder / "outputs.npz") as outputs:
        return list(outputs.values())
