"""Where a model comes from: a file, a folder, `hf://owner/repository` or `sample:name`."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from shapebench import shell
from shapebench.errors import Error, suggest
from shapebench.files import cache_root, replacing
from shapebench.inputs import hub
from shapebench.progress import Progress, silent

SUFFIX = ".onnx"
MOST_LISTED = 40

Command = Callable[[str], str]
"""What to type in order to choose the model of this name."""


@dataclass(frozen=True)
class Source:
    text: str
    """As the user typed it."""
    path: Path
    label: str
    sizes: Mapping[str, int] = field(default_factory=dict)
    """A sample's default size for each symbol."""


def find(
    model: str | os.PathLike[str], command: Command = shell.quote, progress: Progress = silent
) -> Source:
    """The model as a local file, downloaded or built if need be."""
    text = os.fspath(model)
    if text.startswith("sample:"):
        return _sample(text)
    if text.startswith("hf://"):
        return _from_hub(text, command, progress)
    if re.match("https?://", text):
        remedy = "Download the file first, or write hf://owner/repository/path/model.onnx."
        raise Error(f"cannot open a web address: {text}", remedy)
    if (path := Path(text).expanduser()).is_dir():
        path = _in_folder(path, text, command)
    return Source(text, path, label_of(text))


def is_file(text: str) -> bool:
    return not re.match("sample:|hf://|https?://", text)


def label_of(text: str, home: Path = Path()) -> str:
    """A model's name, without fetching it."""
    if text.startswith("sample:"):
        return text.removeprefix("sample:")
    if address := hub.Address.match(text):
        name, stem = address.repo.partition("/")[2], PurePosixPath(address.path).stem
        return name if stem in ("", "model") else f"{name}-{stem}"
    path = home / Path(text).expanduser()
    return Path(os.path.abspath(path)).name if path.is_dir() else path.stem  # noqa: PTH100


def _sample(text: str) -> Source:
    from shapebench_models import SAMPLES

    name = text.removeprefix("sample:")
    if name not in SAMPLES:
        raise Error(f"there is no sample '{name}'", suggest(name, SAMPLES))
    data = SAMPLES[name].build().SerializeToString()
    path = cache_root() / "samples" / f"{name}.onnx"
    if not path.is_file() or path.read_bytes() != data:
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(data)
    return Source(text, path, name, SAMPLES[name].sizes)


def _in_folder(folder: Path, text: str, command: Command) -> Path:
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return folder / only_model(text, (file.as_posix() for file in files), command)


def _from_hub(text: str, command: Command, progress: Progress) -> Source:
    address = hub.Address.parse(text)
    # A file may have any name, and is then all that there is at its path.
    if not address.path.lower().endswith(SUFFIX) and (files := hub.files_at(address)) != ["."]:
        address = address / only_model(text, files, command)
    return Source(text, hub.download_model(address, progress), label_of(text))


def only_model(place: str, files: Iterable[str], command: Command) -> str:
    # Hidden folders hold environments and caches, and macOS leaves a ._name beside each file.
    shown = (file for file in files if not re.search(r"(^|/)\.", file))
    models = sorted(file for file in shown if file.lower().endswith(SUFFIX))
    if not models:
        remedy = "Export the model to ONNX first, or name its file."
        raise Error(f"{place} has no {SUFFIX} file", remedy)
    if len(models) > 1:
        lines = [command(f"{place.rstrip('/')}/{file}") for file in models[:MOST_LISTED]]
        more = f"and {len(models) - len(lines)} more" if len(models) > len(lines) else ""
        raise Error(f"{place} has {len(models)} models. Choose one:", *lines, more)
    return models[0]
