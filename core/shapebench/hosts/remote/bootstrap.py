"""The first code that a remote host runs. It is sent as text, and any Python 3 must parse it."""

import base64
import importlib
import importlib.util
import io
import json
import sys
import zipfile

REFUSAL = "shapebench refuses: "


def refuse(cause: str, remedy: str) -> None:
    sys.exit("\n" + REFUSAL + json.dumps([cause, remedy]))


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
