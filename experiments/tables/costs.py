"""What a model costs to run on one person."""

import itertools
import time

import jax
import numpy as np

from refinet_jax.estimator import Estimator
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.detections import with_scores
from refinet_jax.methods.base import Frame
from refinet_jax.methods.pipeline import Model, Pipeline
from refinet_jax.training import shards

_FRAMES = 200


def measure(model: Model, data_dir: str) -> list[float | None]:
    """Millions of parameters, MB of weights and working memory, and the median milliseconds of a library call."""
    estimator, data = Estimator(model, check_scale=False), shards.open_split(data_dir, "test", color=False, cache=False)
    layout, times = data.layout, []
    for record in list(itertools.islice(data.batches(1, seed=0), _FRAMES)):
        camera = Camera(*record["intrinsics"][0].tolist(), layout.width, layout.height)  # type: ignore[call-arg]
        depth, pixels = record["depth"][0], camera.project(record["joints"]).astype(np.float32)
        keypoints = with_scores(pixels)
        began = time.perf_counter()
        estimator(depth, camera, keypoints, layout.skeleton)
        times.append(time.perf_counter() - began)
    frame = Frame(depth, camera.intrinsics)  # type: ignore[arg-type]
    memory = estimator.runner.compiled(Pipeline.from_keypoints, (layout.skeleton,), frame, pixels[0]).memory_analysis()
    parameters = sum(x.size for each in model.variables.values() for x in jax.tree.leaves(each["params"]))
    megabytes = memory and (memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 1e6
    return [parameters / 1e6, megabytes, 1000 * float(np.median(times))]
