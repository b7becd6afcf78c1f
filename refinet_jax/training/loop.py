"""The one training loop, for every method."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np
from tensorboardX import SummaryWriter
from tqdm import tqdm

from refinet_jax.errors import InputError
from refinet_jax.estimator import Estimator
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.methods.base import Variables
from refinet_jax.methods.pipeline import Model, Module
from refinet_jax.records import Batch, Source
from refinet_jax.training import evaluation
from refinet_jax.training.checkpoints import Checkpoints, check_run
from refinet_jax.training.config import Config, Schedule, Stage
from refinet_jax.training.initial import continued, with_pretrained
from refinet_jax.training.step import Losses, State, Trainer, on_device_fields

SAVE_SECONDS = 300.0
_SAVES = 10
_LOG_STEPS = 20
_VALIDATION_RECORDS = 256
_UNTRAINED = Schedule(batch_size=1, epochs=1)

Validate = Callable[[Variables], tuple[Module, dict[str, float]]]


def train(
    config: Config,
    data: Source,
    workdir: Path,
    held_out: Source | None = None,
    save_seconds: float = SAVE_SECONDS,
    initial: Model | None = None,
) -> None:
    """Trains each of the config's modules in turn, going on from the checkpoints in `workdir`.

    At each save the model so far runs on some `held_out` records, or else on training records. That gives the
    validation scalars, and the sigma of modules that do not predict their own.

    With an `initial` model the modules start from its weights, and those that the config lacks are copied.
    """
    skeleton = config.skeleton or data.layout.skeleton
    if not skeletons.reachable(data.layout.skeleton, skeleton).all():
        raise InputError(f"this config is for the {skeleton.name} skeleton, and the data lacks some of its joints")
    check_run(workdir, config.stages, skeleton)
    first = on_device_fields(next(data.batches(1, seed=0)))
    fingerprint = len(data), float(np.nansum(first["joints"]))
    stages = {name: stage.changed("steps", stage.schedule.length(len(data))) for name, stage in config.stages.items()}
    kept = {name: each for name, each in (initial.modules if initial else {}).items() if name not in stages}
    stages = {name: Stage(module.method, _UNTRAINED) for name, module in kept.items()} | stages
    trainers = {name: _checked_trainer(name, stage, skeleton, data, first) for name, stage in stages.items()}
    starts = {name: continued(name, trainer, first, initial) for name, trainer in trainers.items()} if initial else {}
    model = Model(skeleton, {})
    for name, stage in stages.items():
        checkpoints = Checkpoints(workdir / name, stage, skeleton, fingerprint)
        state = checkpoints.restore(jax.jit(trainers[name].init)(first))
        if state.step == 0:
            state = state._replace(variables=starts.get(name) or with_pretrained(stage.method, state.variables))
        validate = _validator(model, name, stage, held_out or data)
        if name in kept and not checkpoints.exist():
            checkpoints.save(state, validate(state.variables)[0])
        variables = _train_module(trainers[name], state, checkpoints, data, validate, save_seconds)
        model = _with(model, name, Module(stage.method, variables, np.ones((2, len(skeleton)))))


def _checked_trainer(name: str, stage: Stage, skeleton: Skeleton, data: Source, batch: Batch) -> Trainer:
    """Traces a module before any is trained, so that settings which do not fit together are refused at once."""
    schedule = stage.schedule
    if schedule.steps and schedule.batch_size % jax.device_count():
        raise InputError(f"{name}.batch_size must be a multiple of the {jax.device_count()} devices")
    optimizer = schedule.transformation(schedule.steps)
    trainer = Trainer(stage.method, optimizer, skeleton, data.layout.skeleton, schedule.seed)
    try:
        jax.eval_shape(trainer.init, batch)
    except (TypeError, ValueError, IndexError, ZeroDivisionError) as error:
        raise InputError(f"module {name} cannot be built as {stage.method} for these joints: {error}") from error
    return trainer


def _with(model: Model, name: str, module: Module) -> Model:
    return Model(model.skeleton, model.modules | {name: module})


def _validator(model: Model, name: str, stage: Stage, data: Source) -> Validate:
    sample = [next(data.batches(min(len(data), _VALIDATION_RECORDS), seed=0))]

    def validate(variables: Variables) -> tuple[Module, dict[str, float]]:
        module = Module(stage.method, variables, np.ones((2, len(model.skeleton))))
        so_far = _with(model, name, module)
        if set(so_far.modules) == {"finder"}:
            return module, {}
        start = "none" if name == "finder" else evaluation.default_start(data.layout, so_far.modules)
        results = evaluation.run(Estimator(so_far, check_scale=False), data.layout, sample, start)
        scores = {key: value for key, value in results.report()["model"].items() if isinstance(value, float)}
        return Module(stage.method, variables, results.spread()), scores

    return validate


def _save_due(steps: int, seconds: float) -> Callable[[int], bool]:
    """Says whether to save after a step: at every tenth of the run, and when `seconds` have passed."""
    tenths = {-(-steps * tenth // _SAVES) for tenth in range(1, _SAVES + 1)}
    last = time.monotonic()

    def due(step: int) -> bool:
        nonlocal last
        if step not in tenths and time.monotonic() - last < seconds:
            return False
        last = time.monotonic()
        return True

    return due


def _check_finite(values: object, name: str, step: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(values)):
        raise InputError(
            f"the loss of module {name} turned NaN by step {step}, and nothing was saved after that: "
            "check the labels, or lower learning_rate in a new --workdir"
        )


def _train_module(
    trainer: Trainer, state: State, checkpoints: Checkpoints, data: Source, validate: Validate, save_seconds: float
) -> Variables:
    name, schedule = checkpoints.folder.name, checkpoints.stage.schedule
    steps = schedule.steps
    done = int(state.step)
    if done == steps:
        return state.variables
    update, due = trainer.parallel_step(jax.devices()), _save_due(steps, save_seconds)
    batches: Iterator = itertools.islice(data.batches(schedule.batch_size, schedule.seed, done), steps - done)
    recent: list[Losses] = []
    shown: dict[str, float] = {}
    with (
        SummaryWriter(str(checkpoints.folder / "logs"), purge_step=done + 1) as writer,
        tqdm(desc=name, initial=done, total=steps, unit="step", mininterval=1) as bar,
    ):
        for step, batch in enumerate(batches, done + 1):
            state, losses = update(state, on_device_fields(batch))
            # Waiting for the step before this one keeps one step in flight while the next batch is read.
            jax.block_until_ready(recent[-1:])
            recent.append(losses)
            bar.update()
            save = due(step)
            if not save and step % _LOG_STEPS:
                continue
            means = jax.tree.map(lambda *values: float(np.mean(values)), *jax.device_get(recent))
            recent.clear()
            _check_finite(means, name, step)
            scalars = {f"loss/{key}": value for key, value in means.items()}
            scalars |= {"loss": sum(means.values()), "learning_rate": float(schedule.rate(steps)(step - 1))}
            if save:
                saved = jax.device_get(state)
                _check_finite(saved, name, step)
                module, scores = validate(saved.variables)
                checkpoints.save(saved, module)
                scalars |= {f"validation/{key}": value for key, value in scores.items()}
            for key, value in scalars.items():
                writer.add_scalar(key, value, step)
            shown |= {key: scalars[key] for key in ("loss", "validation/error_mm") if key in scalars}
            bar.set_postfix(shown, refresh=False)
    return jax.device_get(state.variables)
