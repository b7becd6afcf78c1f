"""Trains a model. The same command again resumes it.

python -m experiments.train --config=NAME --data_dir=DIR --workdir=DIR [--steps=N] [--set=KEY=VALUE ...]
"""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import jax
from absl import flags
from etils import epath

from experiments import configs, launch
from refinet_jax.errors import InputError
from refinet_jax.estimator import load_model
from refinet_jax.geometry import skeletons
from refinet_jax.io.paths import in_bucket
from refinet_jax.methods.base import uses_color
from refinet_jax.methods.pipeline import Model
from refinet_jax.records import Source
from refinet_jax.training import detection, loop, shards
from refinet_jax.training.config import Config
from refinet_jax.training.saving import Saving

Open = Callable[[bool], tuple[Source, Source | None]]
"""Gives the records to train on and those to validate on, with or without their colour images."""


def open_data(data_dir: epath.PathLike, color: bool = False) -> tuple[Source, Source | None]:
    """The train split, and the one to validate on: `validation`, or else `test`. Neither is trained on."""
    held_out = [split for split in ("validation", "test") if shards.splits(data_dir).get(split)]
    cache = None if jax.process_count() == 1 else False  # To fill a cache, each process would decode every record.
    rest = (shards.open_split(data_dir, split, color, cache=False) for split in held_out)
    return shards.open_split(data_dir, "train", color, cache), next(rest, None)


def _render(motion: str, color: bool) -> tuple[Source, Source]:
    from data_prep.synthetic import SyntheticPeople  # Numba is slow to import.

    folder = Path(motion) if motion != "rules" else None
    return SyntheticPeople(folder, color=color), SyntheticPeople(folder, seed=1, color=color, held_out_bodies=True)


def train(
    config: Config,
    sources: Open,
    workdir: epath.PathLike,
    saving: Saving,
    initial: Model | None = None,
    errors: epath.PathLike | None = None,
    detector: Model | None = None,
) -> None:
    """The job, with its flags parsed."""
    color = any(uses_color(stage.method) for stage in config.stages.values())
    data, held_out = sources(color or any(model.uses_color for model in (initial, detector) if model))
    skeleton = config.skeleton or data.layout.skeleton
    if errors:
        data = detection.with_errors(data, detection.read_errors(errors, skeleton))
    elif detector:
        data = detection.with_heatmaps(data, detector, skeleton)
    loop.train(config, data, workdir, held_out, saving, initial)


def _config(given: flags.FlagValues) -> tuple[Config, Model | None]:
    """The config as the flags change it, and the model that it starts from."""
    if given.steps is not None and given.steps < 1:
        raise InputError(f"--steps must be at least 1, got {given.steps}")
    config = configs.named(given.config)
    initial = load_model(name) if (name := given.init or config.initial) else None
    config = config.continuing(initial) if initial else config
    settings = [f"steps={given.steps}"] if given.steps else []
    if given.errors or given.detector:
        if (given.errors and given.detector) or not any("heatmaps" in each.settings for each in config.stages.values()):
            raise InputError("give either --errors or --detector, and only with a voting or lifter config")
        settings.append(f"heatmaps={'measured' if given.errors else 'predicted'}")
    config = config.overridden([*settings, *given.set])
    for stage in config.stages.values():
        needed = {"measured": "errors", "predicted": "detector"}.get(stage.settings.get("heatmaps", ""))
        if needed and not given[needed].value:
            raise InputError(f"heatmaps={stage.settings['heatmaps']} needs --{needed}")
    return dataclasses.replace(config, skeleton=skeletons.NAMED.get(given.skeleton, config.skeleton)), initial


def _main() -> None:
    given = flags.FLAGS
    config, initial = _config(given)
    detector = load_model(given.detector) if given.detector else None
    if given.print_config:
        for name, stage in config.stages.items():
            print(*(f"{name}.{key}={value}" for key, value in stage.settings.items()), sep="\n")
        return
    if not given.workdir or bool(given.data_dir) == bool(given.synthetic):
        raise InputError("give --workdir, and either --data_dir or --synthetic")
    sources = functools.partial(_render if given.synthetic else open_data, given.synthetic or given.data_dir)
    train(config, sources, given.workdir, Saving(given.save_seconds, keep=given.keep), initial, given.errors, detector)
    model = given.workdir if in_bucket(given.workdir) else Path(given.workdir).absolute()
    launch.say(f"all steps of {', '.join(config.stages)} are done; use the run with --model={model}")


if __name__ == "__main__":
    flags.DEFINE_string("config", "", f"One of {', '.join(configs.CONFIGS)}.")
    flags.DEFINE_string("data_dir", None, "A set that a data_prep job built.")
    flags.DEFINE_string("synthetic", None, "Render people in place of --data_dir: a folder of BVH files, or `rules`.")
    flags.DEFINE_string("workdir", None, "The run folder, for checkpoints and TensorBoard logs.")
    flags.DEFINE_integer("steps", None, "The number of steps for each module. The schedule is rescaled to it.")
    flags.DEFINE_multi_string("set", [], "Overrides module.key=value, or key=value in every module that has it.")
    flags.DEFINE_enum("skeleton", None, list(skeletons.NAMED), "The model's joints, where not simply the data's.")
    flags.DEFINE_string("init", None, "Start from this model's weights: a shipped name, a weights file or a run.")
    flags.DEFINE_string("errors", None, "Draw the training heatmaps' errors from this file of measure_detector's.")
    flags.DEFINE_string("detector", None, "Train on the heatmaps of this 2D estimator.")
    flags.DEFINE_float("save_seconds", Saving.seconds, "The longest time between checkpoints.")
    flags.DEFINE_integer(
        "keep", Saving.keep, "The newest checkpoints to keep beside the best; 0 is all.", lower_bound=0
    )
    flags.DEFINE_bool("print_config", False, "Print the config's keys and values, and stop.")
    launch.launch(_main)
