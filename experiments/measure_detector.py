"""Measures a 2D estimator's errors on held-out records, for `experiments.train --errors` to draw from.

python -m experiments.measure_detector --detector=RUN --data_dir=DIR --output=errors.npz
"""

import itertools

import numpy as np
from absl import flags
from etils import epath
from tqdm import tqdm

from data_prep import entry
from refinet_jax.errors import InputError
from refinet_jax.estimator import load_model
from refinet_jax.methods.heatmaps import Errors
from refinet_jax.methods.pipeline import Model
from refinet_jax.training import detection, shards

_BATCH = 16
_FRAMES = 10_000


def summary(errors: Errors) -> str:
    return (
        f"{len(errors.height)} frames: median error {1000 * np.nanmedian(np.hypot(errors.across, errors.down)):.0f} mm "
        f"in the image plane, {100 * np.nanmean(errors.swapped):.1f} % of peaks on the wrong side of the body, "
        f"median height {np.nanmedian(errors.height):.2f}, median sigma {1000 * np.nanmedian(errors.sigma):.0f} mm"
    )


def measure(
    detector: Model, data_dir: epath.PathLike, split: str, output: epath.PathLike, frames: int = _FRAMES
) -> Errors:
    data = shards.open_split(data_dir, split, detector.uses_color, cache=False)
    size = min(_BATCH, len(data))
    count = max(min(len(data), frames) // size, 1)
    batches = tqdm(itertools.islice(data.batches(size, seed=0), count), total=count, disable=None, leave=False)
    errors = detection.measure_errors(detector, data.layout, batches)
    detection.write_errors(output, detector.skeleton, errors)
    return errors


def _main() -> None:
    given = flags.FLAGS
    if not given.detector or not given.data_dir or not given.output.endswith(".npz"):
        raise InputError("give --detector, --data_dir, and an --output that ends in .npz")
    errors = measure(load_model(given.detector), given.data_dir, given.split, given.output, given.frames)
    print(f"{given.output}: {summary(errors)}")


if __name__ == "__main__":
    flags.DEFINE_string("detector", None, "A 2D estimator's run folder or weights file.")
    flags.DEFINE_string("data_dir", None, "A set that a data_prep job built.")
    flags.DEFINE_string("split", "validation", "Records that the estimator was not trained on.")
    flags.DEFINE_integer("frames", _FRAMES, "The most records to measure.", lower_bound=1)
    flags.DEFINE_string("output", "", "The file to write.")
    entry.start(_main)
