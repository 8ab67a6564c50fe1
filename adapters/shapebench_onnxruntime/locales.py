"""StringNormalizer wants the locale en_US.UTF-8, which most container images lack.

glibc's C.UTF-8 has the same upper and lower cases, and a model uses nothing else of a locale.
"""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_WANTED, _STAND_IN = "en_US.UTF-8", Path("/usr/lib/locale/C.utf8")
_lock = threading.Lock()

REMARK = (
    f"The model needs the locale {_WANTED}, which is missing here, so C.UTF-8 stood in. "
    "Install it to load the model without shapebench."
)


def can_mend(error: Exception) -> bool:
    return f"construct locale with name:{_WANTED}" in str(error) and _STAND_IN.is_dir()


@contextmanager
def standing_in() -> Iterator[None]:
    with _lock, tempfile.TemporaryDirectory() as folder:
        Path(folder, _WANTED).symlink_to(_STAND_IN)
        before, os.environ["LOCPATH"] = os.environ.get("LOCPATH"), folder
        try:
            yield
        finally:
            del os.environ["LOCPATH"]
            if before is not None:
                os.environ["LOCPATH"] = before
