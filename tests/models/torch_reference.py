"""Records what PyTorch computes for `test_simple_baseline.py`. With torch and timm installed:

python tests/models/torch_reference.py
"""

import json
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_suffix(".json")


def image():
    return np.random.default_rng(0).normal(size=(1, 64, 96, 3)).astype(np.float32)


def head(width=8, joints=3):
    """A state dict of SimpleBaseline's layers behind a ResNet-18, with random values."""
    random, tensors = np.random.default_rng(1), {}
    for number, inputs in ((0, 512), (3, width), (6, width)):
        tensors[f"deconv_layers.{number}.weight"] = random.normal(0, inputs**-0.5, (inputs, width, 4, 4))
        for name in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"deconv_layers.{number + 1}.{name}"] = random.uniform(0.2, 1, width)
    tensors["final_layer.weight"] = random.normal(size=(joints, width, 1, 1))
    tensors["final_layer.bias"] = random.normal(size=joints)
    return {name: values.astype(np.float32) for name, values in tensors.items()}


def digest(values):
    """A few random projections, each of which depends on every value and its place."""
    return np.random.default_rng(2).normal(size=(12, np.size(values))) @ np.ravel(values) / np.size(values) ** 0.5


def record():
    import timm
    import torch
    from torch import nn

    torch.set_grad_enabled(False)
    outputs = {
        name: timm.create_model(f"{name}.a1_in1k", pretrained=True)
        .eval()
        .forward_features(torch.from_numpy(image()).permute(0, 3, 1, 2))
        for name in ("resnet18", "resnet50")
    }
    stages = [(nn.ConvTranspose2d(n, 8, 4, 2, 1, bias=False), nn.BatchNorm2d(8), nn.ReLU()) for n in (512, 8, 8)]
    layers = nn.ModuleDict({"deconv_layers": nn.Sequential(*sum(stages, ())), "final_layer": nn.Conv2d(8, 3, 1)}).eval()
    layers.load_state_dict({name: torch.from_numpy(values) for name, values in head().items()})
    outputs["heatmaps"] = layers.final_layer(layers.deconv_layers(outputs["resnet18"]))
    digests = {name: digest(values.permute(0, 2, 3, 1).numpy()).round(6).tolist() for name, values in outputs.items()}
    RECORDED.write_text(json.dumps(digests) + "\n")


if __name__ == "__main__":
    record()
