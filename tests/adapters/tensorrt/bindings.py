"""Print, as JSON, what the `tensorrt` and `cuda` on the path offer. test_bindings.py runs this."""

import inspect
import json
import re

import tensorrt
from cuda.bindings import runtime


def signatures(function):
    """For each overload, its parameters without self, and how many of them are required."""
    try:
        parameters = inspect.signature(function).parameters.values()
        overloads = [[(each.name, each.default is each.empty) for each in parameters]]
    except (TypeError, ValueError):  # pybind11 has them only in the docstring.
        name = getattr(function, "__name__", "")
        lines = re.findall(rf"^(?:\d+\. )?{name}\((.*)\) -> ", function.__doc__ or "", re.M)
        overloads = [
            [(each.split(":")[0], " = " not in each) for each in re.split(r", (?=\w+: )", line)]
            for line in lines
        ]
    overloads = [[each for each in one if each[0] not in ("self", "")] for one in overloads]
    return [[[name for name, _ in one], sum(need for _, need in one)] for one in overloads]


def describe(owner, prefix):
    if hasattr(owner, "__members__"):
        for name, member in owner.__members__.items():
            yield f"{prefix}.{name}", {"kind": "member", "value": int(member)}
        return
    for name in dir(owner):
        if name.startswith("_") and not (name == "__init__" and inspect.isclass(owner)):
            continue
        path, member = f"{prefix}.{name}", getattr(owner, name, None)
        if inspect.isclass(member):
            yield path, {"kind": "class"}
            if path.count(".") < 3:
                yield from describe(member, path)
        elif inspect.isdatadescriptor(member):
            yield path, {"kind": "property", "writable": bool(getattr(member, "fset", None))}
        elif callable(member):
            yield path, {"kind": "function", "signatures": signatures(member)}
        elif not inspect.ismodule(member):
            yield path, {"kind": "constant", "value": member if type(member) is int else None}


if __name__ == "__main__":
    print(json.dumps(dict([*describe(tensorrt, "trt"), *describe(runtime, "cudart")])))
