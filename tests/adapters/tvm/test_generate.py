import numpy as np

import shapebench
from decoders import genai, generate, plain_greedy
from tiny import save


def test_a_kept_generator_gives_the_tokens_of_a_plain_loop(tmp_path):
    folder = genai(tmp_path / "genai")
    want = [plain_greedy(folder / "model.onnx", ids, 20) for ids in ([1, 2], [5] * 20)]
    for build in ("dynamic", "static"):
        result = generate(folder, "tvm", build=build, cache_size=64, out=tmp_path / build)
        assert [(row.status, row.generation.agreement) for row in result.rows] == [("ok", 1)]
        with shapebench.load(tmp_path / build) as kept:
            side_by_side = zip(kept.generate([1, 2], 20), kept.generate([5] * 20, 20), strict=True)
            assert list(map(list, zip(*side_by_side, strict=True))) == want


def test_a_folder_that_was_built_again_is_loaded_afresh(tmp_path):
    x = np.full(4, 3, np.float32)
    for operator, want in (("Add", 6), ("Mul", 9)):
        model = save(
            tmp_path / "m.onnx", f"g (float[4] x) => (float[4] y) {{ y = {operator}(x, x) }}"
        )
        shapebench.build(model, backend="tvm", out=tmp_path / "out", threads=1)
        assert shapebench.load(tmp_path / "out").run({"x": x})["y"][0] == want
