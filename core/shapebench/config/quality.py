"""What a lossy row must keep."""

import runpy
from dataclasses import dataclass
from pathlib import Path

from shapebench.config.inputs import InputConfig
from shapebench.config.keywords import Check, File, QualityKeywords
from shapebench.config.timing import parse_seconds
from shapebench.errors import Error, suggest
from shapebench.files import check_unread, check_writable

SEARCH_S = 300
STANDARDS = "--min-cosine 0.99, --min-agreement 0.99 or --check FILE.py:FUNCTION"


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


@dataclass(frozen=True)
class AutoPrecision:
    standard: QualityThresholds
    seconds: float
    save: Path | None

    @staticmethod
    def parse(
        wanted: bool,
        standard: QualityThresholds,
        inputs: InputConfig,
        time: str | float | None,
        save_model: File | None = None,
    ) -> "AutoPrecision | None":
        if not wanted:
            if save_model is not None:
                raise Error("--save-model keeps what a search chooses", "Add --precision auto.")
            return None
        flags = {"a standard to keep": STANDARDS} if standard == QualityThresholds() else {}
        flags |= (
            {} if inputs.data else {"real data": "--inputs FOLDER, with a file for each sample"}
        )
        if flags:
            cause = f"--precision auto needs {' and '.join(flags)}"
            raise Error(cause, *(f"Add {flag}." for flag in flags.values()))
        if save := None if save_model is None else Path(save_model).expanduser():
            check_writable(save)
            check_unread(save, inputs.data)
        return AutoPrecision(standard, SEARCH_S if time is None else parse_seconds(time), save)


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
