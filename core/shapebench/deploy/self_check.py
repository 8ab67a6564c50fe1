"""Expected outputs, kept with an artifact and checked when it first loads on another CPU."""

import contextlib
import hashlib
import json
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from shapebench.arrays import Array, Arrays, load_sets, save_sets
from shapebench.backend import Session
from shapebench.containers import flatten, nest, plain_inputs, plain_outputs
from shapebench.deploy import cpu
from shapebench.deploy.deviation import deviation, is_discrete, is_float
from shapebench.deploy.manifest import MANIFEST, REBUILD, Manifest
from shapebench.errors import Error
from shapebench.files import files_in, plain_cache_location, sha256

VERSION = 1
EXPECTED = "expected"
_RECORD, _INPUTS, _OUTPUTS = "check.json", "inputs", "outputs"
_MOST_SETS, _MOST_BYTES = 3, 16 * 2**20
_TRIALS, _MARGIN = 8, 4


def comparable(outputs: Arrays, lossy: bool) -> Arrays:
    """Coarse arithmetic changes choices at any margin, so they are no evidence."""
    return {name: array for name, array in outputs.items() if not (lossy and is_discrete(array))}


def write_expected(
    artifact: Path,
    inputs: Sequence[Arrays],
    outputs: Sequence[Arrays],
    *,
    limit: float,
    lossy: bool,
    ran_here: bool = True,
) -> None:
    """Keep the first few sets in the artifact's folder, which has its manifest already.

    `outputs` leaves out those that are random. `limit` bounds the peak error or, for `lossy`
    arithmetic, the RMS error. Unless the artifact `ran_here`, this CPU checks it too.
    """
    manifest, size = Manifest.read(artifact), 0
    names = [spec.name for spec in plain_inputs(manifest.inputs)]
    given = {spec.name for spec in plain_outputs(manifest.outputs)}
    kept: list[tuple[Arrays, Arrays]] = []
    for feeds, results in zip(inputs[:_MOST_SETS], outputs, strict=False):
        own = {name: feeds[name] for name in names}
        wanted = {n: a for n, a in comparable(results, lossy).items() if n in given}
        size += sum(array.nbytes for array in (*own.values(), *wanted.values()))
        if wanted and (size <= _MOST_BYTES or not kept):
            kept.append((own, wanted))
    if not kept:
        return
    folder = artifact / EXPECTED
    save_sets(folder / _INPUTS, [feeds for feeds, _ in kept])
    save_sets(folder / _OUTPUTS, [results for _, results in kept])
    record = {
        "version": VERSION,
        "checked_on": cpu.identity() if ran_here else None,
        "limit": limit,
        "lossy": lossy,
        "checksum": _checksum(folder),
    }
    (folder / _RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def check_expected(artifact: Path, manifest: Manifest, session: Session) -> None:
    """Raise `Error` if the session's outputs are wrong on this CPU."""
    folder = artifact / EXPECTED
    if not folder.exists():
        return
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        if record["version"] > VERSION:
            raise Error(f"{artifact} was built by a newer shapebench", "Upgrade shapebench.")
        if record["checked_on"] == cpu.identity() or _has_passed(artifact, record):
            return
        if record["checksum"] != _checksum(folder):
            raise ValueError("its files have changed")
        check = _Check(manifest, session, float(record["limit"]), record["lossy"])
        sets = list(zip(load_sets(folder / _INPUTS), load_sets(folder / _OUTPUTS), strict=True))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Error(f"the artifact is damaged: {folder} cannot be read", REBUILD) from error

    # A runtime may tie a thread pool to its caller, which could then no longer fork.
    with ThreadPoolExecutor(1) as thread:
        has_evidence = thread.submit(check.run, sets).result()
    if not has_evidence:
        cause = "its outputs differ from the expected ones, but rounding alone moves them as far"
        warnings.warn(f"{artifact} could not be checked on this CPU: {cause}", stacklevel=1)
        return
    with contextlib.suppress(OSError, RuntimeError):  # With nowhere to write, each load checks.
        mark = _mark(artifact, record)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


class _Check:
    def __init__(self, manifest: Manifest, session: Session, limit: float, lossy: bool) -> None:
        self._manifest, self._session = manifest, session
        self._limit, self._lossy = limit, lossy

    def run(self, sets: Sequence[tuple[Arrays, Arrays]]) -> bool:
        """Whether any output was as expected. Raises if one is wrong beyond doubt."""
        right: set[str] = set()
        wrong: list[tuple[str, float, Array]] = []
        for feeds, wanted in sets:
            got = self._compute(feeds)
            errors = {n: deviation(got[n], want, self._lossy) for n, want in wanted.items()}
            off = {name: error for name, error in errors.items() if error > self._limit}
            right |= errors.keys() - off.keys()
            noise = self._rounding_noise(feeds, got) if off else {}
            wrong += [(n, e, wanted[n]) for n, e in off.items() if e > _MARGIN * noise[n]]
        for name, error, want in wrong:
            # A near tie may flip a choice on one set of inputs. A fault does so on all.
            if not (is_discrete(want) and name in right):
                raise Error(
                    f"the artifact gives wrong outputs on this CPU: '{name}' is off by "
                    f"{error:.2g}, over the limit of {self._limit:g}",
                    "Build it again on this machine.",
                )
        return bool(right)

    def _rounding_noise(self, feeds: Arrays, got: Arrays) -> dict[str, float]:
        """How far each output moves as the inputs' last digits change: far, if it sorts ties."""
        random, scale = np.random.default_rng(0), 1e-3 if self._lossy else 1e-6

        def jittered(array: Array) -> Array:
            if not is_float(array):
                return array
            return np.asarray(array * random.normal(1, scale, array.shape), array.dtype, order="C")

        def moves(other: Arrays) -> dict[str, float]:
            return {name: deviation(other[name], got[name], self._lossy) for name in got}

        repeated = moves(self._compute(feeds))
        changed = ({name: jittered(array) for name, array in feeds.items()} for _ in range(_TRIALS))
        trials = [moves(self._compute(each)) for each in changed]
        # An output that moves by itself is not explained by rounding.
        return {n: 0 if repeated[n] > self._limit else max(t[n] for t in trials) for n in got}

    def _compute(self, feeds: Arrays) -> Arrays:
        try:
            results = self._session.run(nest(self._manifest.inputs, feeds))
            return {n: np.array(a) for n, a in flatten(self._manifest.outputs, results).items()}
        except Exception as error:
            cause = f"the artifact fails on this CPU: {error}"
            raise Error(cause, "Build it again on this machine.") from error


def _checksum(folder: Path) -> str:
    paths = [*files_in(folder / _INPUTS), *files_in(folder / _OUTPUTS)]
    return _digest([sha256(path) for path in paths if not path.name.startswith(".")])


def _has_passed(artifact: Path, record: Any) -> bool:
    try:
        return _mark(artifact, record).exists()
    except (OSError, RuntimeError):  # A service's account may have no home.
        return False


def _mark(artifact: Path, record: Any) -> Path:
    """The empty file which says that this artifact has passed on this CPU."""
    return (
        plain_cache_location()
        / "checked"
        / _digest([sha256(artifact / MANIFEST), record, cpu.identity()])
    )


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()
