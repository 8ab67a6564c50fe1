import pytest

import direct
from shapebench.backend import Resources, Unsupported
from shapebench_tensorrt import Options, TensorRt

NEGATE = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
OPEN = "g (float[N, 3] x) => (float[N, 3] y) { y = Neg(x) }"
RESHAPE = "g (float[12] x, int64[2] shape) => (float[A, B] y) { y = Reshape(x, shape) }"


@pytest.fixture
def build(gpu, tmp_path):
    def build(text, options=None, **job):
        return direct.build(TensorRt(options or Options()), text, tmp_path, **job)

    return build


@pytest.mark.parametrize(("tf32", "precision"), [(False, "fp32"), (True, "tf32")])
def test_tf32_is_off_unless_asked_for(gpu, build, tf32, precision):
    _, notes = build(NEGATE, Options(tf32=tf32))
    assert gpu.builds[0]["tf32"] is tf32
    assert notes.precision == TensorRt(Options(tf32=tf32)).precision == precision


def test_options_reach_the_builder(gpu, build):
    build(NEGATE, Options(gpu=1, level=5, workspace_mb=3))
    assert [gpu.builds[0][key] for key in ("on", "level", "workspace")] == [1, 5, 3 * 2**20]


def test_the_profile_comes_from_the_range(gpu, build):
    build(OPEN, ranges={"x": ((1, 3), (15, 3))})
    assert gpu.builds[0]["shapes"] == {"x": [[1, 3], [8, 3], [15, 3]]}
    build(OPEN, ranges={"x": ((1, 3), (15, 3))}, usual_shapes={"x": (6, 3)})
    assert gpu.builds[1]["shapes"] == {"x": [[1, 3], [6, 3], [15, 3]]}


def test_a_shape_tensor_gets_a_profile_of_values(gpu, build):
    build(RESHAPE, value_ranges={"shape": (2, 6)})
    assert gpu.builds[0]["values"] == {"shape": [[2, 2], [4, 4], [6, 6]]}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (OPEN, "'x' has an open dimension with no range"),
        (RESHAPE, "the values of 'shape' decide sizes"),
        (NEGATE.replace("float", "double"), "'x' has the type float64"),
        (NEGATE.replace("[2]", "[1,1,1,1,1,1,1,1,2]"), "more than 8 dimensions"),
    ],
)
def test_what_tensorrt_cannot_take_is_declined(build, text, reason):
    with pytest.raises(Unsupported, match=reason):
        build(text)


def test_every_parser_error_names_its_node(build):
    text = "g (float[2] x) => (float[2] z) { [one] y = custom.Foo(x) [two] z = custom.Bar(y) }"
    with pytest.raises(Unsupported, match=r"Foo 'one': Plugin not found\nBar 'two'"):
        build(text)


def test_a_failed_build_gives_the_logged_reason(gpu, build):
    gpu.failures["build_serialized_network"] = "no tactic fits the workspace"
    with pytest.raises(RuntimeError, match=r"cannot build: no tactic fits the workspace$"):
        build(NEGATE)


def test_timings_are_kept_for_the_next_build_unless_damaged(gpu, build, tmp_path):
    cache = tmp_path / "cache"
    build(NEGATE, cache=cache)
    build(NEGATE, cache=cache)
    (saved,) = cache.iterdir()
    saved.write_bytes(b"damaged")
    build(NEGATE, cache=cache)
    fresh, warm, after_damage = (each["timings"] for each in gpu.builds)
    assert warm == fresh + b"x" and after_damage == fresh


def test_an_engine_for_another_gpu_is_refused(gpu, build):
    artifact, _ = build(NEGATE)
    gpu.name = b"Another"
    with pytest.raises(RuntimeError, match=r"on Test double .*, not .* on Another"):
        TensorRt(Options()).load(artifact, Resources())


def test_a_damaged_engine_gives_the_logged_reason(build):
    artifact, _ = build(NEGATE)
    (artifact / "model.plan").write_bytes(b"damaged")
    with pytest.raises(RuntimeError, match="cannot load the engine: the plan is damaged"):
        TensorRt(Options()).load(artifact, Resources())


def test_nothing_is_built_without_a_driver(gpu, build):
    gpu.driver = 0
    with pytest.raises(RuntimeError, match="no NVIDIA driver"):
        build(NEGATE)
