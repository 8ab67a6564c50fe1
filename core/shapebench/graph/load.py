"""Opening a model without reading its weights."""

import logging
import mmap
import os
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from shapebench.errors import Error
from shapebench.graph import maps, protos, wire
from shapebench.graph.nodes import collector_paused
from shapebench.graph.size_limits import extent_of
from shapebench.limits import Limits

# onnx-ir logs faults that we report ourselves, and the core prints nothing.
logging.getLogger("onnx_ir").addHandler(logging.NullHandler())

_EXPORT = "Export it to ONNX first."
# What people mistake for an ONNX model: an offset, the bytes there, what it is, and the remedy.
_LOOKALIKES = [
    (0, b"version https://git-lfs", "a Git LFS pointer", "Fetch the model with `git lfs pull`."),
    (0, b"<!doctype", "an HTML page", "Download the raw file, not the page that shows it."),
    (0, b"<html", "an HTML page", "Download the raw file, not the page that shows it."),
    (0, b"pk\x03\x04", "a zip archive or a PyTorch file", "Unpack it, or export it to ONNX."),
    (0, b"\x80\x02", "a PyTorch file or another pickle", _EXPORT),
    (0, b"\x80\x04", "a PyTorch file or another pickle", _EXPORT),
    (0, b"\x1f\x8b", "a gzip archive", "Unpack it first."),
    (0, b"gguf", "a GGUF file", _EXPORT),
    (0, b"\x89hdf", "an HDF5 or Keras file", _EXPORT),
    (4, b"tfl3", "a TFLite model", _EXPORT),
    (4, b"ortm", "in ONNX Runtime's own format", "Use the .onnx file that it was made from."),
    (8, b'{"', "a safetensors file", _EXPORT),
]


def load(path: Path, limits: Limits | None = None) -> ir.Model:
    """Read a model. Large tensors stay in their files, which must outlive the result.

    Dimensions written as `?` or -1 become blank, and the weights that files before IR version 4
    list as inputs become plain constants.
    """
    proto = outline(path, str(path.resolve()))
    if limits:
        nodes, depth = extent_of(proto)
        limits.check("nodes", nodes, f"{path} has {nodes} nodes")
        limits.check("depth", depth, f"{path} has subgraphs {depth} deep")
    _mend_text(proto, path)
    files = _locate_weights(proto, path)
    _normalize(proto)
    _check_support(proto, path)
    try:
        with collector_paused():
            model = ir.serde.deserialize_model(proto)
    except Exception as error:  # onnx-ir wraps the cause once for each level of the model.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = str(cause).partition("\n")[0][:200]
        raise Error(f"{path} is not a valid ONNX model", reason, "Export it again.") from error
    model.meta["weight_files"] = files
    return model


def weight_files(model: ir.Model) -> list[Path]:
    """The external data files that a loaded model came with, apart from its own file."""
    return list(model.meta.get("weight_files", ()))


def weight_locations(path: Path) -> list[str]:
    """The external data files as the model names them, whether or not they are there."""
    own = str(path.resolve())
    tensors = protos.external_tensors(outline(path, own))
    return sorted({protos.location_of(tensor).value for tensor in tensors} - {own})


def outline(path: Path, location: str) -> onnx.ModelProto:
    """The model as it is written, with each large tensor a reference into the file `location`."""
    if path.is_dir():
        raise Error(f"{path} is a folder", "Name the .onnx file in it.")
    proto = onnx.ModelProto()
    try:
        with path.open("rb") as file:
            if not (head := file.read(256)):
                raise Error(f"{path} is empty", "Download or export it again.")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                proto.ParseFromString(wire.without_weights(data, location))
    except FileNotFoundError:
        raise Error(f"there is no file {path}", "Check the path.") from None
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}", "Name a readable file.") from error
    except (ValueError, DecodeError, RecursionError) as error:
        if isinstance(error, RecursionError) or "MaxDepth" in str(error):
            cause = f"{path} nests subgraphs deeper than protobuf can read"
            raise Error(cause, "Export it with fewer than 30 levels of If and Loop.") from None
        raise _not_a_model(path, head) from None
    if not proto.graph.output or (proto.ir_version >= 3 and not proto.opset_import):
        raise _not_a_model(path, head)
    return proto


def _not_a_model(path: Path, head: bytes) -> Error:
    for offset, magic, what, remedy in _LOOKALIKES:
        if head[offset:].lstrip().lower().startswith(magic):
            return Error(f"{path} is {what}, not an ONNX model", remedy)
    if head.startswith(b"\x08"):  # Every model begins with its IR version.
        return Error(f"{path} is cut off or damaged", "Download or export it again.")
    return Error(f"{path} is not an ONNX model", "Name a .onnx file.")


