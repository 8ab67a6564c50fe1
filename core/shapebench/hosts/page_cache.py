"""Putting artifacts into the system's page cache in one known way.

Linux caches a file in pieces of 4 KB to 2 MB, depending on how it was last written or read, and a
process that touches one byte of a mapped piece is charged for all of it. Left alone, the same
artifact reads a third larger or smaller from one run to the next.
"""

import contextlib
import os
from pathlib import Path

from shapebench.files import MB, files_in

WORTH_IT = 64 * 1024


def cache_in_small_pages(folder: Path, afresh: bool) -> None:
    """Without `afresh`, only bring back what the system has dropped since."""
    if not hasattr(os, "posix_fadvise"):
        return
    buffer = bytearray(MB)
    for path in (path for path in files_in(folder) if path.stat().st_size > WORTH_IT):
        with contextlib.suppress(OSError), path.open("rb", buffering=0) as file:
            if afresh:
                os.fdatasync(file)  # Pages that are not yet on disk cannot be dropped.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # Readahead grows pieces.
            while file.readinto(buffer):
                pass
