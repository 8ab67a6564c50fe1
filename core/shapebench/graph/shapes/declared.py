"""Behind an operator that nothing here knows, the sizes that the model declares are all there is.

Elsewhere they are thrown away, as they are often stale.
"""

from collections.abc import Iterable, Mapping

import onnx_ir as ir

from shapebench.graph.nodes import operands, results
from shapebench.graph.shapes.sizes import Dims, Size, is_static, symbols_in
from shapebench.graph.shapes.state import InferenceState

_KNOWN_DOMAINS = ("", "ai.onnx.ml", "com.microsoft")


def meanings(inputs: Iterable[ir.Value], state: InferenceState) -> Mapping[str, Size] | None:
    """The size that each declared name now has. None if a declared size was changed."""
    found: dict[str, set[Size]] = {}
    for value in inputs:
        for declared, size in zip(value.shape or (), state.shape(value) or (), strict=False):
            if isinstance(declared, int) and declared != size:
                return None
            if not isinstance(declared, int) and declared.value:
                found.setdefault(declared.value, set()).add(size)
    return {name: sizes.pop() for name, sizes in found.items() if len(sizes) == 1}


def believe(node: ir.Node, state: InferenceState) -> None:
    """Fill in what inference left open of the node's outputs."""
    behind = state.behind_custom
    if node.domain in _KNOWN_DOMAINS and not (behind and behind.intersection(operands(node))):
        return
    for value in results(node):
        if isinstance(value.type, ir.TensorType):
            state.shapes[value] = _merged(state.shape(value), value.shape, state)
        if not is_static(state.shape(value)):
            behind.add(value)


def _merged(found: Dims | None, shape: ir.Shape | None, state: InferenceState) -> Dims | None:
    if shape is None or (names := state.declared_names) is None:
        return found
    declared = tuple(dim if isinstance(dim, int) else names.get(dim.value or "") for dim in shape)
    if found is None or len(found) != len(declared):
        return declared if found is None else found
    made = set(state.symbols.made)
    return tuple(
        said if said is not None and (size is None or made & symbols_in(size)) else size
        for size, said in zip(found, declared, strict=True)
    )
