"""A config's model with no data set, for the jobs that count or time its work."""

from pathlib import Path

import jax
import numpy as np

from refinet_jax.geometry.skeletons import BODY26, ITOP15, VOTING16, Skeleton
from refinet_jax.io.weights import write_weights
from refinet_jax.methods.pipeline import Model, Module
from refinet_jax.training.config import Config
from refinet_jax.training.step import Trainer

_SIZE = 240, 320


def usual_joints(config: Config) -> Skeleton:
    """Those of the config's paper, or of the default model."""
    by_module = {"a": ITOP15, "b": ITOP15, "c": ITOP15, "pose": BODY26}
    return config.skeleton or by_module.get(next(iter(config.stages)), VOTING16)


def blank_batch(skeleton: Skeleton, frames: int) -> dict[str, np.ndarray]:
    """Only its shapes mean anything."""
    record: dict[str, np.ndarray] = {
        "depth": np.empty(_SIZE, np.uint16),
        "color": np.empty((*_SIZE, 3), np.uint8),
        "intrinsics": np.empty(4, np.float32),
        "joints": np.empty((len(skeleton), 3), np.float32),
        "visible": np.empty(len(skeleton), bool),
    }
    return {name: np.broadcast_to(x, (frames, *x.shape)) for name, x in record.items()}


def write(config: Config, path: Path) -> None:
    """A weights file with the weights that training starts from."""
    skeleton, modules = usual_joints(config), {}
    for module, stage in config.stages.items():
        trainer = Trainer.of(stage.changed(steps=1), skeleton, skeleton)
        variables = jax.jit(trainer.init)(blank_batch(skeleton, 1)).variables
        modules[module] = Module(stage.method, variables, np.ones((2, len(skeleton))))
    write_weights(path, Model(skeleton, modules))
