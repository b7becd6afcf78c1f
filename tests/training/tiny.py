"""Every method at a size that compiles quickly."""

import jax
import numpy as np

from refinet_jax.methods.detector import Detector
from refinet_jax.methods.finder import Finder
from refinet_jax.methods.lifter import Lifter
from refinet_jax.methods.pose import Pose
from refinet_jax.methods.refinet import ModuleA, ModuleB, ModuleC
from refinet_jax.methods.voting import Voting

METHODS = {
    "detector": Detector("depth", resnet=18, width=8, crop_size=32, pretrained=""),
    "a": ModuleA(patch_size=16),
    "b": ModuleB(),
    "c": ModuleC(most_points=32, fewest_points=8),
    "lifter": Lifter(),
    "voting": Voting(points=64, channels=(4,), grids=(4,), wide=64, whole=(8,), head=(8,)),
    "finder": Finder((32, 48), (8, 8, 32), (0, 1, 0)),
    "pose": Pose(32, widths=(8, 8, 32), depths=(1, 1, 0), joint_width=32, joint_depth=1),
}


def flat(arrays):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(arrays)])
