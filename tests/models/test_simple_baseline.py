"""SimpleBaseline with PyTorch's weights, against what PyTorch computes with them."""

import json

import jax
import numpy as np
import pytest
import safetensors.numpy

from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import COCO17, from_joints
from refinet_jax.io import torch_weights
from refinet_jax.methods.detector import Detector
from refinet_jax.models.simple_baseline import ResNet
from refinet_jax.training import initial
from tests.models import torch_reference

RECORDED = json.loads(torch_reference.RECORDED.read_text())
THREE = from_joints(["head", "left_wrist", "right_wrist"])


def fetch(depth):
    try:
        return initial.fetch(f"timm/resnet{depth}.a1_in1k")
    except InputError as error:
        pytest.skip(str(error))


def test_the_paper_size_has_the_published_34_million_parameters():
    shapes = jax.eval_shape(Detector().network(COCO17).init, jax.random.key(0), np.zeros((1, 256, 256, 3)))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == 33_999_697


@pytest.mark.parametrize("depth", [18, 50])
def test_imagenet_features_match_pytorch(depth):
    method, image = Detector(resnet=depth, pretrained=str(fetch(depth))), torch_reference.image()
    fresh = jax.eval_shape(method.network(THREE).init, jax.random.key(0), image)
    variables = initial.with_pretrained(method, fresh)
    features = jax.jit(ResNet(depth).apply)({name: values["resnet"] for name, values in variables.items()}, image)
    np.testing.assert_allclose(torch_reference.digest(features), RECORDED[f"resnet{depth}"], atol=2e-5)


@pytest.mark.parametrize(("trunk", "top"), [("module.", "module."), ("backbone.", "head.")])
def test_imported_pose_weights_give_pytorchs_heatmaps(trunk, top, tmp_path):
    tensors = {trunk + name: values for name, values in safetensors.numpy.load_file(fetch(18)).items()}
    tensors |= {top + name: values for name, values in torch_reference.head().items()}
    safetensors.numpy.save_file(tensors, path := tmp_path / "pose.safetensors")
    module = torch_weights.read_simple_baseline(path, THREE).modules["detector"]
    heatmaps = module.method.network(THREE).apply(module.variables, torch_reference.image())
    np.testing.assert_allclose(torch_reference.digest(heatmaps), RECORDED["heatmaps"], atol=2e-5)
    with pytest.raises(InputError, match="for 3 joints, but 17"):
        torch_weights.read_simple_baseline(path, COCO17)


def test_other_files_are_refused(tmp_path):
    safetensors.numpy.save_file(torch_reference.head(), path := tmp_path / "head.safetensors")
    with pytest.raises(InputError, match="not a SimpleBaseline"):
        torch_weights.read_simple_baseline(path, THREE)
    path.write_bytes(b"PK\x03\x04" + bytes(100))
    with pytest.raises(InputError, match="Pickles are never loaded"):
        torch_weights.read_simple_baseline(path, THREE)
