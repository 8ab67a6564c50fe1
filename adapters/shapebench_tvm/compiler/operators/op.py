"""An ONNX node, as a rule sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import onnx
import onnx_ir as ir

from shapebench.backend import Unsupported
from shapebench_tvm.compiler.cpu_target import CpuTarget
from shapebench_tvm.compiler.tensors.known import known
from shapebench_tvm.compiler.tensors.sizes import Size
from shapebench_tvm.compiler.tensors.tensor import Tensor

Rule: TypeAlias = Callable[["Op"], Tensor | Sequence[Tensor] | None]
"""It returns None to leave the node to TVM's own importer."""
Rules: TypeAlias = Mapping[str, Rule]


@dataclass(frozen=True)
class Op:
    node: ir.Node
    inputs: Sequence[Tensor | None]
    opset: int
    cpu: CpuTarget
    _read: set[str] = field(default_factory=set)

    def __getitem__(self, position: int) -> Tensor:
        if (x := self.optional(position)) is None:
            raise self.refuse(f"no input {position}")
        return x

    def optional(self, position: int) -> Tensor | None:
        return self.inputs[position] if position < len(self.inputs) else None

    @property
    def tensors(self) -> list[Tensor]:
        return [x for x in self.inputs if x is not None]

    @property
    def label(self) -> str:
        return f"{self.node.op_type} '{self.node.name}'"

    def get(self, name: str, default: Any = None) -> Any:
        """A rule must ask before it returns, and not while its kernel is written."""
        self._read.add(name)
        attribute = self.node.attributes.get(name)
        return default if attribute is None else attribute.value

    def ignore(self, *names: str) -> None:
        """For attributes that change nothing, or say only what the shapes do."""
        self._read.update(names)

    def refuse_unread(self) -> None:
        """So that no rule is wrong by omission, as when ONNX adds an attribute."""
        for name in sorted(self.node.attributes.keys() - self._read):
            given = ir.to_proto(self.node.attributes[name])
            known = onnx.defs.get_schema(self.node.op_type, self.opset).attributes.get(name)
            value = onnx.helper.get_attribute_value
            if not (
                known and known.default_value.type and value(known.default_value) == value(given)
            ):
                raise self.refuse(f"the attribute {name}={self.get(name)}")

    def axis(self, default: int, rank: int | None = None) -> int:
        axis: int = self.get("axis", default)
        return axis + (self[0].rank if rank is None else rank) * (axis < 0)

    def numbers(self, position: int, attribute: str = "") -> list[Size]:
        """Sizes or axes, which older opsets may give as an attribute. Empty if there are none."""
        if (x := self.optional(position)) is None:
            return list(self.get(attribute, ()))
        if (values := known(x)) is None:
            raise self.refuse(f"an input {position} that only a run can tell")
        return values

    def refuse(self, what: str) -> Unsupported:
        return Unsupported(f"{self.label} has {what}")
