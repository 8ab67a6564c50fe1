"""A residual network with plain, depthwise and pointwise convolutions."""

import math

import numpy as np
import onnx

from shapebench_models.builder import Builder, port

CLASSES = 10


def build() -> onnx.ModelProto:
    g = Builder()
    x = g.op("Relu", _convolve(g, "image", 3, 32, stride=2))
    x = g.op("MaxPool", x, kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1))
    x = _residual(g, x, 32)
    x = g.op("Relu", _convolve(g, x, 32, 32, stride=2, groups=32))
    x = g.op("Relu", _convolve(g, x, 32, 64, kernel=1))
    x = _residual(g, x, 64)
    # Pooled scores move little between random images. The map shows any wrong pixel.
    g.op("Conv", x, g.random(1, 64, 1, 1), kernel_shape=(1, 1), to_name="heatmap")
    pooled = g.op("Flatten", g.op("GlobalAveragePool", x))
    g.op("Gemm", pooled, g.random(CLASSES, 64), g.random(CLASSES), transB=1, to_name="logits")
    return g.model(
        "convnet",
        [port("image", np.float32, "batch", 3, "height", "width")],
        [
            port("logits", np.float32, "batch", CLASSES),
            port("heatmap", np.float32, "batch", 1, "map_height", "map_width"),
        ],
    )


def _residual(g: Builder, x: str, channels: int) -> str:
    inner = g.op("Relu", _convolve(g, x, channels, channels))
    return g.op("Relu", g.op("Add", x, _convolve(g, inner, channels, channels)))


def _convolve(
    g: Builder, x: str, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1
) -> str:
    """A convolution and its batch normalization."""
    shape = (outputs, inputs // groups, kernel, kernel)
    x = g.op(
        "Conv",
        x,
        g.random(*shape, deviation=1 / math.sqrt(math.prod(shape[1:]))),
        kernel_shape=(kernel, kernel),
        strides=(stride, stride),
        pads=[kernel // 2] * 4,
        group=groups,
    )
    scale, shift, mean, variance = (g.random(outputs, mean=centre) for centre in (1, 0, 0, 1))
    return g.op("BatchNormalization", x, scale, shift, mean, variance)
