"""What becomes of a model with sequences, maps or optionals on a backend that takes none."""

from shapebench.artifacts.builder import Artifact
from shapebench.backend import Unsupported
from shapebench.containers import is_container
from shapebench.errors import listing
from shapebench.graph.passes.drop_zipmaps import zipmap_behind
from shapebench.inputs.model import LoadedModel


def only_zipmaps(model: LoadedModel) -> bool:
    """Whether it has any ZipMap to leave out. Raises `Unsupported` if that would not be enough."""
    zipped = {value.name for value in model.ir.graph.outputs if zipmap_behind(value)}
    for port in filter(is_container, (*model.inputs, *model.outputs)):
        if port.name not in zipped:
            raise Unsupported(f"it takes only tensors, and '{port.name}' is a {port.dtype}")
    return bool(zipped)


def telling_of_zipmaps(artifact: Artifact, model: LoadedModel) -> Artifact:
    """Its row does less work than those that make the maps, and its users get another type."""
    tensors = {port.name for port in artifact.manifest.outputs if not is_container(port)}
    names = [
        f"'{port.name}'" for port in model.outputs if is_container(port) and port.name in tensors
    ]
    if not names:
        return artifact
    remark = (
        f"It takes no maps, so the ZipMap was left out, of the timing too: {listing(names)} is the "
        "tensor behind it, with a column for each key in sorted order."
    )
    return artifact.remarking(remark)
