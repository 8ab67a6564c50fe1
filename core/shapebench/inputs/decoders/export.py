"""Which files of a folder or a repository make up one decoder."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from shapebench.deploy.generation.layout import Role
from shapebench.errors import Error
from shapebench.inputs import hub
from shapebench.inputs.source import SUFFIX, Command, find, label_of, only_model
from shapebench.progress import Progress

_NAME = re.compile(
    r"(?P<kind>decoder_with_past_model|decoder_model_merged|decoder_model|encoder_model|model)"
    r"(?P<variant>_\w+)?\.onnx"
)
"""As Optimum names them. transformers.js adds the precision, as in `model_q4.onnx`."""
STEPS = ("decoder_with_past_model", "decoder_model_merged", "model")
CONFIGS = ("config.json", "generation_config.json", "genai_config.json")
TOKENIZER = "tokenizer.json"


@dataclass(frozen=True)
class Export:
    text: str
    label: str
    parts: Mapping[Role, Path]
    settings: Mapping[str, Any]
    """What its config files say, with their sections merged."""
    tokenizer: Callable[[], Path | None]


@dataclass(frozen=True)
class _Place:
    """A folder here, or a repository."""

    files: Sequence[str]
    named: str
    """The file or folder that the user named, within it."""
    fetch: Callable[[str], Path]


def find_export(text: str, command: Command, progress: Progress) -> Export:
    if text.startswith("hf://"):
        place = _repository(hub.Address.parse(text), progress)
    elif (path := Path(text).expanduser()).is_dir():
        place = _folder(path.absolute(), "")
    elif path.is_file():
        place = _folder(path.absolute().parent, path.name)
    else:
        source = find(text, command, progress)
        return Export(text, source.label, {"step": source.path}, {}, lambda: None)
    step = PurePosixPath(_step(place, text, command))

    def beside(name: str) -> Path | None:
        homes = [step.parent, *([step.parent.parent] if step.parent.name == "onnx" else [])]
        found = (file for home in homes if (file := str(home / name)) in place.files)
        return next(map(place.fetch, found), None)

    settings: dict[str, Any] = {}
    for file in filter(None, map(beside, CONFIGS)):
        settings |= _read_settings(file)
    parts = {role: place.fetch(file) for role, file in _parts(step, place.files).items()}
    return Export(text, label_of(text), parts, settings, lambda: beside(TOKENIZER))


def _repository(address: hub.Address, progress: Progress) -> _Place:
    root = hub.Address(address.repo, address.revision, "")

    def fetch(file: str) -> Path:
        download = hub.download_model if file.lower().endswith(SUFFIX) else hub.download
        return download(root / file, progress)

    return _Place(hub.files_at(root), address.path, fetch)


def _folder(folder: Path, file: str) -> _Place:
    """Models in a folder `onnx` have their config files above it."""
    root = folder.parent if folder.name == "onnx" else folder
    paths = [*(folder.iterdir() if file else folder.rglob("*")), *root.iterdir()]
    files = {path.relative_to(root).as_posix() for path in paths if path.is_file()}
    named = (folder / file).relative_to(root).as_posix().removesuffix(".")
    return _Place(sorted(files), named, root.joinpath)


def _step(place: _Place, text: str, command: Command) -> str:
    """The graph that takes a cache."""
    if place.named in place.files:
        named = PurePosixPath(place.named)
        match = _NAME.fullmatch(named.name)
        if not match or match["kind"] in STEPS:
            return place.named
        others = (str(named.with_name(f"{kind}{match['variant'] or ''}{SUFFIX}")) for kind in STEPS)
        return next((file for file in others if file in place.files), place.named)
    paths = map(PurePosixPath, place.files)
    inside = [path.relative_to(place.named) for path in paths if path.is_relative_to(place.named)]
    usual = ([str(path) for path in inside if path.name == kind + SUFFIX] for kind in STEPS)
    choice = next(filter(None, usual), None) or list(map(str, inside))
    return str(PurePosixPath(place.named, only_model(text, choice, command)))


def _parts(step: PurePosixPath, files: Sequence[str]) -> dict[Role, str]:
    match = _NAME.fullmatch(step.name)
    kinds: dict[Role, str] = {}
    if match and match["kind"].startswith("decoder"):
        kinds["encoder"] = "encoder_model"
    if match and match["kind"] == "decoder_with_past_model":
        kinds["first"] = "decoder_model"
    parts: dict[Role, str] = {}
    for role, kind in kinds.items():
        variants = (match and match["variant"]) or "", ""
        names = [str(step.with_name(kind + variant + SUFFIX)) for variant in variants]
        if found := [name for name in names if name in files]:
            parts[role] = found[0]
    return parts | {"step": str(step)}


def _read_settings(file: Path) -> dict[str, Any]:
    try:
        settings = dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise Error(
            f"cannot read {file} as JSON", "Export the model again, or remove it."
        ) from error
    for section in ("model", "text_config", "decoder"):  # GenAI has the last inside the first.
        inner = settings.get(section)
        settings |= inner if isinstance(inner, dict) else {}
    return {key: value for key, value in settings.items() if value is not None}
