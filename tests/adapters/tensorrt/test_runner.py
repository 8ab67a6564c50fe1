"""What only the double can show: the calls made, and what happens when one fails."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import direct
from shapebench_tensorrt import Options, TensorRt

NEGATE = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
OPEN = "g (float[N] x) => (float[N] y) { y = Neg(x) }"
NONZERO = "g (float[300] x) => (int64[1, N] y) { y = NonZero(x) }"
BRANCH = """g (float[2] x, bool c) => (float[2] y) { y = If(c) <
    then_branch = a () => (float[2] p) { p = Neg(x) },
    else_branch = b () => (float[2] q) { q = Abs(x) }> }"""
RANGE = {"x": ((0,), (1000,))}


@pytest.fixture
def load(gpu, tmp_path):
    with ExitStack() as stack:

        def load(text, options=None, **job):
            session = direct.session(TensorRt(options or Options()), text, tmp_path, **job)
            stack.callback(session.close)
            return session

        yield load


def negates(session, size, start=0):
    x = np.arange(start, start + size, dtype=np.float32)
    assert_array_equal(session.run({"x": x})[0], -x, strict=True)


@pytest.mark.parametrize(("graphs", "launches"), [(True, 3), (False, 0)])
def test_a_static_engine_replays_a_cuda_graph_on_fresh_inputs(gpu, load, graphs, launches):
    session = load(NEGATE, Options(cuda_graph=graphs))
    for start in range(4):
        negates(session, 2, start)
    assert gpu.calls.count("cudaGraphLaunch") == launches


def test_a_dynamic_engine_captures_only_a_streak_and_drops_it_at_another_shape(gpu, load):
    session = load(OPEN, ranges=RANGE)
    for size in (3, 3, 900, 0, 3, 3):
        negates(session, size)
    assert "cudaStreamBeginCapture" not in gpu.calls
    for start, size in enumerate([5] * 10 + [1000] * 10 + [5]):
        negates(session, size, start)
    assert gpu.calls.count("cudaGraphLaunch") == 4


@pytest.mark.parametrize(
    ("text", "failures"), [(BRANCH, {}), (NEGATE, {"cudaGraphInstantiate": "cudaErrorUnknown"})]
)
def test_an_engine_that_no_graph_can_hold_runs_without_one_and_says_so(gpu, load, text, failures):
    gpu.failures = failures
    session = load(text)
    for start in range(4):
        x = np.float32([start, 1])
        assert_array_equal(session.run({"x": x, "c": np.array(True)})[0], -x)
    assert gpu.calls.count("cudaStreamBeginCapture") == 1
    assert session.notes.facts["cuda_graph"] == "off" and session.notes.remarks


def test_device_time_covers_the_engine_alone_and_memory_counts_weights_once(load):
    weights = ", ".join(["1"] * 2**15)
    session = load(
        f"g (float[1] x) => (float[32768] y) <float[32768] w = {{{weights}}}> {{ y = Add(x, w) }}"
    )
    assert session.device_ms() is None
    session.run({"x": np.float32([1])})
    assert session.device_ms() == 1  # The double's price for one run.
    # 1 MB of scratch, then an eighth each for the weights and the output.
    assert session.device_mb() == pytest.approx(1.25, abs=0.01)
    sibling = session.sibling()
    assert sibling.device_mb() == 1
    sibling.close()


def test_a_sibling_runs_on_the_chosen_gpu_from_another_thread(load):
    sibling = load(NEGATE, Options(gpu=1)).sibling()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(negates, sibling, 2).result()
    sibling.close()


@pytest.mark.parametrize(
    "call",
    [
        "cudaStreamCreateWithFlags",
        "cudaEventCreate",
        "create_execution_context",
        "cudaMallocHost",
        "cudaMalloc",
        "cudaMemcpyAsync",
        "cudaEventRecord",
        "execute_async_v3",
        "cudaStreamBeginCapture",
        "cudaGraphLaunch",
        "cudaStreamSynchronize",
    ],
)
def test_any_failure_is_raised_and_leaks_nothing(gpu, load, call):
    gpu.failures[call] = "cudaErrorUnknown"
    with pytest.raises(RuntimeError, match="cudaErrorUnknown"):
        session = load(NEGATE)
        negates(session, 2)
        negates(session, 2)
    gpu.failures.clear()


def test_a_failure_inside_the_allocator_is_not_swallowed(gpu, load):
    session = load(NONZERO)
    session.run({"x": np.zeros(300, np.float32)})
    gpu.failures["cudaMalloc"] = "cudaErrorMemoryAllocation"
    with pytest.raises(RuntimeError, match="cudaErrorMemoryAllocation"):
        session.run({"x": np.ones(300, np.float32)})
