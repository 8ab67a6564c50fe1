"""Fix an ONNX model's shapes, build it on several runtimes, and compare them fairly.

Names are imported on first use, so that `shapebench.load` needs only NumPy and its runtime.
"""

import importlib
from typing import TYPE_CHECKING

_MODULES = {
    # Functions
    "build": "tasks.build",
    "compare": "tasks.compare",
    "diagnose": "tasks.diagnose",
    "fix": "tasks.fix",
    "inspect": "tasks.inspect",
    "load": "deploy.artifact",
    "run": "tasks.run",
    "specialize": "tasks.specialize",
    "suite": "tasks.suite",
    # What they return
    "Built": "tasks.build",
    "Changes": "results.document",
    "Diagnosis": "results.diagnosis",
    "FixResult": "tasks.fix",
    "Inspection": "tasks.inspect",
    "Model": "deploy.model",
    "Result": "results.document",
    # The parts of a result that programs loop over
    "Change": "results.document",
    "Comparison": "results.document",
    "Recommendation": "results.document",
    "Row": "results.document",
    # What they raise
    "Error": "errors",
    "Interrupted": "results.document",
    "NotBuilt": "measure.rows",
    "NotEquivalent": "check.verify",
    "NotStatic": "graph.canonical",
}

if TYPE_CHECKING:
    # The table again, for type checkers. To them, `as` means that a name is exported.
    from shapebench.check.verify import NotEquivalent as NotEquivalent
    from shapebench.deploy.artifact import load as load
    from shapebench.deploy.model import Model as Model
    from shapebench.errors import Error as Error
    from shapebench.graph.canonical import NotStatic as NotStatic
    from shapebench.measure.rows import NotBuilt as NotBuilt
    from shapebench.results.diagnosis import Diagnosis as Diagnosis
    from shapebench.results.document import Change as Change
    from shapebench.results.document import Changes as Changes
    from shapebench.results.document import Comparison as Comparison
    from shapebench.results.document import Interrupted as Interrupted
    from shapebench.results.document import Recommendation as Recommendation
    from shapebench.results.document import Result as Result
    from shapebench.results.document import Row as Row
    from shapebench.tasks.build import Built as Built
    from shapebench.tasks.build import build as build
    from shapebench.tasks.compare import compare as compare
    from shapebench.tasks.diagnose import diagnose as diagnose
    from shapebench.tasks.fix import FixResult as FixResult
    from shapebench.tasks.fix import fix as fix
    from shapebench.tasks.inspect import Inspection as Inspection
    from shapebench.tasks.inspect import inspect as inspect
    from shapebench.tasks.run import run as run
    from shapebench.tasks.specialize import specialize as specialize
    from shapebench.tasks.suite import suite as suite
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'shapebench' has no attribute '{name}'")
        return getattr(importlib.import_module(f"shapebench.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
