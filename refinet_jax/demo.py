"""`refinet demo`: the default model on a rendered clip that comes with the package, with no keypoints."""

from pathlib import Path

import numpy as np

from refinet_jax import drawing
from refinet_jax.estimator import load
from refinet_jax.io.cameras import read_camera
from refinet_jax.io.depth import find_frames, read_depth
from refinet_jax.io.poses import PoseWriter

SAMPLE = Path(__file__).parent / "sample"
FPS = 8.0

_ZOOM = 2


def run(folder: Path) -> list[Path]:
    """Writes the poses and an animation of them into `folder`, and returns their paths."""
    estimator, camera = load(), read_camera(SAMPLE / "camera.json")
    depths = {frame: read_depth(path) for frame, path in find_frames(SAMPLE / "depth").items()}
    poses = {frame: estimator(depth, camera) for frame, depth in depths.items()}
    table, animation = folder / "poses.csv", folder / "overlay.gif"
    folder.mkdir(parents=True, exist_ok=True)
    with PoseWriter(table) as writer:
        for frame, found in poses.items():
            writer.write(frame, found.joints, found.xyz, found.sigma)

    centre = np.concatenate([found.xyz for found in poses.values()]).mean(axis=(0, 1))
    pictures = [
        drawing.beside(
            drawing.overlay(depths[frame], camera, found.xyz, estimator.skeleton, _ZOOM),
            drawing.side_view(found.xyz, estimator.skeleton, centre, _ZOOM * camera.height),
        )
        for frame, found in poses.items()
    ]
    drawing.write_animation(animation, pictures, FPS)
    return [table, animation]
