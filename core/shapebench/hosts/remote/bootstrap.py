"""The first code that a remote host runs. It is sent as text, and any Python 3 must parse it."""

import base64
import importlib
import importlib.util
import io
import sys
import zipfile

REFUSED = 3
"""The exit status that goes with a cause and a remedy, each on a line of the standard error."""


def refuse(cause: str, remedy: str) -> None:
    print("", cause, remedy, sep="\n", file=sys.stderr)
    sys.exit(REFUSED)


def start(scratch_source: str, archive: str) -> None:
    """Unpack the code that was lent into a temporary folder, and run the agent from there."""
    other = "name another interpreter there, as in -b onnxruntime:python=PATH."
    if sys.version_info < (3, 11):  # noqa: UP036
        refuse(sys.executable + " is older than Python 3.11", "Upgrade it, or " + other)
    for package in ["numpy"] + ["psutil"] * (sys.platform != "linux"):
        if importlib.util.find_spec(package) is None:
            refuse(sys.executable + " has no " + package, "Install it, or " + other)
    scratch = type(sys)("scratch")
    exec(scratch_source, vars(scratch))
    try:
        with scratch.scratch_folder() as folder:
            zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))).extractall(folder)
            sys.path.insert(0, str(folder))
            importlib.import_module("shapebench.hosts.remote.agent").serve(folder)
    except OSError as error:
        remedy = "Free some space there, or set TMPDIR there."
        refuse("cannot write its temporary files: " + str(error.strerror or error), remedy)
