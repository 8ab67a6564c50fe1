"""Fix an ONNX model's shapes, build it on several runtimes, and compare them fairly.

Names are imported on first use, so that `shapebench.load` needs only NumPy and its runtime.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Error",
    "Result",
    "build",
    "compare",
    "diagnose",
    "fix",
    "inspect",
    "load",
    "run",
    "specialize",
    "suite",
]

if TYPE_CHECKING:
    from shapebench.deploy.artifact import load
    from shapebench.errors import Error
    from shapebench.results.document import Result
    from shapebench.tasks.build import build
    from shapebench.tasks.compare import compare
    from shapebench.tasks.diagnose import diagnose
    from shapebench.tasks.fix import fix
    from shapebench.tasks.inspect import inspect
    from shapebench.tasks.run import run
    from shapebench.tasks.specialize import specialize
    from shapebench.tasks.suite import suite
else:
    _HOMES = {"Error": "errors", "Result": "results.document", "load": "deploy.artifact"}

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'shapebench' has no attribute '{name}'")
        home = _HOMES.get(name, f"tasks.{name}")
        return getattr(importlib.import_module(f"shapebench.{home}"), name)

    def __dir__() -> list[str]:
        return __all__
