"""Nodes that have several results, and no kernel of their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from shapebench_tvm.compiler.tensors.scalars import Expr
from shapebench_tvm.compiler.tensors.sizes import Check
from shapebench_tvm.compiler.tensors.tensor import Node, Tensor


@dataclass(frozen=True)
class Body:
    """A graph or a branch."""

    results: Sequence[Tensor]
    """Each is flat."""
    checks: Sequence[Check]


@dataclass(eq=False, kw_only=True)
class Branches(Node):
    """An If. It reads its condition, and then all that its branches take from outside."""

    then: Body
    otherwise: Body


@dataclass(eq=False, kw_only=True)
class Imported(Node):
    """An operator that is left to TVM."""

    convert: Callable[[Any, list[Expr]], Expr]
    """From a Relax builder and what the node reads, a tuple."""


@dataclass(eq=False, kw_only=True)
class Item(Node):
    """One result of the node that it reads."""

    number: int


def items(whole: Node, like: Sequence[Tensor]) -> list[Tensor]:
    """Its results, which have these shapes and types."""
    return [
        Item(shape=x.shape, dtype=x.dtype, name="", reads=(whole.tensor,), number=number).tensor
        for number, x in enumerate(like)
    ]
