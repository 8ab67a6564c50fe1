"""Kernels as C functions, by TVM's code generator."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import tirx

from shapebench_tvm.compiler.pipeline import register_lowerings
from shapebench_tvm.compiler.schedules.kernel import sequence
from shapebench_tvm.static_c import syntax
from shapebench_tvm.static_c.scalarize import Scalarizer
from shapebench_tvm.static_c.weights import Weight

HELPERS = """\
/* GCC makes vectors of the loops over lanes, unless it first unrolls them or calls memcpy. */
#if defined(__GNUC__) && __GNUC__ >= 8 && !defined(__clang__)
#pragma GCC optimize("no-tree-loop-distribute-patterns", "wrapv")
#define VECTOR _Pragma("GCC unroll 1")
#else
#define VECTOR
#endif

static inline uint32_t float_to_bits(float value) {
  return (union { float value; uint32_t bits; }){.value = value}.bits;
}

static inline float bits_to_float(uint32_t bits) {
  return (union { float value; uint32_t bits; }){.bits = bits}.value;
}
"""


class Kernels:
    """Each returns 0, or the place in `errors` of what is wrong."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._errors, self._literals = {"no error": 0}, dict[str, str]()
        self._functions: dict[str, Any] = {}
        self._names: dict[int, list[str]] = {}
        self._can_fail = False

    @property
    def errors(self) -> Sequence[str]:
        return list(self._errors)

    def status_of(self, problem: str) -> int:
        self._can_fail = True
        return self._errors.setdefault(problem, len(self._errors))

    def add(self, kind: str, kernel: Any, weights: Mapping[int, Weight]) -> tuple[str, bool]:
        """Its name, and whether it can fail. `weights` are by their places among its parameters."""
        parameters, declarations, narrow = [], [], {}
        for place, parameter in enumerate(kernel.params):
            if not isinstance(parameter.ty, tirx.BufferType):
                parameters.append(parameter)
                continue
            buffer = parameter
            if weight := weights.get(place):
                buffer = tirx.decl_buffer([1], weight.stored.dtype.name, "data", layout=None)
                narrow[parameter] = buffer, weight.offset
            syntax.c_type(str(buffer.dtype))
            element = tvm.ir.PointerType(tvm.ir.PrimType(str(buffer.dtype)))
            parameters.append(tirx.Var("out" if place == len(kernel.params) - 1 else "in", element))
            declarations.append(tirx.DeclBuffer(buffer, data=parameters[-1]))
        self._can_fail = False
        body = Scalarizer(narrow, self.status_of, self._literal).body(kernel.body)
        body = sequence([*declarations, body, tirx.Return(tirx.const(0, "int32"))])
        function = tirx.PrimFunc(parameters, body, tvm.ir.PrimType("int32"))
        return self._named(kind, function), self._can_fail

    def source(self) -> tuple[list[str], list[str]]:
        """Their declarations and their definitions."""
        register_lowerings()
        target, module = tvm.target.Target("c"), tvm.IRModule()
        for name, function in self._functions.items():
            module[name] = function.with_attr({"global_symbol": name, "target": target})
        module = tirx.transform.LowerIntrin()(module)
        text = tvm.get_global_func("target.build.c")(module, target).inspect_source()
        # All but the definitions is there for TVM's runtime.
        found = re.findall(
            r"^TVM_DLL (int32_t \w+)\((.*)\) (\{\n(?:.*\n)*?\})$", text, re.MULTILINE
        )
        assert len(found) == len(self._functions)
        spellings = {name: literal for literal, name in self._literals.items()}
        declarations, definitions = [], []
        for name, parameters, body in sorted(found, key=lambda each: each[0]):
            parameters = re.sub(r"(\w+)\* (in)", r"const \1* \2", parameters)
            declarations.append(f"{name}({parameters});")
            body = re.sub(r"(literal\d+)\(\)", lambda call: spellings[call[1]], body)
            body = re.sub(r"alignas\(\d+\) ", "", body)
            body = body.replace("for (int32_t lane", "VECTOR for (int32_t lane")
            definitions.append(f"{name}({parameters.replace('* ', ' *restrict ')}) {body}\n")
        return declarations, definitions

    def _named(self, kind: str, function: Any) -> str:
        """Equal kernels share one function."""
        alike = self._names.setdefault(tvm_ffi.structural_hash(function), [])
        for name in alike:
            if tvm_ffi.structural_equal(self._functions[name], function):
                return name
        alike.append(name := f"{self._prefix}_{kind}{len(self._functions)}")
        self._functions[name] = function
        return name

    def _literal(self, text: str) -> str:
        return self._literals.setdefault(text, f"literal{len(self._literals)}")
