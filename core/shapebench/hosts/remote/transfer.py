"""Files to and from a remote host. Each content crosses once."""

import contextlib
import threading
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath

from shapebench.errors import Error
from shapebench.files import MB, sha256
from shapebench.hosts.host import HostError
from shapebench.hosts.remote.channel import CHUNK, Frame
from shapebench.hosts.remote.link import Link
from shapebench.progress import Advance, Progress

WORTH_SHOWING = 4 * MB


class Transfer:
    def __init__(self, link: Link, host: str, progress: Progress) -> None:
        self._link, self._host, self._progress = link, host, progress
        self._hashes: dict[object, str] = {}
        self._folders: dict[object, Path] = {}
        self._lock = threading.Lock()

    def put(self, files: Mapping[str, Path], copied: Collection[str] = ()) -> Path:
        """A folder there that has them under these names. It lasts as long as the link."""
        with self._lock:
            hashes = {name: self._hash(path) for name, path in files.items()}
            if (key := tuple(hashes.items())) not in self._folders:
                paths = {hashes[name]: path for name, path in files.items()}
                missing = self._link.call(list[str], "missing", hashes=list(paths))
                self._send({digest: paths[digest] for digest in paths if digest in missing})
                self._folders[key] = self._link.call(Path, "lay_out", files=hashes, copied=copied)
            return self._folders[key]

    @contextlib.contextmanager
    def receive(self, folder: Path) -> Iterator[Path]:
        there = self._link.call(Path, "new_folder")
        try:
            yield there / "out"
            self._fetch(there / "out", folder)
        except Exception:
            self._link.call(object, "check_space")  # A runtime would not say so as plainly.
            raise
        finally:
            self._link.tell("remove", folder=there)

    def _send(self, files: Mapping[str, Path]) -> None:
        total, sent = sum(path.stat().st_size for path in files.values()), 0
        for digest, path in files.items():
            with path.open("rb") as file:
                while (data := file.read(CHUNK)) and not self._link.lost:
                    self._link.tell("append", data, digest=digest)
                    self._show("Sending", "to", sent := sent + len(data), total)
            if not self._link.call(bool, "finish", digest=digest):
                raise self._damaged(path.name)

    def _fetch(self, there: Path, folder: Path) -> None:
        listed = self._link.call(dict[str, tuple[str, int]], "adopt", folder=there)
        total, done = sum(size for _, size in listed.values()), 0
        for name, (digest, size) in listed.items():
            if (
                not (path := folder / PurePosixPath(name))
                .resolve()
                .is_relative_to(folder.resolve())
            ):
                raise self._damaged(name)
            self._download(there / name, path, done, total)
            if self._hash(path) != digest:
                raise self._damaged(name)
            done += size

    def _download(self, source: Path, target: Path, before: int, total: int) -> None:
        faults: list[OSError] = []

        def write(_: Frame, data: bytes) -> None:
            try:
                file.write(data)
                self._show("Fetching", "from", before + file.tell(), total)
            except OSError as error:
                faults.append(error)

        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            try:
                self._link.call(
                    object, "read", file=source, stream=(stream := self._link.listen(write))
                )
            finally:
                self._link.forget(stream)
        for fault in faults:
            raise Error(f"cannot write {target}: {fault.strerror}", "Free some space.")

    def _hash(self, path: Path) -> str:
        found = path.stat()
        if (
            key := (found.st_dev, found.st_ino, found.st_size, found.st_ctime_ns, path)
        ) not in self._hashes:
            self._hashes[key] = sha256(path)
        return self._hashes[key]

    def _show(self, verb: str, way: str, done: int, total: int) -> None:
        if total >= WORTH_SHOWING:
            self._progress(Advance(f"{verb} {total / MB:.0f} MB {way} {self._host}", done / total))

    def _damaged(self, name: str) -> HostError:
        cause = f"{self._host}: {name!r} changed on the way"
        return HostError(cause, "The link must pass bytes unchanged, so give it no terminal (-t).")
