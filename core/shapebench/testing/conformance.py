"""What a backend promises. It may decline a type or a feature, but never answer wrongly."""

import dataclasses
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx
import pytest

import shapebench
from shapebench.arrays import dtype_named
from shapebench.backend import Backend, Feature, Resources, Unsupported
from shapebench.backends import registry
from shapebench.testing import graphs, programs
from shapebench.testing.graphs import floats
from shapebench.testing.harness import (
    EXACT,
    Harness,
    Suite,
    assert_same,
    may_decline,
    parse,
)
from shapebench.workers.messages import ListCandidates, RunProfiler

BATCHES = (1, 4, 8, 16, 1)


def needs(harness: Harness, feature: Feature) -> None:
    """What a backend declares it may not decline. What it does not declare it is never given."""
    if feature not in harness.runtime.features:
        pytest.skip(f"it does not declare {feature.value}")


class Conformance(Suite):
    declined_types: ClassVar[Collection[str] | None] = None
    """Exactly the types that it declines, as in the ids of their test. None: any may be."""

    def test_the_probe_gives_a_version(self, harness: Harness) -> None:
        assert harness.runtime.probe.version, "without a version, stale artifacts would be reused"

    def test_fresh_inputs_give_fresh_outputs(self, harness: Harness) -> None:
        harness.check(harness.build(graphs.layer(2)), graphs.layer_examples([2, 2, 2]))

    def test_several_inputs_and_outputs_keep_their_names_and_order(self, harness: Harness) -> None:
        text = """g (float[2] "z/0", float[2] unused, float[2] "a:1", float[2] "7")
            => (float[2] "y.1", float[4] "b 2", float[2] "x") {
            "y.1" = Sub("z/0", "a:1")  "b 2" = Concat<axis = 0>("7", "z/0")  "x" = Neg("y.1") }"""
        z, a, seven = floats(2), floats(2), floats(2)
        inputs = {"7": seven, "a:1": a, "unused": floats(2), "z/0": z}
        outputs = {"y.1": z - a, "b 2": np.concatenate([seven, z]), "x": a - z}
        harness.check(harness.build(text), [(inputs, outputs)])

    def test_an_output_may_be_an_input_or_a_constant(self, harness: Harness) -> None:
        text = """g (float[2] x) => (float[2] same, float[2] fixed, float[2] y) {
            same = Identity(x)  fixed = Constant<value = float[2] {1, 2}>()  y = Neg(x) }"""
        fixed = np.array([1, 2], np.float32)
        examples = [({"x": x}, {"same": x, "fixed": fixed, "y": -x}) for x in floats(2, 2)]
        harness.check(harness.build(text), examples)

    def test_scalars_have_no_dimensions(self, harness: Harness) -> None:
        text = """g (float s, float[3] x) => (float[3] y, float square) {
            y = Mul(x, s)  square = Mul(s, s) }"""
        s, x = np.array(1.5, np.float32), floats(3)
        outputs = {"y": x * s, "square": np.array(s * s)}
        harness.check(harness.build(text), [({"s": s, "x": x}, outputs)])

    @pytest.mark.parametrize("kind", graphs.TYPES)
    def test_a_type_is_exact_or_declined(self, harness: Harness, kind: str) -> None:
        name, operator, *rows = graphs.TYPES[kind]
        a, b, want = (np.array(row, dtype_named(kind.split()[0])) for row in rows)
        ports = f"({name}[{len(a)}] a, {name}[{len(b)}] b) => ({name}[{len(want)}] y)"
        listed = self.declined_types
        assert set(listed or ()) <= graphs.TYPES.keys(), f"the types are {list(graphs.TYPES)}"
        with may_decline(None if listed is None else kind in listed):
            artifact = harness.build(f"g {ports} {{ y = {operator}(a, b) }}")
            rule = dataclasses.replace(EXACT, limit=0)
            harness.check(artifact, [({"a": a, "b": b}, {"y": want})], rule)

    def test_token_ids_pick_rows_from_either_end(self, harness: Harness) -> None:
        text = """g (int64[1, 3] ids) => (float[1, 3, 2] y) <float[3, 2] table = {1, 2, 3, 4, 5, 6}>
            { y = Gather(table, ids) }"""
        ids, table = np.array([[2, 0, -2]]), np.arange(1, 7, dtype=np.float32).reshape(3, 2)
        harness.check(harness.build(text), [({"ids": ids}, {"y": table[ids]})])

    def test_float32_is_computed_at_the_declared_precision(self, harness: Harness) -> None:
        model, x, want = graphs.product(64)
        harness.check(harness.build(model), [({"x": x}, {"y": want})])

    def test_add_and_matmul_at_each_batch_size(self, harness: Harness) -> None:
        """One artifact serves them all if the backend declares dynamic shapes."""
        if Feature.DYNAMIC_SHAPES in harness.runtime.features:
            ranges = dict.fromkeys("xb", ((1, graphs.WIDTH), (16, graphs.WIDTH)))
            artifact = harness.build(graphs.layer("batch"), ranges=ranges)
            harness.check(artifact, graphs.layer_examples(BATCHES))
        else:
            for batch in sorted(set(BATCHES)):
                harness.check(harness.build(graphs.layer(batch)), graphs.layer_examples([batch]))

    def test_both_branches_of_an_if(self, harness: Harness) -> None:
        needs(harness, Feature.BRANCHES)
        text = """g (float[3] x, bool flag) => (float[3] y) { y = If(flag) <
            then_branch = yes () => (float[3] a) { a = Add(x, x) },
            else_branch = no () => (float[3] b) { b = Neg(x) }> }"""
        examples = [
            ({"x": x, "flag": np.array(flag)}, {"y": x + x if flag else -x})
            for x, flag in zip(floats(3, 3), [True, False, True], strict=True)
        ]
        harness.check(harness.build(text), examples)

    def test_a_loop_with_a_fixed_count(self, harness: Harness) -> None:
        """The core unrolls it for a backend without loops."""
        x = floats(3)
        artifact = harness.build(graphs.DOUBLING, {"count": np.array(4)})
        harness.check(artifact, [({"x": x}, {"y": x * 16})])

    def test_a_loop_whose_count_is_an_input(self, harness: Harness) -> None:
        needs(harness, Feature.LOOPS)
        x = floats(3)
        examples = [({"x": x, "count": np.array(n)}, {"y": x * 2**n}) for n in (3, 1, 5)]
        harness.check(harness.build(graphs.DOUBLING), examples)

    def test_sizes_that_depend_on_values(self, harness: Harness) -> None:
        needs(harness, Feature.VALUE_DEPENDENT_SIZES)
        text = "g (float[4] x) => (int64[1, found] y) { y = NonZero(x) }"
        rows = np.array([[0, 1, 0, 0], [1, 1, 0, 1], [0, 0, 0, 0]], np.float32)
        harness.check(harness.build(text), [({"x": x}, {"y": np.array(x.nonzero())}) for x in rows])

    @pytest.mark.parametrize("end", ["oldest", "newest"])
    def test_the_declared_opsets_are_taken(self, harness: Harness, end: str) -> None:
        opsets, x = harness.runtime.opsets, floats(3)
        # A range that runs past ONNX's own newest opset makes no claim about where it ends.
        newest = opsets[-1] if opsets[-1] <= onnx.defs.onnx_opset_version() else max(opsets[0], 21)
        opset = max(opsets[0], min(newest, 9)) if end == "oldest" else newest
        model = parse("g (float[3] x) => (float[3] y) { sum = Add(x, x)  y = Relu(sum) }", opset)
        harness.check(harness.build(model), [({"x": x}, {"y": np.maximum(x + x, 0)})])

    def test_an_unknown_operator_is_declined_by_name(self, harness: Harness) -> None:
        try:
            harness.build("g (float[3] x) => (float[3] y) { y = custom.Frobnicate(x) }")
        except Unsupported as reason:
            assert "Frobnicate" in str(reason), f"the refusal does not name the operator: {reason}"
        else:
            raise AssertionError("it built an operator that does not exist")

    def test_tuning_candidates_are_valid_and_not_lossy(self, harness: Harness) -> None:
        choice: registry.BackendSpec = harness.runtime.spec
        for change in harness.call("builder", ListCandidates()):
            precision = choice.changed(change).create().precision
            assert precision == harness.runtime.precision, f"the candidate {change} is lossy"

    def test_a_profile_names_the_nodes_of_the_job(self, harness: Harness) -> None:
        model, x, _ = graphs.product(512)
        model.graph.node[0].name = "the product"
        artifact = harness.build(model)
        harness.load(artifact, [{"x": x}])
        kernels = harness.call("runner", RunProfiler(artifact, calls=3))
        if kernels is None:
            pytest.skip("it has no profiler")
        assert sum(kernel.ms for kernel in kernels) > 0, "its kernels take no time"
        names = {name for kernel in kernels for name in kernel.nodes}
        assert names <= {"the product"}, f"the job has no such nodes: {names}"

    @pytest.mark.parametrize("threads", [1, 2])
    def test_the_thread_limit_holds(self, harness: Harness, threads: int) -> None:
        if threads != harness.resources.threads:
            harness = Harness(harness.pool, harness.runtime, Resources(threads), runs=harness.runs)
        # In a short call on busy cores, threads that only wait to hand work over would count.
        model, x, want = graphs.product(1024)
        artifact = harness.build(model)
        harness.check(artifact, [({"x": x}, {"y": want})])
        notes = harness.load(artifact, [{"x": x}])
        assert (notes.threads or 1) <= threads, f"it reports {notes.threads} threads"
        busy = harness.busy_threads()
        assert busy <= threads, f"{busy} threads were at work at once, with a limit of {threads}"

    def test_sessions_for_parallel_requests_each_answer(self, harness: Harness) -> None:
        harness = Harness(harness.pool, harness.runtime, Resources(2, 2), runs=harness.runs)
        harness.check(harness.build(graphs.layer(2)), graphs.layer_examples([2] * 4))

    @pytest.fixture(scope="class")
    @classmethod
    def kept(cls, harness: Harness) -> Path:
        """What `shapebench build` wrote, in another place, with its source and cache gone."""
        if not harness.runtime.ahead_of_time:
            pytest.skip("it does not declare ahead-of-time builds")
        folder, passing = harness.pool.folder("kept"), harness.pool.folder("passing")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SHAPEBENCH_CACHE", str(passing / "cache"))
            onnx.save(graphs.layer(2), passing / "layer.onnx")
            shapebench.build(passing / "layer.onnx", backend=cls.backend, out=passing / "out")
        (passing / "out" / "model.onnx").unlink()
        moved = (passing / "out").rename(folder / "moved")
        shutil.rmtree(passing)
        return moved

    def test_a_kept_artifact_runs_in_a_fresh_process(self, harness: Harness, kept: Path) -> None:
        self._check_program(harness, programs.DEPLOYED, kept)

    def test_the_example_runs_without_shapebench(self, harness: Harness, kept: Path) -> None:
        if type(harness.runtime.spec.create()).example is Backend.example:
            pytest.skip("it writes no example")
        adapter = harness.runtime.spec.target.partition(":")[0].partition(".")[0]
        self._check_program(harness, programs.STANDALONE, kept, adapter)

    def _check_program(self, harness: Harness, program: str, *arguments: Any) -> None:
        if not self.runs:
            pytest.skip(f"built, but not run: {harness.runtime.probe.problem}")
        examples = graphs.layer_examples([2] * len(programs.WAYS))
        inputs = [feeds for feeds, _ in examples]
        outputs = programs.run(program, harness.pool.folder("program"), inputs, *arguments)
        for how, got, (_, want) in zip(programs.WAYS, outputs, examples, strict=True):
            assert_same({"y": got}, want, harness.rule, f"with {how}")
