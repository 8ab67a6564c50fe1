"""Made-up inputs that the model takes, found by retrying from the reference's own error."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from shapebench.check.blame import blamed_inputs, failing_nodes
from shapebench.check.original import run_original
from shapebench.check.reference import ReferenceFailed
from shapebench.check.runner import ModelRunner
from shapebench.check.search import hints
from shapebench.containers import is_container
from shapebench.errors import Error
from shapebench.graph.dataflow import Dataflow
from shapebench.graph.nodes import reads
from shapebench.inputs import roles
from shapebench.inputs.guesses import Guess, guesses
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.plan import InputPlan

FEWEST_TRIES, MOST_TRIES, SECONDS = 8, 200, 20.0
"""Between those counts, it gives up after that time."""

Chosen = Mapping[str, Guess]


def runnable(plan: InputPlan, model: LoadedModel, runner: ModelRunner) -> InputPlan:
    """The plan, with other values where it needs them. If none run, the reference run says so."""
    if not (suspects := _suspects(plan, model)):
        return plan

    def failure(chosen: Chosen) -> ReferenceFailed | None:
        tried = plan.guessing(chosen)
        if chosen:
            tried.check_computed_sizes()
        try:
            run_original(runner, model, replace(tried.workload(plan.traffic[0]), spare_checks=()))
        except ReferenceFailed as error:
            return error
        return None

    if (error := failure({})) is None or not error.in_running:
        return plan
    passed, deadline = {_place(model, error)}, time.monotonic() + SECONDS
    pending = _changes(plan, model, error, suspects, {})
    for tries in range(MOST_TRIES):
        late = tries >= FEWEST_TRIES and time.monotonic() > deadline
        if late or runner.pool.closed or (chosen := next(pending, None)) is None:
            break
        with contextlib.suppress(Error):  # The values would make too large a tensor.
            if (error := failure(chosen)) is None:
                return plan.guessing(chosen)
            if error.timed_out:  # Each further try could take as long.
                break
            if (place := _place(model, error)) not in passed:  # Another input may be at fault now.
                passed.add(place)
                others = [name for name in suspects if name not in chosen]
                pending = itertools.chain(_changes(plan, model, error, others, chosen), pending)
    return plan


def _suspects(plan: InputPlan, model: LoadedModel) -> list[str]:
    """The made-up numbers of which the model may take only some. Most models have none."""
    point = plan.traffic[0].extremes[0]

    def is_open(name: str, dtype: str) -> bool:
        if name in plan.typed or roles.is_mask(name) or dtype in ("str", "bool"):
            return False
        if roles.may_be_picky(point.shapes[name]):
            return True
        return "int" in dtype and name not in plan.variations(point).indices

    return [s.name for s in plan.fed(model) if not is_container(s) and is_open(s.name, s.dtype)]


def _place(model: LoadedModel, error: ReferenceFailed) -> object:
    return tuple(failing_nodes(model.ir, error.reason))


def _changes(
    plan: InputPlan,
    model: LoadedModel,
    error: ReferenceFailed,
    suspects: Sequence[str],
    chosen: Chosen,
) -> Iterator[Chosen]:
    """Each of the blamed inputs by itself, so that the others keep their noise. Then together."""
    point, nodes = plan.traffic[0].extremes[0], failing_nodes(model.ir, error.reason)
    blamed = blamed_inputs(model.ir, error.reason, plan.sets_at(point)[0]) if nodes else suspects
    names = [name for name in blamed if name in suspects]
    near = hints(Dataflow(model.ir), [value for node in nodes for value in reads(node)])

    def of(group: Sequence[str]) -> Iterator[Chosen]:
        floats = all("float" in plan.signature.specs[name].dtype for name in group)
        for guess in guesses(error.reason, point.shapes, near, floats):
            yield {**chosen, **dict.fromkeys(group, guess)}

    integers = [name for name in names if "int" in plan.signature.specs[name].dtype]
    groups = dict.fromkeys([*((name,) for name in names), tuple(integers), tuple(names)])
    turns = itertools.zip_longest(*(of(group) for group in groups if group))
    return (change for turn in turns for change in turn if change)
