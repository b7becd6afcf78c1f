"""Times the training job, and makes untrained models to time the sizes that are not shipped."""

import dataclasses
import functools
import resource
import tempfile
from pathlib import Path

import jax
import numpy as np
from tensorboardX.proto.event_pb2 import Event

from experiments import configs, scaling, train
from experiments.benchmark.prediction import megabytes
from refinet_jax.geometry.skeletons import BODY26, ITOP15, VOTING16, Skeleton, reachable
from refinet_jax.io.weights import write_weights
from refinet_jax.methods.pipeline import Model, Module
from refinet_jax.training import allocator, shard_format
from refinet_jax.training.config import Config
from refinet_jax.training.saving import Saving
from refinet_jax.training.step import Trainer


def _papers_joints(config: Config) -> Skeleton:
    return config.skeleton or {"a": ITOP15, "b": ITOP15, "c": ITOP15, "pose": BODY26}.get(
        next(iter(config.stages)), VOTING16
    )


def write_untrained(name: str, path: Path) -> None:
    """A config's model with random weights, which cost as much to run as trained ones."""
    config, modules = configs.named(name), {}
    skeleton = _papers_joints(config)
    for module, stage in config.stages.items():
        trainer = Trainer.of(stage.changed(steps=1), skeleton, skeleton)
        variables = jax.jit(trainer.init)(scaling.blank_batch(skeleton, 1)).variables
        modules[module] = Module(stage.method, variables, np.ones((2, len(skeleton))))
    write_weights(path, Model(skeleton, modules))


def job(name: str, data_dir: str, steps: int) -> list[dict[str, float | str]]:
    """Each module's time a frame, input included, as its logs have it. Compiling and validation are left out."""
    allocator.keep_freed_memory()
    config = configs.named(name).overridden([f"steps={steps}"])
    if reachable(shard_format.read_metadata(data_dir).layout.skeleton, _papers_joints(config)).all():
        config = dataclasses.replace(config, skeleton=_papers_joints(config))
    rows: list[dict[str, float | str]] = []
    with tempfile.TemporaryDirectory() as workdir:
        train.train(config, functools.partial(train.open_data, data_dir), workdir, Saving(1e9, parts=1, keep=1))
        memory = megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        for module, stage in config.stages.items():
            # The first mean of a longer run holds the time in which the memory is first touched.
            logs = (_logged(Path(workdir, module), f"time/{tag}") for tag in ("step", "input_wait"))
            step, wait = (np.mean(means[1:] or means) for means in logs)
            figures = {"frame_ms": 1000 * step / stage.schedule.batch_size, "input_wait_percent": 100 * wait / step}
            rows.append({"module": module, **{key: float(value) for key, value in figures.items()}, "peak_mb": memory})
    return rows


def _logged(folder: Path, tag: str) -> list[float]:
    records = shard_format.import_tensorflow().data.TFRecordDataset([str(path) for path in folder.glob("logs/*")])
    events = map(Event.FromString, records.as_numpy_iterator())
    return [value.simple_value for event in events for value in event.summary.value if value.tag == tag]
