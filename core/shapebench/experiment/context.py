"""The one set-up: a command's workers, its models, and the plan of its inputs."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from shapebench.backend import Resources
from shapebench.backends.info import BackendInfo
from shapebench.check.domains import avoiding_nan
from shapebench.check.loudness import quieted
from shapebench.check.prompt import prompted
from shapebench.check.runnable import runnable
from shapebench.check.runner import ModelRunner, NodeRunner
from shapebench.config.config import Config
from shapebench.errors import Error
from shapebench.findings.finding import Finding
from shapebench.findings.graph import OpsetUpgraded
from shapebench.graph import properties
from shapebench.graph.load import weight_locations
from shapebench.graph.passes.upgrade_legacy import OLDEST
from shapebench.hosts.local import LocalHost
from shapebench.inputs.model import LoadedModel, load_models
from shapebench.inputs.plan import InputPlan
from shapebench.progress import Progress, silent
from shapebench.workers.pool import WorkerPool
from shapebench.workers.probe import start_probes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunContext:
    config: Config
    progress: Progress
    pool: WorkerPool
    """On the host that rows run on. Its `local` serves for graphs and the reference."""
    resources: Resources
    reference: ModelRunner
    run_node: NodeRunner
    models: Sequence[LoadedModel]
    await_probes: Callable[[], list[BackendInfo]]

    @property
    def subject(self) -> LoadedModel:
        return next(model for model in self.models if model.role == "subject")

    @functools.cached_property
    def plan(self) -> InputPlan:
        plan = InputPlan(self.models, self.config, self.run_node)
        if not self.config.verify:
            return plan
        plan.check_computed_sizes()
        # A NaN that only a new export makes is its fault, and must not be avoided.
        judge = next((model for model in self.models if model.role == "baseline"), self.subject)
        for improved in (quieted, runnable, prompted, avoiding_nan):
            plan = improved(plan, judge, self.reference)
        return plan

    def require_times(self, what: str) -> None:
        if (host := self.pool.host.describe()).emulated:
            raise Error(f"{what} needs times, and {host.id} is emulated", "Use real hardware.")

    def findings(self) -> list[Finding]:
        """Of the set-up itself, so far."""
        upgraded = [
            OpsetUpgraded(model.label, opset)
            for model in self.models
            if (opset := properties.opset(model.ir)) < OLDEST
            and any(not node.domain for node in properties.all_nodes(model.ir))
        ]
        return [*self.plan.findings(), *upgraded, *self.run_node.crashes]

    @functools.cached_property
    def backends(self) -> Sequence[BackendInfo]:
        """In the configuration's order. Bad input is best found before this waits for them."""
        return self.await_probes()


@contextmanager
def open_context(
    config: Config,
    progress: Progress = silent,
    models: Sequence[LoadedModel] = (),
) -> Iterator[RunContext]:
    """Workers import their runtimes while the models are read. None outlives the block."""

    def step(text: str) -> None:
        logger.info("%s", text)
        progress(text)

    with _open_pool(config, progress) as pool:
        threads = config.threads or max(pool.host.fast_cores(), config.concurrency)
        reference = ModelRunner(pool.local, config.reference, min(threads, pool.local.host.cores()))
        if config.verify:
            reference.start()
        await_probes = start_probes(pool, config.backends, to_build=True)
        if config.backends and not models:
            step("Reading the model")
        models = models or load_models(config, progress)
        resources, run_node = Resources(threads, config.concurrency), NodeRunner(pool.local)
        yield RunContext(config, step, pool, resources, reference, run_node, models, await_probes)


@contextmanager
def _open_pool(config: Config, progress: Progress) -> Iterator[WorkerPool]:
    address, timeout, libraries = config.host, config.timeout, config.inputs.op_libraries
    if not (address and address.prefix):
        with WorkerPool(LocalHost(address.name if address else None), timeout, libraries) as pool:
            yield pool
        return
    from shapebench.hosts.remote.host import RemoteHost, Route  # Most commands can do without.

    route = Route(address.name, address.prefix, address.is_ssh)
    with (
        RemoteHost(
            route, config.backends, address.python, timeout, weight_locations, progress
        ) as host,
        WorkerPool(LocalHost(), timeout, libraries) as local,
        WorkerPool(host, timeout, libraries, local) as pool,
    ):
        yield pool
