import shapebench
from decoders import genai, generate, plain_greedy


def test_a_kept_generator_gives_the_tokens_of_a_plain_loop(tmp_path):
    folder = genai(tmp_path / "genai")
    want = [plain_greedy(folder / "model.onnx", ids, 20) for ids in ([1, 2], [5] * 20)]
    for build in ("dynamic", "static"):
        result = generate(folder, "openvino", build=build, cache_size=64, out=tmp_path / build)
        assert [(row.status, row.generation.agreement) for row in result.rows] == [("ok", 1)]
        with shapebench.load(tmp_path / build) as kept:
            side_by_side = zip(kept.generate([1, 2], 20), kept.generate([5] * 20, 20), strict=True)
            assert list(map(list, zip(*side_by_side, strict=True))) == want
