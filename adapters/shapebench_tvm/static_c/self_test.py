"""`example.c`, which runs the model once and compares it with stored outputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapebench.backend import Example
from shapebench_tvm.static_c import syntax
from shapebench_tvm.static_c.interface import Interface

_CHECKS = """\
/* The error so far, with one more value's. */
static inline double add_error(double error, double got, double want, double rounding) {
  if (got == want || (isnan(got) && isnan(want))) return error;
  if (isfinite(want) && fabs(want) >= FILL_VALUE && fabs(got - want) <= LIMIT * fabs(want)) {
    return error;
  }
  double own = isfinite(got - want) ? fmax(fabs(got - want) - rounding, 0) : INFINITY;
  return BY_RMS ? hypot(error, own) : fmax(error, own);
}

static bool report(const char *name, bool is_right) {
  printf("%s: %s\\n", name, is_right ? "ok" : "WRONG");
  return is_right;
}
"""
_FILL_VALUE, _FLOOR = 1e8, 1e-3
_SAME_CODE = 1 / 3
"""Of the limit for coarse arithmetic, which is meant for another runtime's."""


def _allowed(want: NDArray[Any], example: Example) -> float:
    values = want[np.abs(want.astype(float)) < _FILL_VALUE].astype(float)
    if not example.rms:
        return example.limit * float(np.abs(values).max(initial=_FLOOR))
    if want.dtype.kind != "f" and values.size:
        values -= values.mean()  # A zero point is no signal.
    return example.limit * _SAME_CODE * max(float(np.linalg.norm(values)), _FLOOR)


def source(own: Interface, example: Example) -> str:
    feeds = [example.inputs[port.name] for port in own.inputs]
    data = [syntax.constant_array(p.identifier, x) for p, x in zip(own.inputs, feeds, strict=True)]
    checks = []
    for port in own.outputs:
        name = port.identifier
        data.append(f"{syntax.c_type(port.dtype)} {name}[{max(port.count, 1)}];\n")
        if (want := example.outputs.get(port.name)) is None:
            continue
        data.append(syntax.constant_array(f"expected_{name}", want))
        step, allowed = f"error += {name}[i] != expected_{name}[i];", 0.0
        if (is_float := want.dtype.kind == "f") or example.rms:
            # A level may round the other way. In a mask, one step is all the difference.
            slack = int(not is_float and len(np.unique(want)) > 2)
            step = f"error = add_error(error, {name}[i], expected_{name}[i], {slack});"
            allowed = _allowed(want, example)
        checks += [
            "error = 0;",
            f"for (long i = 0; i < {want.size}; ++i) {step}",
            f'is_right &= report("{name}", error <= {allowed:.6g});',
        ]
    sizes = [str(feeds[size.input].shape[size.axis]) for size in own.sizes]
    arguments = ", ".join(["&arena", *sizes, *(p.identifier for p in (*own.inputs, *own.outputs))])
    main = [
        f"int status = {own.name}_run({arguments});",
        syntax.block("if (status)", [f"puts({own.name}_error(status));", "return 1;"]),
        "bool is_right = true;",
        "double error;",
        *checks,
        "return !is_right;",
    ]
    return f"""\
/* Runs the model on stored inputs, and exits with 0 if it gets the stored outputs.
 * To try it: cc -std=c11 *.c -lm && ./a.out */
#include <math.h>
#include <stdio.h>

#include "{own.name}.h"

#define LIMIT {example.limit!r}
#define FILL_VALUE {_FILL_VALUE!r} /* From here on, each value is its own scale. */
#define BY_RMS {int(example.rms)}

{_CHECKS}
static {own.name}_arena arena;

{"".join(f"static {each}" for each in data)}
{syntax.block("int main(void)", main)}
"""
