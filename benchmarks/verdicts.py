"""How often the gate's check of outputs is right about a planted fault. About 15 minutes.

`python benchmarks/verdicts.py [generated] [corpus]` runs only those parts. Nothing is timed.
A fault counts if it takes an output beyond the limit on inputs that the gate does not know.
"""

import itertools
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx

import corpus
import shapebench
from figures import Figure, conclude
from publish import ROOT

sys.path.append(str(ROOT / "tests" / "support"))
import faulty_exports as exports
from evidence import gate, prepared

FIRST_SEED = 1000
"""The tests have those below."""
GENERATED, EACH_REAL = 120, 8
REAL = ("minilm", "ocr-rec", "magika", "silero-vad")

Trial = tuple[str, onnx.ModelProto, onnx.ModelProto]


def tally(trials: Iterable[Trial], expected: str, options: dict[str, object]) -> Counter[str]:
    counts = Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "new.onnx"), Path(folder, "old.onnx")]
        for what, *models in trials:
            for model, path in zip(models, paths, strict=True):
                onnx.save(model, path)
            counts[(found := gate(*paths, **options)).status] += 1
            if found.status != expected:
                print(f"{what}: {found.status}: {found.reason}", flush=True)
    return counts


def figures(what: str, faults: Counter[str], sound: Counter[str]) -> Iterator[Figure]:
    caught, total = faults["mismatch"], faults.total()
    yield f"{what}: faults caught", f"{caught} of {total}", "90%", caught >= 0.9 * total
    yield f"{what}: could not tell", f"{faults['unverified']} of {total}", "", True
    yield f"{what}: faults passed", f"{faults['ok']} of {total}", "0", not faults["ok"]
    unsure = f"{sound['mismatch']} of {sound.total()}, and {sound['unverified']} could not tell"
    yield f"{what}: false alarms", unsure, "0", not sound["mismatch"]


def generated() -> Iterator[Figure]:
    def faulty() -> Iterator[Trial]:
        for seed in itertools.count(FIRST_SEED):
            new, fault = exports.with_fault(old := exports.random_model(seed), seed)
            if exports.differ(new, old, exports.known_inputs()):
                yield f"seed {seed}, {fault}", new, old

    def sound() -> Iterator[Trial]:
        for seed in range(FIRST_SEED, FIRST_SEED + GENERATED // 2):
            old = exports.random_model(seed)
            yield f"seed {seed}, rewritten", exports.rewritten(old, seed), old

    options: dict[str, object] = {"dim": {"seq": exports.TIMED_LENGTH}}
    faults = tally(itertools.islice(faulty(), GENERATED), "mismatch", options)
    yield from figures("generated models", faults, tally(sound(), "ok", options))


def real_faults(name: str) -> Iterator[Trial]:
    old, known = onnx.load(corpus.path(name)), []
    for seed in range(1, 5):
        with prepared(corpus.path(name), **corpus.keywords(name), seed=seed) as ((case,), _):
            known += [{n: np.asarray(a) for n, a in s.items()} for s in case.reference.inputs]
    for seed in itertools.count(FIRST_SEED):
        new, fault = exports.with_fault(old, seed)
        try:
            telling = exports.differ(new, old, known)
        except Exception:  # It does not even run, which anyone would notice.
            continue
        if telling:
            yield f"{name}, {fault}", new, old


def real_rewrites(name: str) -> Iterator[Trial]:
    old = onnx.load(corpus.path(name))
    yield f"{name}, a copy", old, old
    yield from ((f"{name}, rewritten", exports.rewritten(old, seed), old) for seed in range(2))
    with tempfile.TemporaryDirectory() as folder:
        fixed = shapebench.fix(corpus.path(name), Path(folder, "m.onnx"), **corpus.keywords(name))
        yield f"{name}, fixed", onnx.load(fixed.path), old


def on_the_corpus() -> Iterator[Figure]:
    faults, sound = Counter[str](), Counter[str]()
    for name in REAL:
        options = corpus.keywords(name)
        faults += tally(itertools.islice(real_faults(name), EACH_REAL), "mismatch", options)
        sound += tally(real_rewrites(name), "ok", options)
    yield from figures("the corpus", faults, sound)


if __name__ == "__main__":
    parts = {"generated": generated, "corpus": on_the_corpus}
    conclude([figure for name in sys.argv[1:] or parts for figure in parts[name]()])
