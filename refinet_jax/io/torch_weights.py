"""PyTorch's ResNet and SimpleBaseline weights, from safetensors files, as this project's variables."""

import re
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.io.paths import AnyPath, local_copy
from refinet_jax.methods.base import Variables
from refinet_jax.methods.detector import Detector
from refinet_jax.methods.pipeline import Model, Module
from refinet_jax.models.simple_baseline import BLOCKS

Tensors = dict[str, np.ndarray]

_WRAPPERS = re.compile(r"^((module|model|backbone|head|keypoint_head)\.)+")
_LEAVES = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "variance": "running_var"}


def read_tensors(path: AnyPath) -> Tensors:
    """A state dict, less the prefixes that `DataParallel` and MMPose put before its names."""
    try:
        with local_copy(path) as local:
            return {_WRAPPERS.sub("", name): array for name, array in safetensors.numpy.load_file(local).items()}
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is cut off or not a safetensors file ({error}). Pickles are never loaded: "
            "convert a .pth file with safetensors.torch.save_file"
        ) from error


def _torch_name(path: tuple[str, ...]) -> str:
    layers = [name for name in path[1:-1] if name not in ("resnet", "Statistics_0")]
    return ".".join([*(re.sub(r"_(\d+)$", r".\1", name) for name in layers), _LEAVES[path[-1]]])


def fill(variables: Variables, tensors: Tensors, source: object, resnet_only: bool = False) -> Variables:
    """A SimpleBaseline's `variables`, or their shapes, with the values of PyTorch's."""
    filled: dict[tuple[str, ...], Any] = dict(flatten_dict(variables))
    for path, old in filled.items():
        if resnet_only and path[1] != "resnet":
            continue
        name = _torch_name(path)
        if name not in tensors:
            raise InputError(f"{source} has no {name}: it is not the weights of this network")
        array = tensors[name].astype(np.float32)
        if array.ndim == 4:
            array = array.transpose((2, 3, 0, 1) if name.startswith("deconv") else (2, 3, 1, 0))
            array = array[0, 0] if old.ndim == 2 and array.shape[:2] == (1, 1) else array
        if array.shape != old.shape:
            raise InputError(f"{name} in {source} has the shape {array.shape}, but this network needs {old.shape}")
        filled[path] = array
    return unflatten_dict(filled)


def read_simple_baseline(path: AnyPath, skeleton: Skeleton, crop_size: int = 256, bgr: bool = False) -> Model:
    """A model of one colour detector, whose sizes follow from the file."""
    tensors = read_tensors(path)
    stages = ({name.split(".")[1] for name in tensors if name.startswith(f"layer{n}.")} for n in range(1, 5))
    found = tuple(map(len, stages)), "layer1.0.conv3.weight" in tensors
    depths = [depth for depth, blocks in BLOCKS.items() if (blocks, depth >= 50) == found]
    if not depths or "final_layer.weight" not in tensors:
        raise InputError(f"{path} is not a SimpleBaseline: it needs a ResNet, deconv_layers and a final_layer")
    joints, width = tensors["final_layer.weight"].shape[:2]
    if joints != len(skeleton):
        raise InputError(f"{path} has heatmaps for {joints} joints, but {len(skeleton)} were named")
    method = Detector(resnet=depths[0], width=width, crop_size=crop_size, pretrained="", bgr=bgr)
    shapes = jax.eval_shape(method.network(skeleton).init, jax.random.key(0), np.zeros((1, 32, 32, 3), np.float32))
    unmeasured = np.full((2, joints), np.nan)
    return Model(skeleton, {"detector": Module(method, fill(shapes, tensors, path), unmeasured)})
