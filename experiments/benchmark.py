"""Times a model through the library, from NumPy in to NumPy out, on frames that are already in memory.

python -m experiments.benchmark --depth=PATH [--camera=FILE] [--keypoints=FILE] [--model=NAME]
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
from refinet_jax.recording import open_recording

_FRAMES = 300


def _main() -> None:
    given = flags.FLAGS
    if not given.depth:
        raise InputError("give --depth")
    camera, keypoints = (Path(flag) if flag else None for flag in (given.camera, given.keypoints))
    estimator = refinet_jax.load(given.model)
    recording = open_recording(Path(given.depth), camera, keypoints).settled(estimator.skeleton)
    spread = [recording.source.frames[i * len(recording.source) // _FRAMES] for i in range(_FRAMES)]
    depths = {frame.number: frame.depth for frame in recording if frame.number in spread}
    calls = [(depths[frame], recording.camera, recording.people(frame), recording.skeleton) for frame in spread]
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
    flags.DEFINE_string("depth", None, "A depth file, a folder of them or a bag.")
    flags.DEFINE_string("camera", None, "A camera file, or fx,fy,cx,cy. A bag has its own.")
    flags.DEFINE_string("keypoints", None, "2D detections. Without them, finding the people is timed too.")
    flags.DEFINE_string("model", "default", "A shipped model's name, a weights file or a run folder.")
    job.launch(_main)
