"""Export small models of common families, with random weights: tvm_families_export.py FOLDER."""

import sys
from pathlib import Path

import torch
import transformers as hf
from torch import nn

ENCODER = {"num_hidden_layers": 4, "hidden_size": 256, "num_attention_heads": 4}
ENCODER |= {"intermediate_size": 1024, "attn_implementation": "eager"}


class Hidden(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x).last_hidden_state


def block(inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)
    nn.init.kaiming_normal_(conv.weight)
    return nn.Sequential(conv, nn.SiLU())


class Detector(nn.Module):
    """A feature pyramid with a map at full size, and so with each usual way to upsample."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(block(3, 16, stride=2), block(16, 32, stride=2), block(32, 32))
        self.middle = nn.Sequential(block(32, 64, stride=2), block(64, 64, groups=8))
        self.coarse = nn.Sequential(block(64, 128, stride=2), nn.MaxPool2d(5, 1, 2))
        self.merges = nn.ModuleList([block(192, 64, 1), block(96, 24)])
        up = [nn.ConvTranspose2d(24, 24, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(24, 1, 2, 2)]
        self.head = nn.Sequential(*up, nn.Sigmoid())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.fine(x)
        middle = self.middle(fine)
        y = self.coarse(middle)
        for merge, skip, mode in zip(
            self.merges, [middle, fine], ["nearest", "bilinear"], strict=True
        ):
            y = merge(torch.cat([nn.functional.interpolate(y, scale_factor=2, mode=mode), skip], 1))
        return self.head(y)


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(80, 128, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(256, 96, batch_first=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.gru(self.lstm(x)[0])[0]


def main(folder: str) -> None:
    torch.manual_seed(0)
    whisper = hf.WhisperConfig(encoder_layers=2, decoder_layers=1, max_source_positions=500)
    waveform = hf.Wav2Vec2Config(conv_dim=[128] * 7, **ENCODER)
    windows = hf.SwinConfig(depths=[2, 2], num_heads=[3, 6], image_size=112)
    image, any_size = (1, 3, 224, 224), {2: "height", 3: "width"}
    models = {
        "vit": (Hidden(hf.ViTModel(hf.ViTConfig(**ENCODER))), image, {}),
        "swin": (Hidden(hf.SwinModel(windows)), (1, 3, 112, 112), {}),
        "whisper": (Hidden(hf.WhisperModel(whisper).encoder), (1, 80, 1000), {}),
        "wav2vec2": (Hidden(hf.Wav2Vec2Model(waveform)), (1, 32000), {1: "samples"}),
        "detector": (Detector(), (1, 3, 320, 320), any_size),
        "tagger": (Tagger(), (1, 200, 80), {1: "frames"}),
    }
    for name, (model, shape, axes) in models.items():
        names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch", **axes}}}
        file = Path(folder, f"{name}.onnx")
        torch.onnx.export(
            model.eval(), (torch.rand(shape),), file, opset_version=17, dynamo=False, **names
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
