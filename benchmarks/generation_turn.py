"""One side of generation.py's race: a kept generator, or with a count of threads GenAI itself.

For a line `[NEW, IDS]` it starts a generation, and prints the seconds to the first token. For a
line `N` it goes on for N tokens, and prints the tokens a second and the share of that time which
was spent outside the session. The first of them, which follows a pause, does not count.
"""

import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Generate = Callable[[list[int], int], Iterator[object]]
inside: list[float] = []


def ours(folder: str) -> Generate:
    import shapebench
    from shapebench_onnxruntime.session import PlainSession

    def timed(*arguments: object) -> object:
        start, outputs = time.perf_counter(), step(*arguments)
        inside.append(time.perf_counter() - start)
        return outputs

    step, PlainSession.step = PlainSession.step, timed
    model = shapebench.load(folder)
    return lambda ids, new: model.generate(ids, new, stop=())


def genai(folder: str, threads: str) -> Generate:
    import numpy as np
    import onnxruntime_genai as runtime

    config, options = runtime.Config(folder), {"intra_op_num_threads": int(threads)}
    config.overlay(json.dumps({"model": {"decoder": {"session_options": options}}}))
    model = runtime.Model(config)

    def generate(ids: list[int], new: int) -> Iterator[object]:
        params = runtime.GeneratorParams(model)
        params.set_search_options(max_length=len(ids) + new, min_length=len(ids) + new)
        generator = runtime.Generator(model, params)
        generator.append_tokens(np.array(ids, np.int32))
        for _ in range(new):
            yield generator.generate_next_token()

    return generate


if __name__ == "__main__":
    generate = (genai if sys.argv[2:] else ours)(*sys.argv[1:])
    for line in sys.stdin:
        start = time.perf_counter()
        if isinstance(count := json.loads(line), list):
            next(tokens := generate(count[1], count[0]))
            print(time.perf_counter() - start, flush=True)
            continue
        ends = [time.perf_counter() for _ in itertools.islice(tokens, count)]
        steps_s = ends[-1] - ends[0]
        outside = 1 - sum(inside[1 - count :]) / steps_s
        print(json.dumps([(count - 1) / steps_s, outside]), flush=True)
