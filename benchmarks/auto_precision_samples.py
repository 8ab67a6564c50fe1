"""Real inputs for auto_precision.py, which runs this in an environment of its own.

The sentences are from Python's own reference manual, and the photographs come with scikit-image.
"""

import os
import random
import re
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import skimage

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "camera", "coins", "brick", "clock")
MEAN, SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def sentences(counts: dict[Path, int]) -> None:
    """No two folders share a sentence."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-zA-Z ,]{40,300}\.", text)))
    random.Random(0).shuffle(found)
    for folder, count in counts.items():
        folder.mkdir(exist_ok=True)
        for number in range(count):
            ids = np.array([tokenizer.encode(found.pop()).ids])
            arrays = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            np.savez(folder / f"{number}.npz", input_ids=ids, **arrays)


def photographs(folder: Path, crops: int, seed: int) -> None:
    draw = random.Random(seed)
    folder.mkdir(exist_ok=True)
    for name in PHOTOGRAPHS:
        image = np.atleast_3d(getattr(skimage.data, name)()) * np.ones(3, np.float32) / 255
        for number in range(crops):
            side = int(min(image.shape[:2]) * draw.uniform(0.6, 1))
            top, left = (draw.randint(0, size - side) for size in image.shape[:2])
            crop = skimage.transform.resize(image[top : top + side, left : left + side], (224, 224))
            pixels = ((crop - MEAN) / SPREAD).transpose(2, 0, 1)[None].astype(np.float32)
            np.savez(folder / f"{name}-{number}.npz", pixel_values=pixels)


if __name__ == "__main__":
    home = Path(sys.argv[1])
    sentences({home / "sentences": 200, home / "fresh-sentences": 150})
    photographs(home / "photographs", 50, seed=0)
    photographs(home / "fresh-photographs", 40, seed=1)
