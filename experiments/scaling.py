"""Estimates where data-parallel training stops scaling, from each module's training step as lowered for a TPU.

python -m experiments.scaling [--configs=refinet,voting,default] [--tflops=50] [--link_gb=100] [--hop_us=1]

Nothing is run on an accelerator: the chip is only the numbers in the flags.
"""

import dataclasses
import math
from typing import NamedTuple

import jax
from absl import flags

from data_prep import entry
from experiments import configs
from experiments.tables.report import Cell, Table
from experiments.untrained import blank_batch, usual_joints
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.training.config import Stage
from refinet_jax.training.step import Trainer

_CHIPS = (8, 64, 256)


class Cost(NamedTuple):
    flops_a_frame: float
    flops_a_step: float
    """Those of the optimiser, which every chip repeats."""
    gradient_bytes: int
    exchanges: int
    """All-reduces that follow one another: one for the gradients, and those of the loss and batch normalisation."""


@dataclasses.dataclass(frozen=True)
class Chip:
    flops: float
    bytes_a_second: float
    hop_seconds: float


def traced_step(stage: Stage, skeleton: Skeleton, frames: int, devices: list) -> tuple[jax.stages.Wrapped, tuple]:
    """A module's training step, and the shapes of its arguments."""
    trainer, batch = Trainer.of(stage.changed(steps=1000), skeleton, skeleton), blank_batch(skeleton, frames)
    return trainer.parallel_step(devices), (jax.eval_shape(trainer.init, batch), batch)


def cost(stage: Stage, skeleton: Skeleton) -> Cost:
    flops = []
    for frames in (2, 4):
        step, arguments = traced_step(stage, skeleton, frames, jax.devices()[:1])
        traced = step.trace(*arguments)
        flops.append(traced.lower(lowering_platforms=("tpu",)).cost_analysis()["flops"])
    a_frame = (flops[1] - flops[0]) / 2
    gradients = jax.tree.leaves(arguments[0].variables["params"])
    exchanges = str(traced.jaxpr).count("psum[") + 1  # One device's step leaves out that of the gradients.
    return Cost(a_frame, max(flops[0] - 2 * a_frame, 0), sum(4 * x.size for x in gradients), exchanges)


def least_batch(work: Cost, chip: Chip, chips: int) -> int:
    """The global batch below which under half of a step goes to its frames. The chips form a square torus."""
    latency = work.exchanges * 4 * (math.sqrt(chips) - 1) * chip.hop_seconds
    gradients = 2 * work.gradient_bytes * (1 - 1 / chips) / chip.bytes_a_second
    overhead = latency + gradients + work.flops_a_step / chip.flops
    return chips * math.ceil(overhead * chip.flops / work.flops_a_frame)


def _main() -> None:
    given = flags.FLAGS
    chip = Chip(1e12 * given.tflops, 1e9 * given.link_gb, 1e-6 * given.hop_us)
    rows: list[list[Cell]] = []
    for name in given.configs:
        config = configs.named(name)
        for module, stage in config.stages.items():
            work = cost(stage, usual_joints(config))
            figures = work.flops_a_frame / 1e9, work.gradient_bytes / 1e6, work.exchanges, stage.schedule.batch_size
            rows.append([f"{name}: {module}", *figures, *(least_batch(work, chip, chips) for chips in _CHIPS)])
    columns = ["Module", "GFLOP a frame", "Gradients, MB", "All-reduces", "Its batch"]
    columns += [f"Least batch, {chips} chips" for chips in _CHIPS]
    print(
        Table(
            "scaling", "An estimate of the least global batch that keeps the chips half busy", columns, rows
        ).markdown()
    )


if __name__ == "__main__":
    flags.DEFINE_list("configs", "refinet,voting,detector_color,default", "The configs to estimate.")
    flags.DEFINE_float("tflops", 50, "The TFLOP/s that a chip sustains.", lower_bound=1e-3)
    flags.DEFINE_float("link_gb", 100, "The GB/s that a chip sends in an all-reduce.", lower_bound=1e-3)
    flags.DEFINE_float("hop_us", 1, "The microseconds that a message takes to a neighbour.", lower_bound=0)
    entry.start(_main)
