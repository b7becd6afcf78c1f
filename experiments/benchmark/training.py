"""Times the training job."""

import dataclasses
import functools
import resource
import tempfile
from pathlib import Path

import numpy as np
from tensorboardX.proto.event_pb2 import Event

from experiments import configs, train, untrained
from experiments.benchmark.prediction import Figures, megabytes
from refinet_jax.geometry.skeletons import reachable
from refinet_jax.training import allocator, shard_format
from refinet_jax.training.saving import Saving


def job(name: str, module: str, data_dir: str, steps: int) -> Figures:
    """A module's time a frame, input included, as its logs have it. Compiling and validation are left out."""
    allocator.keep_freed_memory()
    config = configs.named(name).overridden([f"steps={steps}"])
    stage, skeleton = config.stages[module], untrained.usual_joints(config)
    labelled = reachable(shard_format.read_metadata(data_dir).layout.skeleton, skeleton).all()
    config = dataclasses.replace(config, stages={module: stage}, skeleton=skeleton if labelled else None)
    with tempfile.TemporaryDirectory() as workdir:
        train.train(config, functools.partial(train.open_data, data_dir), workdir, Saving(1e9, parts=1, keep=1))
        step, wait = (_mean(Path(workdir, module), f"time/{tag}") for tag in ("step", "input_wait"))
    return {
        "frame_ms": 1000 * step / stage.schedule.batch_size,
        "input_wait_percent": 100 * wait / step,
        "peak_mb": megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss),
    }


def _mean(folder: Path, tag: str) -> float:
    """Over the steps. A run of three logs or more leaves out the first, in which the memory is first touched."""
    records = shard_format.import_tensorflow().data.TFRecordDataset([str(path) for path in folder.glob("logs/*")])
    events = map(Event.FromString, records.as_numpy_iterator())
    logs = [(event.step, value.simple_value) for event in events for value in event.summary.value if value.tag == tag]
    steps, means = np.transpose(logs)
    counted = slice(len(logs) > 2, None)
    return float(np.average(means[counted], weights=np.diff(steps, prepend=1)[counted]))
