"""What the fixer makes of the corpus: status, nodes and arena. Nothing here is timed."""

import statistics
import tempfile
from pathlib import Path

import corpus
import shapebench
from figures import conclude, table

PEERS_NODES = {
    "minilm": 317,
    "minilm-int8": 452,
    "resnet50": 122,
    "distilgpt2": 224,
    "distilgpt2-kv": 243,
    "ocr-rec": 365,
    "magika": 74,
    "silero-vad": 36,
    "piper": 2095,
}
"""The fewest in a right result of Polygraphy, onnxsim or onnxslim. fix_peers.py counts afresh."""


def first_step() -> str:
    """The status of the decoder, verified, with an empty cache and a whole prompt."""
    sizes = "batch_size=1,sequence_length=64,past_sequence_length=0"
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "fixed.onnx")
        return shapebench.fix(corpus.path("distilgpt2-kv"), out, dim=sizes).status


def main() -> None:
    rows, ratios, excesses, others = [], [], [], []
    for name, best in PEERS_NODES.items():
        found = shapebench.inspect(corpus.path(name), **corpus.keywords(name))
        before, after = (sum(each.operators.values()) for each in (found, found.fixed))
        ratios.append(after / best)
        sizes = ["-"] * 3
        if plan := found.fixed.memory:
            excesses.append(plan.arena_bytes / plan.lower_bound_bytes - 1)
            totals = plan.arena_bytes, plan.lower_bound_bytes, plan.no_reuse_bytes
            sizes = [f"{size / 1024:,.0f}" for size in totals]
        if found.fixed.status != "static":
            others.append(f"{name} {found.fixed.status}")
        rows.append((name, found.fixed.status, before, after, best, *sizes))
    titles = "nodes before", "after", "best peer", "arena KB", "lower bound", "no reuse"
    table(("model", "status", *titles), rows)
    mean, most, excess = statistics.geometric_mean(ratios), max(ratios), max(excesses)
    prompt = first_step()
    conclude(
        [
            ("not static", ", ".join(others), "piper partial", others == ["piper partial"]),
            ("distilgpt2-kv at past 0, 64 tokens", prompt, "static", prompt == "static"),
            ("nodes over the best peer's, geometric mean", f"{mean:.3f}", "< 1", mean < 1),
            ("the same, worst model", f"{most:.3f}", "<= 1.06", most <= 1.06),
            ("arena above its lower bound, worst", f"{excess:.2%}", "<= 1%", excess <= 0.01),
        ]
    )


if __name__ == "__main__":
    main()
