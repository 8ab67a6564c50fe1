import numpy as np

import shapebench
from decoders import check_kept_generators
from tiny import save


def test_a_kept_generator_gives_the_tokens_of_a_plain_loop(tmp_path):
    check_kept_generators("tvm", tmp_path)


def test_a_folder_that_was_built_again_is_loaded_afresh(tmp_path):
    x = np.full(4, 3, np.float32)
    for operator, want in (("Add", 6), ("Mul", 9)):
        model = save(
            tmp_path / "m.onnx", f"g (float[4] x) => (float[4] y) {{ y = {operator}(x, x) }}"
        )
        shapebench.build(model, backend="tvm", out=tmp_path / "out", threads=1)
        assert shapebench.load(tmp_path / "out").run({"x": x})["y"][0] == want
