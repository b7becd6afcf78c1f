"""The weights that a module starts from, where they are not random: ImageNet's, or a trained model's."""

import dataclasses
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import Skeleton, convert
from refinet_jax.io import torch_weights
from refinet_jax.methods.base import Method, Variables
from refinet_jax.methods.pipeline import Model
from refinet_jax.records import Batch
from refinet_jax.training.step import Trainer

_FIXED_JOINTS = ("a", "b", "lifter")  # Their layers hold all of one joint's numbers together, not in runs.


def fetch(pretrained: str) -> str:
    """A safetensors file, by its path or by the name of a model on Hugging Face."""
    if pretrained.lower().endswith(".safetensors"):
        return os.path.expanduser(pretrained)
    import huggingface_hub  # slow to import

    try:
        return huggingface_hub.hf_hub_download(pretrained, "model.safetensors")
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot fetch {pretrained} from Hugging Face ({type(error).__name__}): check the name and the network, "
            "or download its model.safetensors and give --set=pretrained=FILE"
        ) from error


def _blend(old: Skeleton, new: Skeleton) -> Float[np.ndarray, "new old"]:
    """Each new joint as a mean of old ones: itself, those that it derives from, or else those on its side."""
    blend = np.asarray(convert(jnp.eye(len(old)), old, new))
    sides = [skeleton.named("left") * 1 - skeleton.named("right") for skeleton in (new, old)]
    alike = (sides[0][:, None] == sides[1]) + 1e-6
    return np.where(np.isnan(blend), alike / alike.sum(axis=1, keepdims=True), blend).astype(np.float32)


def _for_joints(trained: np.ndarray, shape: tuple[int, ...], larger: tuple[int, ...], blend: np.ndarray) -> np.ndarray:
    """An array for other joints. An axis that is `larger` with one more joint ends in runs of one entry a joint."""
    for axis, runs in enumerate(np.subtract(larger, shape)):
        if runs:
            fixed, rest = np.split(np.moveaxis(trained, axis, -1), [shape[axis] - runs * len(blend)], axis=-1)
            rest = (rest.reshape(*rest.shape[:-1], runs, -1) @ blend.T).reshape(*rest.shape[:-1], -1)
            trained = np.moveaxis(np.concatenate([fixed, rest], axis=-1), -1, axis)
    return trained


def continued(name: str, trainer: Trainer, batch: Batch, initial: Model) -> Variables:
    """The variables of a trained model's module, for the trainer's joints."""
    trained, skeleton = initial.modules[name].variables, trainer.skeleton
    method: Any = trainer.method
    if hasattr(method, "heatmaps"):  # A 2D estimator's output in the batch fits only the trainer's joints.
        method = dataclasses.replace(method, heatmaps="clean")

    def shapes(joints: Skeleton) -> Variables:
        return jax.eval_shape(dataclasses.replace(trainer, method=method, skeleton=joints).init, batch).variables

    if jax.tree.map(np.shape, shapes(initial.skeleton)) != jax.tree.map(np.shape, trained):
        raise InputError(f"module {name} has other sizes in the model to start from: {initial.modules[name].method}")
    if skeleton == initial.skeleton:
        return trained
    if name in _FIXED_JOINTS:
        raise InputError(f"module {name} cannot change its joints, which are {', '.join(initial.skeleton.joints)}")
    blend, larger = _blend(initial.skeleton, skeleton), shapes(Skeleton("larger", (*skeleton.joints, "")))
    return jax.tree.map(lambda x, a, b: _for_joints(x, a.shape, b.shape, blend), trained, shapes(skeleton), larger)


def with_pretrained(method: Method, fresh: Variables) -> Variables:
    """`fresh`, with the ImageNet weights that the method names, if it names any."""
    if not (pretrained := getattr(method, "pretrained", "")):
        return fresh
    return torch_weights.fill(fresh, torch_weights.read_tensors(fetch(pretrained)), pretrained, resnet_only=True)
