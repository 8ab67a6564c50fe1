"""`--log-file`, which any command takes."""

import logging
import sys
from collections.abc import Sequence

from shapebench.errors import Error

FLAG = "--log-file"
logger = logging.getLogger("shapebench")


def without_log_file(arguments: Sequence[str]) -> tuple[list[str], str | None]:
    """The other arguments, and the file."""
    rest, file, words = [], None, iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag != FLAG:
            rest += [word, *words] if word == "--" else [word]
        elif not (file := value if equals else next(words, "")) or file.startswith("-"):
            raise Error(f"{FLAG} needs a file", f"Write {FLAG} run.log.")
    return rest, file


def log_to(file: str, arguments: Sequence[str]) -> None:
    """Append to it, so that the commands of a script can share one."""
    from importlib.metadata import version

    from shapebench_cli.views.console import check_destination

    check_destination(file, *arguments, *(word.partition("=")[2] for word in arguments))
    handler = logging.FileHandler(file, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.info("shapebench %s on Python %s: %s", version("shapebench"), sys.version, arguments)
