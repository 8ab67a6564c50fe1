"""What a kept artifact must give again when it is first loaded on another CPU."""

from collections.abc import Sequence
from pathlib import Path

from shapebench.arrays import Arrays
from shapebench.backends.registry import PYTHON
from shapebench.check.equivalence import FP32, QUANTIZED, rule_for
from shapebench.deploy.self_check import write_expected
from shapebench.experiment.rows import RowSpec
from shapebench.hosts.host import HostInfo


def keep_expected(
    artifact: Path,
    spec: RowSpec,
    inputs: Sequence[Arrays],
    outputs: Sequence[Arrays] | None,
    host: HostInfo,
) -> None:
    """`outputs` are the artifact's own. Without them, the reference's serve."""
    case, elsewhere = spec.case, host.remote or PYTHON in spec.backend.spec.options
    ran_here = outputs is not None and not elsewhere
    own = rule_for(case.model.precision, spec.backend.precision)
    rule = QUANTIZED if case.kinds.weight_only else own
    results = case.expected.outputs if outputs is None else outputs
    steady = [{n: a for n, a in each.items() if n not in case.reference.random} for each in results]
    limit = max(rule.limit, case.tolerance or 0)
    write_expected(artifact, inputs, steady, limit=limit, lossy=rule is not FP32, ran_here=ran_here)
