"""A file for each large weight, so that several builds of a model store and map it once."""

from pathlib import Path
from typing import Any, BinaryIO

from shapebench_onnxruntime.tied import share_tied_weights

_SHARED_BYTES = _ALIGNMENT = 2**16
_PREPACKED = "prepacked"
"""An entry of external data: `KEY|OFFSET;LENGTH;CHECKSUM|...`, for a kernel's own layout."""


def split_weights(model: Path, weights: Path, share_tied: bool = False) -> None:
    import onnx

    if not weights.exists():
        return
    proto = onnx.load(model, load_external_data=False)
    if share_tied:
        share_tied_weights(proto.graph, model.parent)
    with weights.open("rb") as source:
        for number, tensor in enumerate(_initializers(proto.graph)):
            if tensor.external_data:
                _move(tensor, source, model.with_name(f"weight-{number}.bin"))
    model.write_bytes(proto.SerializeToString())
    weights.unlink()


def _initializers(graph: Any) -> list[Any]:
    bodies = (each.g for node in graph.node for each in node.attribute if each.HasField("g"))
    return [*graph.initializer, *(tensor for body in bodies for tensor in _initializers(body))]


def _move(tensor: Any, source: BinaryIO, target: Path) -> None:
    def read(offset: str, length: str) -> bytes:
        source.seek(int(offset))
        return source.read(int(length))

    entries = {entry.key: entry.value for entry in tensor.external_data}
    data = read(entries.get("offset", "0"), entries["length"])
    tensor.ClearField("external_data")
    if len(data) < _SHARED_BYTES:
        tensor.ClearField("data_location")
        tensor.raw_data = data
        return
    with target.open("wb") as file:

        def moved(blob: str) -> str:
            offset, length, checksum = blob.split(";")
            file.write(bytes(-file.tell() % _ALIGNMENT))
            place = file.tell()
            file.write(read(offset, length))
            return f"{place};{length};{checksum}"

        file.write(data)
        for key in (key for key in entries if key.startswith(_PREPACKED)):
            kernel, *blobs = entries[key].split("|")
            entries[key] = "|".join([kernel, *map(moved, blobs)])
    for key, value in (entries | {"location": target.name, "offset": "0"}).items():
        tensor.external_data.add(key=key, value=value)