def _check_support(proto: onnx.ModelProto, path: Path) -> None:
    # Of a later opset nothing is known, not even which operators it leaves as they were.
    newest = onnx.defs.onnx_opset_version()
    for opset in proto.opset_import:
        if opset.domain == "" and opset.version > newest:
            raise Error(
                f"{path} is at opset {opset.version}, and the installed onnx stops at {newest}",
                "Export it at an older opset, or upgrade onnx and onnxruntime.",
            )


def _mend_text(proto: onnx.ModelProto, path: Path) -> None:
    """Protobuf hands over text that is not UTF-8 as bytes, and will not take it back."""
    labels: list[tuple[object, str]] = [(proto, "producer_name"), (proto, "doc_string")]
    for graph in protos.graphs_in(proto):
        labels += [(each, key) for each in (graph, *graph.node) for key in ("name", "doc_string")]
        names: list[object] = [name for node in graph.node for name in node.output]
        names += [each.name for each in (*graph.input, *graph.initializer)]
        if garbled := [name for name in names if isinstance(name, bytes)]:
            cause = f"the tensor name {garbled[0]!r} in {path} is not UTF-8"
            raise Error(cause, "Download or export the model again.")
    for message, key in labels:
        if isinstance(text := getattr(message, key), bytes):
            setattr(message, key, text.decode(errors="backslashreplace"))


def _locate_weights(proto: onnx.ModelProto, path: Path) -> list[Path]:
    """Check each external tensor's place and make it absolute. Return the files but our own."""
    own = path.resolve()
    files = {str(own): own}
    for tensor in protos.external_tensors(proto):
        entry = protos.location_of(tensor)
        if entry.value not in files:
            files[entry.value] = _weight_file(entry.value, path)
        file = files[entry.value]
        entry.value = str(file)
        try:
            lazy = ir.serde.deserialize_tensor(tensor)
            assert isinstance(lazy, ir.ExternalTensor)
            whole = lazy.length in (None, lazy.nbytes)
            whole &= (lazy.offset or 0) + lazy.nbytes <= file.stat().st_size
        except (ir.serde.SerdeError, TypeError):  # onnx-ir trips over its own message.
            whole = False
        if not whole:
            cause = f"the weights '{tensor.name}' in {file} are cut off or damaged"
            raise Error(cause, "Download or export the model again.")
    return sorted(set(files.values()) - {own})


def _weight_file(location: str, model: Path) -> Path:
    file = model.absolute().parent / location
    homes = [model.parent.resolve(), model.resolve().parent]
    # Hugging Face's cache links each file into its repository's blobs, or those that all share.
    for folder in model.absolute().parents:
        if folder.name == "snapshots" and folder.parent.name.startswith("models--"):
            homes += [(above / "blobs").resolve() for above in folder.parents[:2]]
    if not any(Path(os.path.realpath(file)).is_relative_to(home) for home in homes):
        cause = f"{model} keeps weights outside its folder, in {location}"
        raise Error(cause, "Save the model with its weights beside it.")
    if not file.is_file():
        raise Error(f"the weights of {model} are missing", f"Put {location} beside the model.")
    return file


def _normalize(proto: onnx.ModelProto) -> None:
    if not proto.opset_import:
        proto.opset_import.add(domain="", version=1)
    for opset in proto.opset_import:
        if opset.domain == "ai.onnx":
            opset.domain = ""
    # onnx-ir has no sparse tensors.
    for attribute in protos.attributes_in(proto):
        if attribute.name == "sparse_value":
            attribute.CopyFrom(onnx.helper.make_attribute("value", _dense(attribute.sparse_tensor)))
    for graph in list(protos.graphs_in(proto)):
        graph.initializer.extend(_dense(sparse) for sparse in graph.sparse_initializer)
        graph.ClearField("sparse_initializer")
        if proto.ir_version < 4:
            weights = {tensor.name for tensor in graph.initializer}
            for index in reversed(range(len(graph.input))):
                if graph.input[index].name in weights:
                    del graph.input[index]
        for value in (*graph.input, *graph.output, *graph.value_info):
            maps.hide_maps(value.type)
            for dim in value.type.tensor_type.shape.dim:
                if dim.dim_value < 0 or (
                    dim.HasField("dim_param") and dim.dim_param.strip() in ("", "?", "-1", "None")
                ):
                    dim.ClearField("value")
    proto.ir_version = max(proto.ir_version, 4)


def _dense(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    values, places = map(onnx.numpy_helper.to_array, (sparse.values, sparse.indices))
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    if places.ndim == 1:
        dense.flat[places] = values
    else:
        dense[tuple(places.T)] = values
    return onnx.numpy_helper.from_array(dense, sparse.values.name)
