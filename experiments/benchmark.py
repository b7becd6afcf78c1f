"""Times a model through the library, from NumPy in to NumPy out, on frames that are already in memory.

python -m experiments.benchmark --depth=DIR --camera=FILE [--keypoints=FILE] [--model=NAME]
"""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

import refinet_jax
from data_prep import job
from refinet_jax.errors import InputError
from refinet_jax.io.cameras import read_camera
from refinet_jax.io.depth import find_frames, read_depth
from refinet_jax.io.keypoints import read_keypoints

_FRAMES = 300


def _main() -> None:
    given = flags.FLAGS
    if not given.depth or not given.camera:
        raise InputError("give --depth and --camera")
    estimator, camera = refinet_jax.load(given.model), read_camera(Path(given.camera))
    detected = read_keypoints(Path(given.keypoints)) if given.keypoints else None
    files = list(find_frames(Path(given.depth)).items())
    spread = (files[i * len(files) // _FRAMES] for i in range(_FRAMES))
    calls = [(read_depth(path), camera, None if detected is None else detected.at(frame)) for frame, path in spread]
    times = []
    for call in [calls[0], *calls]:
        start = time.perf_counter()
        estimator(*call)
        times.append(1000 * (time.perf_counter() - start))
    first, *rest = times
    figures: dict[str, Any] = {
        "first_ms": first,
        "median_ms": np.median(rest),
        "mean_ms": np.mean(rest),
        "p99_ms": np.percentile(rest, 99),
    }
    print(json.dumps({name: round(float(value), 2) for name, value in figures.items()}))


if __name__ == "__main__":
    flags.DEFINE_string("depth", None, "A 16-bit PNG, or a folder of them.")
    flags.DEFINE_string("camera", None, "An Open3D camera file.")
    flags.DEFINE_string("keypoints", None, "COCO results. Without them, finding the people is timed too.")
    flags.DEFINE_string("model", "default", "A shipped model's name, a weights file or a run folder.")
    job.launch(_main)
