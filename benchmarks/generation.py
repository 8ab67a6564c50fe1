"""`generate` on real decoders: its speed beside GenAI's, and the same tokens as a plain loop.

`python benchmarks/generation.py speed` takes about 10 minutes, and `tokens [NAME ...] [-b BACKEND]`
about 30. Exports are made on first use, as for coverage.py.
"""

import argparse
import contextlib
import json
import random
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

import corpus
import coverage
import shapebench
from figures import Figure, conclude, table
from shapebench_onnxruntime.runtime import import_runtime

DEPTH, NEW, THREADS = 1024, 64, 2
GENERATIONS, STEPS_A_TURN = 4, 7
CACHE_MB = 30 * 2 * 3 * 64 * 4 * (DEPTH + NEW) / 2**20
"""SmolLM2's."""
REAL = ("smollm", "smollm-fp32", "smollm-int4", "distilgpt2", "whisper", "t5-small")
UNTRAINED = ("qwen", "neox", "opt", "bloom", "mistral")
TURN = Path(__file__).with_name("generation_turn.py")


def folder(name: str) -> Path:
    is_genai = name.startswith("smollm-")
    coverage.export([coverage.Made(name, environment="builder" if is_genai else "exporter")])
    return coverage.FOLDER / name


def kept(name: str, build: str, out: Path) -> shapebench.Row:
    sizes = {"prompt_tokens": DEPTH, "new_tokens": NEW, "threads": THREADS}
    result = shapebench.generate(
        folder(name), backend="onnxruntime", build=build, launches=1, out=out, **sizes
    )
    return result.rows[0]


def race(commands: dict[str, list[object]]) -> tuple[dict[str, list], dict[str, list]]:
    """What each said of its prompts, and of its later turns. The first generation warms up.

    Each has a process, which is suspended between its turns. These are a few tokens long, as the
    machine's speed changes within one generation.
    """
    prompt = [NEW, np.random.default_rng(0).integers(49152, size=DEPTH).tolist()]
    turns = [prompt, *[STEPS_A_TURN] * ((NEW - 1) // STEPS_A_TURN)]
    prompts, steps = ({name: [] for name in commands} for _ in range(2))
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes = {}
        for name, command in commands.items():
            processes[name] = stack.enter_context(subprocess.Popen([*map(str, command)], **pipes))
            stack.callback(processes[name].kill)
        order = random.Random(0)
        for number, turn in enumerate(turns * (GENERATIONS + 1)):
            for name in order.sample(list(commands), len(commands)):
                (process := processes[name]).send_signal(signal.SIGCONT)
                print(json.dumps(turn), file=process.stdin, flush=True)
                said = json.loads(process.stdout.readline())
                process.send_signal(signal.SIGSTOP)
                if number >= len(turns):
                    (prompts if turn is prompt else steps)[name].append(said)
    return prompts, steps


def bare_runtime_mb(scratch: Path) -> float:
    """That of a model of one node."""
    text = '<ir_version: 9, opset_import: ["": 18]> g (float[4] x) => (float[4] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), model := scratch / "bare.onnx")
    result = shapebench.run(model, backend="onnxruntime", threads=THREADS, launches=1)
    return result.rows[-1].memory_mb.peak


def speed(scratch: Path) -> Iterator[Figure]:
    ours = {
        "static": ("smollm", "static"),
        "Optimum's export": ("smollm", "original"),
        "GenAI's fp32 export": ("smollm-fp32", "original"),
        "GenAI's int4 export": ("smollm-int4", "original"),
    }
    outs = {name: scratch / str(number) for number, name in enumerate(ours)}
    rows = {name: kept(*ours[name], out) for name, out in outs.items()}
    python = corpus.environment(coverage.FOLDER / "genai", ["onnxruntime-genai==0.18.0"])
    commands = {name: [sys.executable, "-P", TURN, out] for name, out in outs.items()}
    for precision in ("fp32", "int4"):
        commands[f"GenAI, {precision}"] = [
            python,
            "-P",
            TURN,
            folder(f"smollm-{precision}"),
            THREADS,
        ]
    prompts, turns = race(commands)
    medians = {name: np.median(own, axis=0) for name, own in turns.items()}
    table(
        ("", "first token, s", "tokens/s"),
        ((n, f"{np.median(prompts[n]):.2f}", f"{m[0]:.1f}") for n, m in medians.items()),
    )

    for row, other, least in (
        ("static", "Optimum's export", 1.3),
        ("static", "GenAI, fp32", 1),
        ("GenAI's fp32 export", "GenAI, fp32", 0.95),
        ("GenAI's int4 export", "GenAI, int4", 0.95),
    ):
        ratios = [a[0] / b[0] for a, b in zip(turns[row], turns[other], strict=True)]
        low, ratio, high = statistics.quantiles(ratios)
        spread = f"(quartiles {low:.2f} and {high:.2f})"
        yield f"{row} over {other}", f"{ratio:.2f} {spread}", f"at least {least}", ratio >= least
    for name in ours:
        share = medians[name][1]
        yield f"our loop's share of a step: {name}", f"{share:.1%}", "under 2%", share < 0.02
    weights_mb = (folder("smollm") / "model.onnx").stat().st_size / 2**20
    peak, bare = rows["static"].memory_mb.peak, bare_runtime_mb(scratch)
    ratio = (peak - bare) / (weights_mb + CACHE_MB)
    found = f"{ratio:.2f} ({peak:.0f} MB, less {bare:.0f})"
    yield "static memory above the runtime's, over weights and cache", found, "1.15", ratio <= 1.15


def plain_greedy(export: Path, prompt: list[int], count: int, encoded: dict) -> list[int]:
    """With no cache and nothing of ours: the whole text goes through the model for each token."""
    ort, ids, constants = import_runtime(), list(prompt), {}
    if (encoder := export / "encoder_model.onnx").exists():
        if not encoded:
            encoded = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), int)}
            ids = [json.loads((export / "config.json").read_bytes())["decoder_start_token_id"]]
        constants["encoder_hidden_states"] = ort.InferenceSession(encoder).run(None, encoded)[0]
        constants["encoder_attention_mask"] = encoded.get("attention_mask")
    session = ort.InferenceSession(export / ("decoder_model.onnx" if constants else "model.onnx"))
    for _ in range(count):
        feeds = {"input_ids": np.array([ids]), "position_ids": np.arange(len(ids))[None]}
        feeds |= {"attention_mask": np.ones((1, len(ids)), int), **constants}
        for past in (each for each in session.get_inputs() if each.name.startswith("past")):
            sizes = {"kv_cache_dim": 64, "batch_size": 1}
            shape = [n if isinstance(n, int) else sizes.get(n, 0) for n in past.shape]
            feeds[past.name] = np.zeros(shape, np.float32)
        own = {each.name: feeds[each.name] for each in session.get_inputs()}
        ids.append(int(session.run(["logits"], own)[0][0, -1].argmax()))
    return ids[-count:]


