"""Sizes written as arithmetic on symbols, such as `past + seq`."""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: Fraction,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "min": min,
    "max": max,
}


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> ast.expr:
    return ast.parse(text.strip(), mode="eval").body


def symbols_in(text: str) -> list[str] | None:
    """The symbols of an expression, or None if the text is not one."""

    def walk(node: ast.expr) -> list[str]:
        match node:
            case ast.Name(name):
                return [name]
            case ast.Constant(int()):
                return []
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return walk(left) + walk(right)
            case ast.Call(ast.Name(name), arguments, []) if name.lower() in FUNCTIONS:
                return [symbol for argument in arguments for symbol in walk(argument)]
        raise ValueError(text)

    try:
        return list(dict.fromkeys(walk(_parse(text))))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def evaluate(text: str, sizes: Mapping[str, int]) -> int:
    """The value of a symbol or an expression. KeyError names a symbol that has no size."""
    if text in sizes or symbols_in(text) is None:
        return sizes[text]

    def value(node: Any) -> Any:
        if isinstance(node, ast.BinOp):
            return OPERATORS[type(node.op)](value(node.left), value(node.right))
        if isinstance(node, ast.Call):
            return FUNCTIONS[node.func.id.lower()](*map(value, node.args))  # type: ignore[attr-defined]
        return sizes[node.id] if isinstance(node, ast.Name) else node.value

    return math.floor(Fraction(value(_parse(text))))
