"""Replace each call to one of the model's own functions with the function's body."""

import onnx_ir as ir

from shapebench.errors import Error
from shapebench.graph.passes.pin_outputs import pin_outputs
from shapebench.graph.shapes.schemas import schema


def inline_functions(model: ir.Model) -> int:
    """Return how many functions there were. The model's outputs must be pinned."""
    count = len(model.functions)
    if not count:
        return 0
    from onnx_ir.passes.common import InlinePass  # Slow to import, and rarely needed.

    for function in model.functions.values():
        _adopt_opset(function, model)
        # The inliner renames what a function returns, even if that is the caller's input.
        pin_outputs(function.graph)
        function.sort()
    try:
        InlinePass()(model)
    except (ir.passes.PassError, ir.passes.InvariantError, ValueError, RecursionError) as error:
        cause = str(error.__cause__ or error)
        raise Error("the model's functions are not valid", cause, "Export it again.") from error
    model.functions.clear()
    used = {node.domain for node in model.graph.all_nodes()} | {""}
    for domain in set(model.opset_imports) - used:
        del model.opset_imports[domain]
    return count


def _adopt_opset(function: ir.Function, model: ir.Model) -> None:
    """A function may name another opset than the model, if its operators are the same in both."""
    for domain, own in list(function.opset_imports.items()):
        wanted = model.opset_imports.setdefault(domain, own)
        for node in function.all_nodes():
            old, new = (schema(node.op_type, opset, domain) for opset in (own, wanted))
            if (
                node.domain == domain
                and old
                and (not new or old.since_version != new.since_version)
            ):
                raise Error(
                    f"the function '{function.name}' is at opset {own}, and the model at {wanted}",
                    f"{node.op_type} differs between the two. Export the model at one opset.",
                )
        function.opset_imports[domain] = wanted
