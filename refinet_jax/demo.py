"""`refinet demo`: the default model on a rendered clip that comes with the package, with no keypoints."""

from pathlib import Path

from refinet_jax.estimator import load
from refinet_jax.io.cameras import read_camera
from refinet_jax.io.depth import find_frames, read_depth
from refinet_jax.outputs import PoseWriter
from refinet_jax.tracking import track

SAMPLE = Path(__file__).parent / "sample"
FPS = 8.0


def run(folder: Path) -> list[Path]:
    """Writes the poses and an animation of them into `folder`, and returns their paths."""
    estimator, camera = load(), read_camera(SAMPLE / "camera.json")
    depths = {frame: read_depth(path) for frame, path in find_frames(SAMPLE / "depth").items()}
    found = ((frame, frame / FPS, estimator(depth, camera)) for frame, depth in depths.items())
    with PoseWriter(folder / "poses.csv") as table, PoseWriter(folder / "overlay.gif", fps=FPS) as overlay:
        for frame, time, poses in track(found):
            people = poses.joints, poses.xyz, poses.sigma
            for writer in (table, overlay):
                writer.write(frame, *people, ids=poses.ids, time=time, depth=depths[frame], camera=camera)
    return [table.path, overlay.path]
