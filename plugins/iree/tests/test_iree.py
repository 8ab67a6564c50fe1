import os
import subprocess
import sys

import onnx
import pytest

import shapebench
from shapebench.testing import Conformance


class TestConformance(Conformance):
    backend = "iree"
    declined_types = ("bfloat16", "str")


FORKING = """
import os, signal, sys, numpy, shapebench
model, feeds = shapebench.load(sys.argv[1]), {"x": numpy.float32([1, 2])}
model.run(feeds)
if not os.fork():
    signal.alarm(30)
    try:
        print(model.run(feeds)["y"])
    except shapebench.Error as error:
        print(error)
    sys.exit()
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.parametrize(("threads", "printed"), [(1, "[-1. -2.]"), (2, "only after the fork")])
def test_a_forked_child_answers_or_gives_the_remedy(tmp_path, threads, printed):
    text = '<ir_version: 10, opset_import: ["": 21]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(text), model := tmp_path / "model.onnx")
    built = shapebench.build(model, backend="iree", out=tmp_path / "out", threads=threads)
    command = [sys.executable, "-c", FORKING, built.path]
    assert printed in subprocess.check_output(command, text=True, timeout=120)
