"""One entry of a suite: its files, and running it so that a fault costs only its own rows."""

import contextlib
import hashlib
import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapebench.analysis.assemble import nothing_measured
from shapebench.commands.run import run
from shapebench.config.hosts import HostAddress
from shapebench.config.keywords import texts
from shapebench.config.models import read_variants
from shapebench.config.quality import split_check
from shapebench.errors import Error
from shapebench.files import files_in, sha256
from shapebench.graph.load import weight_locations
from shapebench.hosts.host import HostInfo
from shapebench.hosts.local import LocalHost
from shapebench.inputs.source import find, is_file
from shapebench.progress import Progress, silent
from shapebench.results.document import Result
from shapebench.scratch import scratch_folder

logger = logging.getLogger(__name__)


def failed(
    label: str, problem: str, internal: bool = False, host: HostAddress | None = None
) -> Result:
    where = HostInfo.unknown(host.name) if host else LocalHost().describe()
    return nothing_measured(label, problem, where, internal)


@dataclass(frozen=True)
class SuiteEntry:
    keywords: Mapping[str, Any]
    """For `run`."""
    home: Path
    """What its paths are relative to."""
    host: HostAddress | None = None

    @property
    def label(self) -> str:
        return str(self.keywords["label"])

    def on(self, host: HostAddress, among_others: bool) -> "SuiteEntry":
        label = self.label + f"@{host.name}" * among_others
        return SuiteEntry({**self.keywords, "label": label, "on": [host]}, self.home, host)

    def run(self, progress: Progress = silent) -> Result:
        try:
            return run(**self._relocated(self._located), progress=progress)
        except Error as error:
            return failed(
                self.label,
                error.in_one_line().removeprefix(f"{self.host.name}: " if self.host else ""),
                host=self.host,
            )
        except Exception as error:
            logger.info("An internal error in %s", self.label, exc_info=True)
            return failed(self.label, f"{type(error).__name__}: {error}", True, self.host)

    def digest(self) -> str:
        """It changes with the settings, and with any file that they name."""
        hashes: list[str] = []

        def note(text: str, is_model: bool) -> str:
            if is_file(text):
                hashes.extend(map(sha256, _files(self._path(text, is_model), is_model)))
            return text

        with contextlib.suppress(Error, OSError):  # The run will say what is wrong.
            self._relocated(note)
        said = json.dumps([self.keywords, hashes], sort_keys=True, default=str)
        return hashlib.sha256(said.encode()).hexdigest()

    def packed(self) -> "PackedJob":
        """Hub models are fetched here, as a worker may have no way out to the network."""
        files: dict[str, bytes] = {}
        origins: dict[str, str] = {}

        def pack(text: str, is_model: bool) -> str:
            if text.startswith("sample:"):
                return text
            path = self._path(text, is_model)
            folder = Path(str(len(origins)))
            for file in _files(path, is_model):
                files[(folder / file.relative_to(path.parent)).as_posix()] = file.read_bytes()
            origins[(folder / path.name).as_posix()] = self._located(text)
            return (folder / path.name).as_posix()

        try:
            return PackedJob(self._relocated(pack), files, origins)
        except OSError as error:
            cause = f"cannot read {error.filename}: {error.strerror}"
            raise Error(cause, "Check the path.") from error

    def _path(self, text: str, is_model: bool) -> Path:
        located = self._located(text)
        return Path(located) if is_file(text) and not is_model else find(located).path

    def _located(self, text: str, _is_model: bool = False) -> str:
        return str(self.home / Path(text).expanduser()) if is_file(text) else text

    def _relocated(self, move: Callable[[str, bool], str]) -> dict[str, Any]:
        """The keywords, with each path put through `move`, which is told if it is a model's."""
        moved = dict(self.keywords)
        for key in (key for key in ("model", "baseline", "workload") if key in moved):
            moved[key] = move(moved[key], key != "workload")
        for name in filter(moved.get, ("inputs", "op_library")):
            moved[name] = [move(text, False) for text in texts(moved[name])]
        if variants := read_variants(moved.get("variant")):
            moved["variant"] = {name: move(str(file), True) for name, file in variants.items()}
        if check := moved.get("check"):
            file, function = split_check(check)
            moved["check"] = f"{move(str(file), False)}:{function}"
        return moved


@dataclass(frozen=True)
class PackedJob:
    """A job with its files, for a machine that shares no file system with ours."""

    keywords: Mapping[str, Any]
    files: Mapping[str, bytes]
    origins: Mapping[str, str]
    """For each path in the keywords, what the user calls it."""

    def run(self, label: str) -> str:
        """The result's JSON, which names the user's files and not their copies."""
        with scratch_folder() as folder:
            for name, content in self.files.items():
                (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            text = SuiteEntry({**self.keywords, "label": label}, folder).run().to_json()
        for name, origin in self.origins.items():
            text = text.replace(_in_json(str(Path(folder, name))), _in_json(origin))
        return text


def _files(path: Path, is_model: bool) -> list[Path]:
    if path.is_dir():
        return files_in(path)
    weights = weight_locations(path) if is_model else []
    if outside := [
        name for name in weights if ".." in Path(name).parts or Path(name).is_absolute()
    ]:
        cause = f"{path} keeps weights outside its folder, in {outside[0]}"
        raise Error(cause, "Save the model with its weights beside it.")
    return [path, *(path.parent / location for location in weights)]


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
