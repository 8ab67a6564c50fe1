import json
import time

import numpy as np


def load(folder):
    listing = json.loads((folder / "program.json").read_text())
    with np.load(folder / "weights.npz") as stored:
        weights = [stored[f"arr_{number}"] for number in range(len(stored))]
    steps = [(op, compile(text, op, "eval")) for op, text in listing["steps"]]
    outputs = compile(f"[{', '.join(listing['outputs'])}]", "outputs", "eval")

    def run(feeds, spent=None):
        if listing["delay_ms"]:
            time.sleep(listing["delay_ms"] / 1000)
        x, v = [feeds[name] for name in listing["inputs"]], []
        scope = {"np": np, "x": x, "v": v, "w": weights, "leak": listing["leak"]}
        for op, code in steps:
            start = time.perf_counter()
            v.append(np.asarray(eval(code, scope)))
            if spent is not None:
                spent.append((op, (time.perf_counter() - start) * 1000))
        return eval(outputs, scope)

    return run


if __name__ == "__main__":
    import sys
    from pathlib import Path

    import numpy

    here = Path(__file__).resolve().parent
    run = load(here / "files")
    with numpy.load(sys.argv[1] if len(sys.argv) > 1 else here / "inputs.npz") as inputs:
        outputs = run(dict(inputs))
    for name, output in zip(['y'], outputs):
        print(name, output.dtype, output.shape, output.ravel()[:4])
