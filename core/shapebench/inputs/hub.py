"""Models on Hugging Face."""

import inspect
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from shapebench.errors import Error
from shapebench.files import MB, cache_root, replacing
from shapebench.progress import Advance, Progress, silent

# The client's own parser came after its version 1.0, and Optimum needs one from before.
_ADDRESS = re.compile(
    r"hf://(?:models/)?(?P<repo>[^/]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/(?P<path>.*))?"
)


@dataclass(frozen=True)
class Address:
    repo: str
    revision: str | None
    path: str
    """Of a file or a folder. Empty for the whole repository."""

    @staticmethod
    def match(text: str) -> "Address | None":
        if not (found := _ADDRESS.fullmatch(text)):
            return None
        revision = found["revision"] and unquote(found["revision"])
        return Address(found["repo"], revision, (found["path"] or "").rstrip("/"))

    @staticmethod
    def parse(text: str) -> "Address":
        if address := Address.match(text):
            return address
        remedy = "Write hf://owner/repository, then any @revision, then any /path/model.onnx."
        raise Error(f"cannot read the address {text}", remedy)

    def __truediv__(self, name: str) -> "Address":
        return replace(self, path=str(PurePosixPath(self.path, name)))


def files_at(address: Address) -> list[str]:
    """Their paths from there."""
    with _explained(f"list the files of {address.repo}"):
        from huggingface_hub import list_repo_files

        files = map(PurePosixPath, list_repo_files(address.repo, revision=address.revision))
    return [str(f.relative_to(address.path)) for f in files if f.is_relative_to(address.path)]


def download_model(address: Address, progress: Progress = silent) -> Path:
    """The file, with any external weights beside it."""
    from shapebench.graph.load import weight_locations

    cached = download(address, progress)
    if not (locations := weight_locations(cached)):
        return cached
    # Some readers refuse weights that are links, as the hub's cache has them.
    folder = cache_root() / "hub" / address.repo / (address.revision or "main")
    parent = replace(address, path=str(PurePosixPath(address.path).parent))
    for location in locations:
        if ".." in Path(location).parts or Path(location).is_absolute():
            raise Error(f"{address.path} keeps weights outside its folder, in {location}")
        _copy(download(weights := parent / location, progress), folder / weights.path)
    return _copy(cached, folder / address.path)


def download(address: Address, progress: Progress) -> Path:
    with _explained(f"download {address.path} from {address.repo}"):
        from huggingface_hub import hf_hub_download

        options: dict[str, Any] = {"revision": address.revision}
        # Before its version 1.1, the client can only draw a bar of its own.
        if "tqdm_class" in inspect.signature(hf_hub_download).parameters:
            options["tqdm_class"] = _bar(PurePosixPath(address.path).name, progress)
        return Path(hf_hub_download(address.repo, address.path, **options))


def _bar(name: str, progress: Progress) -> Any:
    """A class of progress bar that draws nothing, and tells `progress`."""
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]
            self._received = 0

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if self.total:
                done = min(max(self.n, self._received) / self.total, 1)
                progress(Advance(f"Downloading {name}, {self.total / MB:,.1f} MB", done))

        def update_transfer(self, n: int = 1) -> None:
            """Xet receives long before it writes. Given this method, it makes no second bar."""
            self._received += n
            self.update(0)

        def set_transfer_postfix_str(self, *_: Any, **__: Any) -> None:
            pass

    return Bar


def _copy(source: Path, copy: Path) -> Path:
    def stamp(path: Path) -> tuple[int, int]:
        return path.stat().st_size, path.stat().st_mtime_ns

    if not copy.exists() or stamp(copy) != stamp(source):
        copy.parent.mkdir(parents=True, exist_ok=True)
        with replacing(copy) as draft:
            shutil.copy2(source, draft)
    return copy


@contextmanager
def _explained(action: str) -> Iterator[None]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import errors

    try:
        yield
    except Exception as error:  # The hub's client passes on the errors of its HTTP library.
        if isinstance(error, errors.LocalEntryNotFoundError | errors.OfflineModeIsEnabled):
            problem, remedy = "Hugging Face does not answer", "Check the network, or name a file."
        elif isinstance(error, errors.GatedRepoError):
            problem = "the repository is gated"
            remedy = "Accept its terms on its page, and set HF_TOKEN."
        elif isinstance(error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError):
            problem = "there is no such repository or revision"
            remedy = "Check the name. For a private one, set HF_TOKEN."
        elif isinstance(error, errors.EntryNotFoundError):
            problem, remedy = "it has no such file", "Check the path on the repository's page."
        elif getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
            problem, remedy = "access was refused", "Check the name, HF_TOKEN and any proxy."
        else:
            problem, remedy = str(error).strip().partition("\n")[0], "Try again, or name a file."
        raise Error(f"cannot {action}: {problem}", remedy) from error
