"""What a kept artifact must give again when it is first loaded on another CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from shapebench.arrays import Arrays
from shapebench.backends.registry import PYTHON
from shapebench.check.equivalence import FP32, QUANTIZED, rule_for
from shapebench.deploy.self_check import write_expected
from shapebench.experiment.rows import RowSpec
from shapebench.hosts.host import HostInfo


@dataclass(frozen=True)
class Expected:
    outputs: Sequence[Arrays]
    limit: float
    lossy: bool

    @classmethod
    def of(cls, spec: RowSpec, outputs: Sequence[Arrays] | None) -> Self:
        """`outputs` are the artifact's own. Without them, the reference's serve."""
        case = spec.case
        own = rule_for(case.model.precision, spec.backend.precision)
        rule = QUANTIZED if case.kinds.weight_only else own
        results = case.expected.outputs if outputs is None else outputs
        random, lossy = case.reference.random, rule is not FP32
        steady = [{n: a for n, a in each.items() if n not in random} for each in results]
        limit = max(rule.limit, case.tolerance or 0)
        return cls(steady, limit, lossy)


def keep_expected(
    artifact: Path,
    spec: RowSpec,
    inputs: Sequence[Arrays],
    outputs: Sequence[Arrays] | None,
    host: HostInfo,
) -> None:
    elsewhere = host.remote or PYTHON in spec.backend.spec.options
    ran_here, want = outputs is not None and not elsewhere, Expected.of(spec, outputs)
    write_expected(
        artifact, inputs, want.outputs, limit=want.limit, lossy=want.lossy, ran_here=ran_here
    )
