"""Several `--on`: the whole command on each host in turn, as one result."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from shapebench.analysis.assemble import nothing_measured
from shapebench.config.config import Config
from shapebench.config.hosts import HostAddress
from shapebench.errors import Error
from shapebench.hosts.host import HostError, HostInfo
from shapebench.inputs.source import label_of
from shapebench.progress import Progress, within
from shapebench.results.document import Interrupted, Result
from shapebench.results.suite import as_job, merge

Own = TypeVar("Own", bound=Config)
Task = Callable[[Own, Progress], Result]


def on_each_host(
    task: Task[Own], config: Own, hosts: Sequence[HostAddress], progress: Progress
) -> Result:
    """Raises `Interrupted` if the result is not complete."""
    flags = (word for host in hosts for word in ("--on", host.text))
    config = replace(config, command=(*config.command, *flags))
    if len(hosts) > 1:
        result = _on_several(task, config, hosts, progress)
    else:
        result = task(replace(config, host=next(iter(hosts), None)), progress)
    if not result.complete:
        raise Interrupted(result)
    return result


def _on_several(
    task: Task[Own], config: Own, hosts: Sequence[HostAddress], progress: Progress
) -> Result:
    """An error costs only its host's rows, unless it is the user's on all of them."""
    parts, errors = list[Result](), list[Error]()
    for host in hosts:
        label = f"{config.models.label or label_of(config.models.model)}@{host.name}"
        own = replace(config, host=host, models=replace(config.models, label=label))
        try:
            parts.append(task(own, functools.partial(_step, progress, host.name)))
        except Error as error:
            errors.append(error)
            problem = error.in_one_line().removeprefix(f"{host.name}: ")
            parts.append(nothing_measured(label, problem, HostInfo.unknown(host.name)))
        except KeyboardInterrupt:
            if len(errors) == len(parts):
                raise
            break
        if not parts[-1].complete:
            break
    if len(errors) == len(hosts):
        for mistake in (each for each in errors if not isinstance(each, HostError)):
            raise mistake
    complete = len(parts) == len(hosts) and parts[-1].complete
    settings = next((part for part in parts if part.workloads), parts[0]).settings
    result = merge([as_job(part, "") for part in parts], complete)
    return result.model_copy(update={"settings": settings})


def _step(progress: Progress, host: str, step: str) -> None:
    progress(within(host, step))
