"""`example.c`, which runs the model once and compares it with stored outputs."""

from shapebench.backend import Example
from shapebench_tvm.static_c import syntax
from shapebench_tvm.static_c.interface import Interface

_CHECKS = """\
/* An output's error, relative to the values that were expected. */
typedef struct {
  double error, size;
} deviation;

static inline void compare(deviation *d, double got, double want, double rounding) {
  /* Equal fill values, such as a mask's -1e9, would hide the rest. */
  if (!isfinite(want) || (got == want && fabs(want) >= 1e8)) return;
  double error = isfinite(got) ? fmax(fabs(got - want) - rounding, 0) : INFINITY;
  d->error = BY_RMS ? hypot(d->error, error) : fmax(d->error, error);
  d->size = BY_RMS ? hypot(d->size, want) : fmax(d->size, fabs(want));
}

static bool report(const char *name, deviation d) {
  bool is_right = d.error <= LIMIT * fmax(d.size, 1e-3);
  printf("%s: %s\\n", name, is_right ? "ok" : "WRONG");
  return is_right;
}
"""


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
        step = f"compare(&d, {name}[i], expected_{name}[i], {int(port.dtype.endswith('int8'))});"
        if want.dtype.kind != "f" and not port.dtype.endswith("int8"):
            step = f"d.error += {name}[i] != expected_{name}[i];"
        checks += [
            "d = (deviation){0, 0};",
            f"for (long i = 0; i < {want.size}; ++i) {step}",
            f'is_right &= report("{name}", d);',
        ]
    sizes = [str(feeds[size.input].shape[size.axis]) for size in own.sizes]
    arguments = ", ".join(["&arena", *sizes, *(p.identifier for p in (*own.inputs, *own.outputs))])
    main = [
        f"int status = {own.name}_run({arguments});",
        syntax.block("if (status)", [f"puts({own.name}_error(status));", "return 1;"]),
        "bool is_right = true;",
        "deviation d;",
        *checks,
        "return !is_right;",
    ]
    return f"""\
/* Runs the model on stored inputs, and exits with 0 if its outputs are the stored ones.
 * To try it: cc -std=c11 *.c -lm && ./a.out */
#include <math.h>
#include <stdio.h>

#include "{own.name}.h"

#define LIMIT {example.limit!r}
#define BY_RMS {int(example.rms)}

{_CHECKS}
static {own.name}_arena arena;

{"".join(f"static {each}" for each in data)}
{syntax.block("int main(void)", main)}
"""
