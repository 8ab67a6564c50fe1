"""Made-up inputs that cause no NaN inside a graph, since runtimes treat one differently."""

from collections.abc import Mapping

from shapebench.check.runner import ModelRunner
from shapebench.check.tapped import TappedGraph
from shapebench.errors import Error
from shapebench.graph.dataflow import Dataflow
from shapebench.graph.hazards import nan_sources
from shapebench.graph.nodes import label
from shapebench.inputs.generate import DOMAINS
from shapebench.inputs.model import LoadedModel
from shapebench.inputs.plan import InputPlan

MOST_INPUTS_APART = 4

Domains = Mapping[str, tuple[float, float]]


def avoiding_nan(plan: InputPlan, model: LoadedModel, runner: ModelRunner) -> InputPlan:
    """The plan, with its floats drawn from where they make the fewest NaN."""
    specs = plan.signature.specs.values()
    floats = {spec.name for spec in specs if "float" in spec.dtype} - plan.given.values.keys()
    if not floats or not nan_sources(model.ir):
        return plan
    point = plan.traffic[0].extremes[0]
    try:
        flow = Dataflow(plan.canonical(model, point)[0])
    except Error:  # The reference run will say it better.
        return plan
    risky = [node.outputs[0] for node in nan_sources(flow.model)]
    names = [name for name in flow.inputs_behind(*risky) if name in floats]
    run = TappedGraph(flow, risky, runner)

    def faults(domains: Domains) -> int:
        traces = map(run, plan.within(domains).sets_at(point))
        return sum(len(trace.not_finite) if trace else len(risky) + 1 for trace in traces)

    best: Domains = {}
    fewest = faults(best) if names else 0
    apart = [[name] for name in names] if 1 < len(names) <= MOST_INPUTS_APART else []
    for group in (*apart, names):
        for domain in DOMAINS:
            if (
                fewest
                and (count := faults(tried := {**best, **dict.fromkeys(group, domain)})) < fewest
            ):
                best, fewest = tried, count
    left = run(plan.within(best).sets_at(point)[0]) if fewest else None
    sources = (
        node for node in nan_sources(flow.model) if left and node.outputs[0] in left.not_finite
    )
    return plan.within(best, next(map(label, sources), ""))
