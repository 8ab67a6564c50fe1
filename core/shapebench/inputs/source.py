"""Where a model comes from: a path, `hf://owner/repository/file.onnx` or `sample:name`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from shapebench.errors import Error, suggest
from shapebench.files import cache_root, replacing

HUB = re.compile(r"hf://(?P<repo>[^/]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")


@dataclass(frozen=True)
class Source:
    text: str
    """As the user typed it."""
    path: Path
    label: str
    sizes: Mapping[str, int] = field(default_factory=dict)
    """A sample's default size for each symbol."""


def find(model: str | os.PathLike[str]) -> Source:
    """The model as a local file, downloaded or built if need be."""
    text = os.fspath(model)
    if text.startswith("sample:"):
        return _sample(text)
    if text.startswith("hf://"):
        return _from_hub(text)
    if re.match("https?://", text):
        remedy = "Download the file first, or write hf://owner/repository/path/model.onnx."
        raise Error(f"cannot open a web address: {text}", remedy)
    return Source(text, Path(text).expanduser(), label_of(text))


def is_file(text: str) -> bool:
    return not re.match("sample:|hf://|https?://", text)


def label_of(text: str) -> str:
    """A model's name, without fetching it."""
    if address := HUB.fullmatch(text):
        name, stem = address["repo"].partition("/")[2], PurePosixPath(address["file"]).stem
        return name if stem == "model" else f"{name}-{stem}"
    return text.removeprefix("sample:") if text.startswith("sample:") else Path(text).stem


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


def _from_hub(text: str) -> Source:
    from shapebench.graph.load import weight_locations

    if not (address := HUB.fullmatch(text)):
        remedy = "Write hf://owner/repository/path/model.onnx, with @revision after the repository."
        raise Error(f"cannot read the address {text}", remedy)
    repo, revision, file = address["repo"], address["revision"], PurePosixPath(address["file"])
    path = _download(repo, revision, file)
    if locations := weight_locations(path):
        # Runtimes refuse weights that link out of the model's folder, as the hub's cache has them.
        folder = cache_root() / "hub" / repo / (revision or "main")
        for location in locations:
            if ".." in Path(location).parts or Path(location).is_absolute():
                raise Error(f"{text} keeps weights outside its folder, in {location}")
            _download(repo, revision, file.parent / location, folder)
        path = _download(repo, revision, file, folder)
    return Source(text, path, label_of(text))


def _download(
    repo: str, revision: str | None, file: PurePosixPath, folder: Path | None = None
) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repo, str(file), revision=revision, local_dir=folder))
    except Exception as error:  # The hub's client passes on the errors of its HTTP library.
        if isinstance(error, errors.LocalEntryNotFoundError):
            problem, remedy = "Hugging Face does not answer", "Check the network, or name a file."
        elif isinstance(error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError):
            problem = "there is no such repository or revision"
            remedy = "Check the name. For a private or gated one, set HF_TOKEN."
        elif isinstance(error, errors.EntryNotFoundError):
            problem, remedy = "it has no such file", "Check the path on the repository's page."
        else:
            problem, remedy = str(error).strip().partition("\n")[0], "Try again, or name a file."
        raise Error(f"cannot download {file} from {repo}: {problem}", remedy) from error
