"""Fainter noise for inputs from which a model works out how much to make.

A speech model predicts durations from its style vector. Noise far outside what it was trained on
makes those as long as they can be, and one call then takes as long as a dozen real ones.
"""

from shapebench.arrays import Arrays
from shapebench.check.runner import ModelRunner
from shapebench.graph.dataflow import Dataflow
from shapebench.inputs.growth import enlarging_operands
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.plan import InputPlan
from shapebench.workers.client import WorkerError

INFLATION = 4
"""Outputs this many times those of faint noise, and the inputs, are the noise's doing."""


def quieted(plan: InputPlan, model: LoadedModel, runner: ModelRunner) -> InputPlan:
    """The plan, with faint noise if the usual inflates the outputs. Most models are not run."""
    point = plan.traffic[0].extremes[0]
    if not (noisy := plan.plain_noise(point)):
        return plan
    deciding = Dataflow(model.ir).inputs_behind(*enlarging_operands(model.ir))
    if not (names := noisy.intersection(deciding)):
        return plan
    quiet = plan.fainter(names)
    try:
        outputs = runner.run(model.file, quiet.sets_at(point))
    except WorkerError:  # The reference run will say it better.
        return plan
    if not all(array.size for each in outputs for array in each.values()):
        return plan  # A detector that finds nothing cannot be checked.
    most = INFLATION * max(point.elements, *map(_elements, outputs))
    usual = (runner.run(model.file, [feeds])[0] for feeds in plan.sets_at(point))
    try:
        return quiet if any(_elements(each) > most for each in usual) else plan
    except WorkerError:  # It ran out of time or of memory.
        return quiet


def _elements(arrays: Arrays) -> int:
    return sum(array.size for array in arrays.values())
