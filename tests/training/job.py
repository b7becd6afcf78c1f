"""A small job for tests to start as real processes. Each of them prints its scalars as JSON."""

import json

from absl import flags

from experiments import evaluate, launch
from refinet_jax.training import loop, progress
from refinet_jax.training.checkpoints import read_run
from refinet_jax.training.config import Config, Schedule, Stage
from refinet_jax.training.saving import Saving
from tests.figures import Figures
from tests.training.tiny import METHODS


def main():
    given, scalars = flags.FLAGS, {}
    log = progress.Progress.log

    def record(self, step, values):
        scalars.update({f"{name}/{key}": value for key, value in values.items()})
        log(self, step, values)

    progress.Progress.log = record
    for name in given.methods:
        config = Config({name: Stage(METHODS[name], Schedule(8, 1, given.steps, learning_rate=1e-4))})
        loop.train(config, Figures(9), f"{given.workdir}/{name}", saving=Saving(given.save_seconds, parts=1, keep=2))
    model = given.data_dir and read_run(f"{given.workdir}/{given.methods[0]}")
    reports = {split: evaluate.evaluate(model, given.data_dir, split) for split in ("train", "test") if model}
    print(json.dumps({"scalars": scalars, "reports": reports}))


if __name__ == "__main__":
    flags.DEFINE_string("workdir", None, "")
    flags.DEFINE_string("data_dir", None, "")
    flags.DEFINE_list("methods", None, "")
    flags.DEFINE_integer("steps", 3, "")
    flags.DEFINE_float("save_seconds", 300, "")
    launch.launch(main)
