"""Why static minilm is slower on ONNX Runtime, and what `--tune` does about it. About 3 minutes."""

import corpus
from figures import conclude
from publish import model, publish, ratio

if __name__ == "__main__":
    minilm = (model("minilm"), *corpus.flags("minilm"), "--threads", 1)
    publish("minilm-profile", "profile", *minilm)
    result = publish("minilm-tuned", "run", *minilm, "-b", "onnxruntime", "--no-dynamic", "--tune")
    tuned = result.rows[-1].name
    found = ratio(result, tuned, "onnxruntime original")
    conclude([(f"{tuned} over the original", f"{found:.2f}", "at most 1.03", found <= 1.03)])