def tokens(name: str, backends: Sequence[str], scratch: Path) -> Figure:
    """Every row is held to the reference, and the reference and what is kept to the plain loop."""
    export, encoded, count = folder(name), {}, 16
    given = {"prompt": "Once upon a time"} if name in REAL else {"prompt_tokens": 40}
    if name == "whisper":
        encoded = {"input_features": np.random.default_rng(0).random((1, 80, 3000), np.float32)}
        np.savez(scratch / "mel.npz", **encoded)
        given = {"inputs": scratch / "mel.npz"}
    result = shapebench.generate(
        export,
        backend=backends,
        new_tokens=count,
        cache_size=64,
        launches=1,
        out=scratch / "out",
        **given,
    )
    (prompt,), (reference,) = (
        getattr(result.workloads[0].generation, n) for n in ("prompts", "tokens")
    )
    with shapebench.load(scratch / "out") as model:
        from_kept = list(model.generate(prompt, count, inputs=encoded, stop=()))
    is_same = plain_greedy(export, prompt, count, encoded) == reference == from_kept
    timed = [row for row in result.rows if row.generation]
    print(
        name, [f"{r.name}: {r.status} {r.problem or r.generation.agreement}" for r in result.rows]
    )
    is_same &= all(row.generation.agreement == 1 for row in timed)
    right = sum(row.status == "ok" for row in result.rows)
    found = f"{right} of {len(result.rows)} rows ok; {'the same' if is_same else 'other'} tokens"
    is_lossy = name.endswith("int4")
    target = "all ok" if is_lossy else "all ok; the same tokens"
    return name, found, target, right == len(result.rows) and (is_same or is_lossy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "tokens"])
    parser.add_argument("names", nargs="*", default=[*REAL, *UNTRAINED])
    parser.add_argument("-b", "--backend", action="append")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if asked.part == "speed":
            conclude(list(speed(Path(scratch))))
        chosen = asked.backend or coverage.BACKENDS
        conclude([tokens(name, chosen, Path(scratch)) for name in asked.names])
