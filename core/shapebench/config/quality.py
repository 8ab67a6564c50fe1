"""What a lossy row must keep."""

import runpy
from dataclasses import dataclass
from pathlib import Path

from shapebench.config.keywords import Check, QualityKeywords
from shapebench.errors import Error, suggest


@dataclass(frozen=True)
class QualityThresholds:
    min_cosine: float | None = None
    min_agreement: float | None = None
    check: Check | None = None

    @staticmethod
    def parse(options: QualityKeywords) -> "QualityThresholds":
        cosine, agreement = options.get("min_cosine"), options.get("min_agreement")
        for flag, least in (("--min-cosine", cosine), ("--min-agreement", agreement)):
            if least is not None and not 0 <= least <= 1:
                raise Error(f"{flag} {least:g} is no share", f"Write it as in {flag} 0.99.")
        check = options.get("check")
        function = _find_check(check) if isinstance(check, str) else check
        return QualityThresholds(cosine, agreement, function)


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
