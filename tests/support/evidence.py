"""The stages of `run` that decide what is checked, with nothing built or timed."""

import contextlib

from shapebench.config.config import Config
from shapebench.config.inputs import InputConfig
from shapebench.config.models import ModelsConfig
from shapebench.experiment.baseline import compare_outputs
from shapebench.experiment.build import Builder
from shapebench.experiment.cases import prepare_cases
from shapebench.experiment.context import open_context


@contextlib.contextmanager
def prepared(model, baseline=None, **options):
    models = ModelsConfig.parse(model, None, None, baseline, None)
    config = Config(command=("run",), models=models, inputs=InputConfig.parse(options), threads=1)
    with open_context(config) as context, Builder(context) as builder:
        yield prepare_cases(context, builder, static=True, dynamic=False), context


def gate(new, old, **options):
    """What the gate finds about the outputs."""
    with prepared(new, old, **options) as (cases, context):
        (found,) = compare_outputs(cases, context).outputs.values()
        return found
