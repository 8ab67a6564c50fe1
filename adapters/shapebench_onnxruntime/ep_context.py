"""A provider that compiles saves its work as EPContext nodes. Others pass over these settings."""

from pathlib import Path

from shapebench_onnxruntime.outline import read_nodes


def saving_to(model: Path, weights: str) -> dict[str, str]:
    """`weights` names the file for those of the nodes that stay on the CPU."""
    return {
        "ep.context_enable": "1",
        "ep.context_file_path": str(model),
        "ep.context_model_external_initializers_file_name": weights,
    }


def was_saved(model: Path) -> bool:
    return model.exists() and any(node.op == "EPContext" for node in read_nodes(model))
