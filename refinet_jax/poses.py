"""What an estimator gives."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float, Int


@dataclasses.dataclass(frozen=True)
class Poses:
    """The people in one frame, the most confident first. With nobody, the arrays have no rows."""

    xyz: Float[np.ndarray, "people J 3"]
    """Metres; x right, y down, z forward, upright and unmirrored. NaN where a model cannot fill in a keypoint."""
    sigma: Float[np.ndarray, "people J"]
    """The expected distance from the true joint in metres, root mean square."""
    joints: tuple[str, ...]
    index: Int[np.ndarray, "people"]
    """Which row of the keypoints each person came from."""
    measured: Bool[np.ndarray, "people J"]
    """Whether the joint had a keypoint with a depth on the body behind it."""

    def __len__(self) -> int:
        return len(self.xyz)
