"""The user's own requests, from `--inputs`."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from shapebench.arrays import Arrays
from shapebench.backend import TensorSpec
from shapebench.containers import KEYS, PRESENT
from shapebench.errors import Error, suggest
from shapebench.inputs.data import UNNAMED, convert, read_sets, sample_files
from shapebench.inputs.external_formats import BY_PLACE, is_test_folder

MOST_BYTES = 2**29
"""Every worker holds all the requests, so a replay's different ones stay within this."""


@dataclass(frozen=True)
class Sample:
    inputs: Arrays = field(default_factory=dict)
    expected: Arrays = field(default_factory=dict)
    """Outputs that came with the inputs. They win over any reference run."""


@dataclass(frozen=True)
class Samples:
    read: list[Sample]
    total: int
    """How many there are. Of a large folder, only some are read."""
    folder: Path | None = None


def read_samples(
    paths: Sequence[Path],
    inputs: Sequence[TensorSpec],
    outputs: Sequence[TensorSpec],
    most: int,
    seed: int,
    in_order: bool = False,
) -> Samples:
    """Files join into one request. Each file of a folder is a request of its own."""

    def sample(arrays: Arrays, path: Path) -> Sample:
        return _sort_out(arrays, str(path), inputs, outputs)

    if not any(path.is_dir() and not is_test_folder(path) for path in paths):
        files = [[sample(arrays, path) for arrays in read_sets(path)] for path in paths]
        if len({len(sets) for sets in files}) > 1:
            remedy = "Give inputs and outputs that were saved by the same run."
            raise Error("the files of --inputs hold different numbers of input sets", remedy)
        joined = [_join(parts) for parts in zip(*files, strict=True)]
        return Samples(joined, len(joined))
    if len(paths) > 1:
        raise Error("--inputs takes one folder, or files", "Put all the samples in one folder.")
    names = sample_files(paths[0])
    read: list[Sample] = []
    size = 0
    drawn = [names[index] for index in np.random.default_rng(seed).permutation(len(names))]
    for name in (sorted(names, key=_by_number) if in_order else drawn)[:most]:
        read.append(sample(read_sets(name)[0], name))
        size += sum(array.nbytes for array in read[-1].inputs.values())
        if size > MOST_BYTES:
            break
    return Samples(read, len(names), paths[0])


def _by_number(path: Path) -> str:
    """So that `10.npz` follows `9.npz`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path.name)


def _join(parts: Sequence[Sample]) -> Sample:
    names = [name for part in parts for name in [*part.inputs, *part.expected]]
    if twice := [name for name in names if names.count(name) > 1]:
        remedy = "To replay several requests, put them in a folder and name that."
        raise Error(f"several files of --inputs hold '{twice[0]}'", remedy)
    return Sample(
        {name: array for part in parts for name, array in part.inputs.items()},
        {name: array for part in parts for name, array in part.expected.items()},
    )


def _sort_out(
    arrays: Arrays, where: str, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]
) -> Sample:
    takes, gives = {s.name: s for s in inputs}, {s.name: s for s in outputs}
    sample = Sample()
    for name, array in arrays.items():
        if placed := BY_PLACE.fullmatch(name):
            among, place = [*(takes if placed[1] == "input" else gives)], int(placed[2])
            by_place = among[place] if place < len(among) else f"{placed[1]}_{place}"
            name = placed[3] if placed[3] in among else by_place
        if name in (UNNAMED, "arr_0") and name not in takes and len(arrays) == 1:
            name = next(iter(takes)) if len(takes) == 1 else Path(where).stem
        if name.endswith(KEYS) and name in takes and takes[name].dtype != "str":
            with contextlib.suppress(ValueError, OverflowError):  # In JSON, all keys are text.
                array = array.astype(np.int64) if array.dtype.kind == "U" else array
        if name in takes:
            sample.inputs[name] = convert(array, takes[name], where)
        elif name in gives:
            sample.expected[name] = convert(array, gives[name], where)
        else:
            cause = f"{where}: the model has no input or output '{name}'"
            raise Error(cause, suggest(name, [*takes, *gives]))
    for name in list(sample.inputs):
        if name + PRESENT in takes:
            sample.inputs.setdefault(name + PRESENT, np.array(True))
    return sample
