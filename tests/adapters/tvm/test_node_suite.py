import tomllib
from pathlib import Path

import onnx

from shapebench.testing import Operators, node_cases
from shapebench_tvm.compiler.importer import RULES

DECLINED = tomllib.loads(Path(__file__).with_name("declined.toml").read_text(encoding="utf-8"))


class TestNodes(Operators):
    backend, dynamic, declined_cases = "tvm", True, DECLINED
    operators = frozenset(filter(node_cases, (each.name for each in onnx.defs.get_all_schemas())))


def test_no_operator_with_a_rule_is_declined_whole():
    assert not RULES.keys() & {name for names in DECLINED.values() for name in names}
    assert RULES.keys() <= TestNodes.operators
