"""The plan of a model's inputs, with no worker."""

from shapebench.config.config import Config
from shapebench.config.inputs import InputConfig
from shapebench.config.models import ModelsConfig
from shapebench.inputs.model import load_models
from shapebench.inputs.plan import InputPlan
from shapebench.workers.reference_tools import run_node


def plan(path, requests=None, **options):
    inputs = InputConfig.parse(options, requests)
    config = Config(command=("run",), models=ModelsConfig.parse(path), inputs=inputs)
    return InputPlan(load_models(config), config, run_node)
