"""A provider that compiles saves its work as EPContext nodes. Others pass over these settings."""

from dataclasses import replace
from pathlib import Path

from shapebench_onnxruntime.outline import read_nodes
from shapebench_onnxruntime.providers import TENSORRT, Provider


def saving_to(model: Path, weights: str) -> dict[str, str]:
    """`weights` names the file for those of the nodes that stay on the CPU."""
    return {
        "ep.context_enable": "1",
        "ep.context_file_path": str(model),
        "ep.context_model_external_initializers_file_name": weights,
    }


def saving(provider: Provider, model: Path) -> Provider:
    """TensorRT's has settings of its own for that. They serve only where every shape is fixed."""
    own = {
        "trt_dump_ep_context_model": "True",
        "trt_ep_context_file_path": str(model),
        "trt_ep_context_embed_mode": "1",
    }
    return (
        replace(provider, settings={**own, **provider.settings})
        if provider.name == TENSORRT
        else provider
    )


def was_saved(model: Path) -> bool:
    return model.exists() and any(node.op == "EPContext" for node in read_nodes(model))
