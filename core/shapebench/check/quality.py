"""What a lossy row loses, judged by the decisions that it changes."""

import inspect
import runpy
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from shapebench.arrays import Array, Arrays
from shapebench.check.equivalence import is_float
from shapebench.errors import Error, suggest
from shapebench.inputs.roles import named

NO_CLASSES = "hidden|embed|feature|state|pool|present|past|cache|audio|box"
"""Outputs with such names have no top class."""

Check = Callable[..., object]


class QualityOptions(TypedDict, total=False):
    """Each is the flag of the same name."""

    min_cosine: float | None
    min_agreement: float | None
    check: str | Check | None


@dataclass(frozen=True)
class Loss:
    samples: int
    cosine: float | None = None
    worst_cosine: float | None = None
    agreement: float | None = None
    doubt: str | None = None
    check_passed: bool | None = None
    check_said: str | None = None


@dataclass(frozen=True)
class QualityThresholds:
    min_cosine: float | None = None
    min_agreement: float | None = None
    check: Check | None = None

    @staticmethod
    def of(options: QualityOptions) -> "QualityThresholds":
        cosine, agreement = options.get("min_cosine"), options.get("min_agreement")
        for flag, least in (("--min-cosine", cosine), ("--min-agreement", agreement)):
            if least is not None and not 0 <= least <= 1:
                raise Error(f"{flag} {least:g} is no share", f"Write it as in {flag} 0.99.")
        check = options.get("check")
        return QualityThresholds(
            cosine, agreement, _find_check(check) if isinstance(check, str) else check
        )

    def loss(self, got: Sequence[Arrays], want: Sequence[Arrays], inputs: Sequence[Arrays]) -> Loss:
        if set(got[0]) != set(want[0]) and len(got[0]) == len(want[0]):  # A converter renamed them.
            got = [dict(zip(want[0], each.values(), strict=True)) for each in got]
        passed, said = _run_check(self.check, got, want, inputs) if self.check else (None, None)
        pairs = {n: [(g.get(n), w[n]) for g, w in zip(got, want, strict=True)] for n in want[0]}
        if any(g is None or g.shape != w.shape for each in pairs.values() for g, w in each):
            doubt = "its outputs differ from the original's in number or shape"
            return Loss(len(got), doubt=doubt, check_passed=passed, check_said=said)
        whole: dict[str, Any] = pairs
        floats = [each for name, each in whole.items() if is_float(want[0][name])]
        cosines = [[_cosine(*pair) for pair in each] for each in floats]
        cosine = min(map(statistics.fmean, cosines), default=None)
        worst = min(map(min, cosines), default=None)
        return Loss(len(got), cosine, worst, *self._agreement(whole), passed, said)

    def shortfalls(self, loss: Loss) -> Iterator[str]:
        """A standard that cannot be checked is not met."""
        agreement = None if loss.doubt else loss.agreement
        for name, found, least in (
            ("cosine", loss.cosine, self.min_cosine),
            ("agreement", agreement, self.min_agreement),
        ):
            if least is not None and found is None:
                yield f"its {name} is unverified: {loss.doubt or 'no output has one'}"
            elif least is not None and found is not None and found < least:
                yield f"its {name} is {found:.4f}, under --min-{name} {least:g}"
        if loss.check_passed is False:
            yield "it fails your check" + (f": {loss.check_said}" if loss.check_said else "")

    def _agreement(
        self, outputs: dict[str, list[tuple[Array, Array]]]
    ) -> tuple[float | None, str | None]:
        """At the first output that holds scores along its last axis, or labels."""
        names = sorted(outputs, key=lambda name: named(NO_CLASSES, name))
        for name in (
            n for n in names if self.min_agreement is not None or not named(NO_CLASSES, n)
        ):
            first = outputs[name][0][1]
            if first.size and (not is_float(first) or (first.ndim and first.shape[-1] > 1)):
                got, want = (
                    np.concatenate([_decisions(pair[side]) for pair in outputs[name]])
                    for side in (0, 1)
                )
                doubt = f"the original always picks one class at '{name}'; give varied --inputs"
                return float(np.mean(got == want)), doubt if len(np.unique(want)) == 1 else None
        return None, None


def _decisions(output: Array) -> Array:
    return np.ravel(output.argmax(axis=-1) if is_float(output) and output.size else output)


def _cosine(got: Array, want: Array) -> float:
    ours, theirs = got.ravel().astype(float), want.ravel().astype(float)
    ours, theirs = ours[np.isfinite(theirs)], theirs[np.isfinite(theirs)]
    if np.array_equal(ours, theirs):
        return 1.0
    norms = np.linalg.norm(ours) * np.linalg.norm(theirs)
    return float(ours @ theirs / norms) if 0 < norms < np.inf else 0.0


def split_check(text: str) -> tuple[Path, str]:
    file, _, function = text.strip().rpartition(":")
    if not file or not function.isidentifier():
        raise Error(f"cannot read --check {text}", "Write it as in --check recall.py:check.")
    return Path(file).expanduser(), function


def _find_check(text: str) -> Check:
    file, function = split_check(text)
    if not file.is_file():
        raise Error(f"--check: there is no file {file}", "Check the path.")
    try:
        names = runpy.run_path(str(file))
    except Exception as error:
        cause = f"--check: {file} raised {type(error).__name__}: {error}"
        raise Error(cause, "Mend the file.") from error
    functions = {name: value for name, value in names.items() if callable(value)}
    if function not in functions:
        raise Error(f"--check: {file} has no function '{function}'", suggest(function, functions))
    found: Check = functions[function]
    return found


def _run_check(check: Check, *arguments: Sequence[Arrays]) -> tuple[bool, str | None]:
    """It returns a verdict, or asserts. It gets copies, which it may change."""
    count = 3 if len(inspect.signature(check).parameters) > 2 else 2
    copies = [[{n: a.copy() for n, a in s.items()} for s in sets] for sets in arguments[:count]]
    try:
        answer = check(*copies)
    except AssertionError as error:
        return False, str(error) or None
    except Exception as error:
        return False, f"it raised {type(error).__name__}: {error}"
    verdict, said = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)
    if verdict is not None and np.asarray(verdict).dtype != bool:
        return False, f"it returned {verdict!r:.40}, not True or False"
    remark = f"{said:.4g}" if isinstance(said, Real) else None if said is None else str(said)
    return verdict is None or bool(np.asarray(verdict).all()), remark
