"""Fix an ONNX model's shapes, build it on several runtimes, and compare them fairly.

Names are imported on first use, so that `shapebench.load` needs only NumPy and its runtime.
"""

import importlib
from typing import TYPE_CHECKING

_MODULES = {
    # Functions
    "build": "commands.build",
    "capacity": "commands.capacity",
    "compare": "commands.compare",
    "diagnose": "commands.diagnose",
    "fix": "commands.fix",
    "generate": "commands.generate",
    "inspect": "commands.inspect",
    "load": "deploy.artifact",
    "run": "commands.run",
    "specialize": "commands.specialize",
    "suite": "suites.suite",
    # What they return
    "Built": "commands.build",
    "Changes": "results.document",
    "Diagnosis": "results.diagnosis",
    "FixResult": "commands.fix",
    "Inspection": "commands.inspect",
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
    "NotBuilt": "experiment.problems",
    "NotEquivalent": "check.verify",
    "NotStatic": "graph.canonical",
}

if TYPE_CHECKING:
    # The table again, for type checkers. To them, `as` means that a name is exported.
    from shapebench.check.verify import NotEquivalent as NotEquivalent
    from shapebench.commands.build import Built as Built
    from shapebench.commands.build import build as build
    from shapebench.commands.capacity import capacity as capacity
    from shapebench.commands.compare import compare as compare
    from shapebench.commands.diagnose import diagnose as diagnose
    from shapebench.commands.fix import FixResult as FixResult
    from shapebench.commands.fix import fix as fix
    from shapebench.commands.generate import generate as generate
    from shapebench.commands.inspect import Inspection as Inspection
    from shapebench.commands.inspect import inspect as inspect
    from shapebench.commands.run import run as run
    from shapebench.commands.specialize import specialize as specialize
    from shapebench.deploy.artifact import load as load
    from shapebench.deploy.model import Model as Model
    from shapebench.errors import Error as Error
    from shapebench.experiment.problems import NotBuilt as NotBuilt
    from shapebench.graph.canonical import NotStatic as NotStatic
    from shapebench.results.diagnosis import Diagnosis as Diagnosis
    from shapebench.results.document import Change as Change
    from shapebench.results.document import Changes as Changes
    from shapebench.results.document import Comparison as Comparison
    from shapebench.results.document import Interrupted as Interrupted
    from shapebench.results.document import Recommendation as Recommendation
    from shapebench.results.document import Result as Result
    from shapebench.results.document import Row as Row
    from shapebench.suites.suite import suite as suite
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'shapebench' has no attribute '{name}'")
        return getattr(importlib.import_module(f"shapebench.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
