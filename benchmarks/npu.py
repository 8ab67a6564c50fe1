"""What Qualcomm's compiler leaves to the CPU, untouched and fixed; and OpenVINO's plugin provider.

`python benchmarks/npu.py [qnn] [openvino]` takes about 10 minutes. It needs onnxruntime-qnn and
onnxruntime-ep-openvino. The second part needs a quiet machine with an Intel CPU.
"""

import sys

import corpus
import shapebench
from figures import Figure, conclude, table


def rows(name: str, *backends: str, **keywords: object) -> list[shapebench.Row]:
    keywords |= corpus.keywords(name)
    return shapebench.run(corpus.path(name), backend=backends, dynamic=False, **keywords).rows


def left(row: shapebench.Row) -> str:
    if row.offload is None:
        return f"{row.status}: {row.problem}"
    most = ", ".join(list(row.offload.cpu_operators)[:3])
    return f"{row.offload.cpu_nodes}, {row.offload.partitions}" + f" ({most})" * bool(most)


def qnn() -> Figure:
    found = {name: rows(name, "onnxruntime:provider=qnn") for name in corpus.MODELS}
    lines = ((name, *map(left, pair)) for name, pair in found.items())
    table(("nodes on the CPU, partitions", "untouched", "fixed"), lines)
    fixed = found["minilm"][-1]
    return "fixed minilm", left(fixed), "0 on the CPU", not fixed.offload.cpu_nodes


def openvino() -> Figure:
    plain, plugin = rows("minilm", "onnxruntime", "onnxruntime:provider=openvino", original=False)
    found = f"{plugin.status}, {plugin.time_ms / plain.time_ms:.2f} of the CPU provider's time"
    is_met = plugin.status == "ok" and plugin.facts["artifact"] == "EPContext"
    return "minilm on OpenVINO's plugin", found, "ok, from its EPContext model", is_met


if __name__ == "__main__":
    conclude([part() for part in (qnn, openvino) if part.__name__ in sys.argv or not sys.argv[1:]])
