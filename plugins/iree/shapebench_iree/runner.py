"""Running a compiled module with IREE's runtime alone."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

MODULE, PORTS = "model.vmfb", "iree.json"


def open_model(folder: Path, threads: int) -> Callable[[Mapping[str, Any]], list[Any]]:
    """With more than one thread, the first model of a process sets the size of the pool."""
    import iree.runtime as rt

    ports = json.loads((folder / PORTS).read_text(encoding="utf-8"))
    names, dtypes = ports["inputs"], [np.dtype(name) for name in ports["outputs"]]
    # --task_topology_group_count would move its workers off the cores that we may use.
    rt.flags.parse_flags(f"--task_topology_max_group_count={threads}")
    config = rt.Config("local-sync" if threads == 1 else "local-task")
    main = rt.load_vm_module(
        rt.VmModule.mmap(config.vm_instance, str(folder / MODULE)), config
    ).main

    def run(feeds: Mapping[str, Any]) -> list[Any]:
        results = main(*[feeds[name] for name in names])
        outputs = results if isinstance(results, tuple) else [results]
        # A view of the device's buffer crashes the process if it outlives the device, so we copy.
        arrays = [each.to_host().copy() for each in outputs]
        # IREE's integers have no sign, so uint8 would come back as int8.
        return [array.view(dtype) for array, dtype in zip(arrays, dtypes, strict=True)]

    return run
