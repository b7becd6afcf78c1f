"""The one training loop, for every method."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from etils import epath

from refinet_jax.cpu import FOR_TRAINING, with_cpu_options
from refinet_jax.errors import InputError
from refinet_jax.estimator import Estimator
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.methods.base import Variables
from refinet_jax.methods.pipeline import Model, Module
from refinet_jax.records import Batch, Source
from refinet_jax.training import allocator, evaluation, hosts, lock
from refinet_jax.training.checkpoints import FINISHED, Checkpoints, check_run
from refinet_jax.training.config import Config, Schedule, Stage
from refinet_jax.training.feed import Feed
from refinet_jax.training.initial import continued, with_pretrained
from refinet_jax.training.progress import Progress
from refinet_jax.training.saving import Saver, Saving, Stopped, stop_requests
from refinet_jax.training.step import Losses, State, Trainer, on_device_fields

_LOG_STEPS = 20
_VALIDATION_RECORDS = 256
_UNTRAINED = Schedule(batch_size=1, epochs=1)

Validate = Callable[[Variables], tuple[np.ndarray, dict[str, float]]]
"""From a module's variables to its spread and its scores."""


def train(
    config: Config,
    data: Source,
    workdir: epath.PathLike,
    held_out: Source | None = None,
    saving: Saving = Saving(),  # noqa: B008
    initial: Model | None = None,
) -> None:
    """Trains each of the config's modules in turn, going on from the checkpoints in `workdir`.

    At each save the model so far runs on some `held_out` records, or else on training records. That gives the
    validation scalars, and the sigma of modules that do not predict their own.

    With an `initial` model the modules start from its weights, and those that the config lacks are copied.

    Every process of a job makes this call, and only the first touches `workdir`. SIGTERM to any of them saves, and
    raises `Stopped` in all.
    """
    folder, skeleton = epath.Path(workdir), config.skeleton or data.layout.skeleton
    if not skeletons.reachable(data.layout.skeleton, skeleton).all():
        raise InputError(f"this config is for the {skeleton.name} skeleton, and the data lacks some of its joints")
    with stop_requests() as stop, contextlib.ExitStack() as locks:
        hosts.on_first(lambda: locks.enter_context(lock.held(folder)))
        hosts.on_first(lambda: check_run(folder, config.stages, skeleton))
        first = on_device_fields(next(data.batches(1, seed=0)))
        stages, fingerprint = _stages(config, data, initial), _fingerprint(data, first, initial)
        trainers = {name: _checked_trainer(name, stage, skeleton, data, first) for name, stage in stages.items()}
        starts = {name: continued(name, each, first, initial) for name, each in trainers.items()} if initial else {}
        stores = {name: Checkpoints(folder / name, stage, skeleton, fingerprint) for name, stage in stages.items()}
        saved = {name: hosts.on_first(store.check) for name, store in stores.items()}
        if any(saved[name] != stage.schedule.steps for name, stage in stages.items()):
            hosts.on_first(lambda: (folder / FINISHED).unlink(missing_ok=True))
        model = Model(skeleton, {})
        for name, stage in stages.items():
            state = _first_state(trainers[name], first, stores[name], saved[name], starts.get(name))
            if saved[name] != stage.schedule.steps:
                with Saver(stores[name], saving, stop) as saver:
                    validate = _validator(model, name, stage, held_out or data)
                    state = _train_module(trainers[name], state, stores[name], data, validate, saver)
                if saver.stopping:
                    raise Stopped(f"stopped, and saved step {int(state.step)} of module {name}")
            model = _with(
                model, name, Module(stage.method, jax.device_get(state.variables), np.ones((2, len(skeleton))))
            )
        hosts.on_first((folder / FINISHED).touch)
        if any(hosts.gather(bytes(stop.is_set()))):
            raise Stopped(f"stopped, with all of {folder} trained")


def _stages(config: Config, data: Source, initial: Model | None) -> dict[str, Stage]:
    """The modules that are only copied, with no steps; then the config's, with their steps filled in."""
    copied = {name: each for name, each in (initial.modules if initial else {}).items() if name not in config.stages}
    trained = {name: stage.changed(steps=stage.schedule.length(len(data))) for name, stage in config.stages.items()}
    return {name: Stage(module.method, _UNTRAINED) for name, module in copied.items()} | trained


def checksum(arrays: Any) -> float:
    """A number that tells a tree of arrays from another, and is the same on every machine."""
    return float(f"{sum(np.nansum(np.abs(x), dtype=float) for x in jax.tree.leaves(arrays)):.9g}")


def _fingerprint(data: Source, first: Batch, initial: Model | None) -> tuple[float, ...]:
    given: list[Any] = [initial and initial.variables, getattr(data, "made_from", None)]
    return len(data), float(np.nansum(first["joints"])), *map(checksum, filter(None, given))


def _checked_trainer(name: str, stage: Stage, skeleton: Skeleton, data: Source, batch: Batch) -> Trainer:
    """Traces a module before any is trained, so that settings which do not fit together are refused at once."""
    schedule = stage.schedule
    if schedule.steps and schedule.batch_size % jax.device_count():
        raise InputError(f"{name}.batch_size must be a multiple of the {jax.device_count()} devices")
    trainer = Trainer.of(stage, skeleton, data.layout.skeleton)
    try:
        jax.eval_shape(trainer.init, batch)
    except (TypeError, ValueError, IndexError, ZeroDivisionError) as error:
        raise InputError(f"module {name} cannot be built as {stage.method} for these joints: {error}") from error
    return trainer


def _first_state(
    trainer: Trainer, batch: Batch, store: Checkpoints, saved: int | None, start: Variables | None
) -> State:
    """On every device: the checkpoint of the `saved` step, or else `start`, or else fresh weights."""
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(trainer.init, batch))

    def fill() -> None:
        nonlocal state
        if saved is not None:
            state = store.restore(saved, state)
        else:
            state = jax.jit(trainer.init)(batch)
            state = state._replace(variables=start or with_pretrained(trainer.method, state.variables))

    hosts.on_first(fill)
    return hosts.replicate(state)


def _with(model: Model, name: str, module: Module) -> Model:
    return Model(model.skeleton, model.modules | {name: module})


def _validator(model: Model, name: str, stage: Stage, data: Source) -> Validate:
    size, rows = min(len(data), _VALIDATION_RECORDS), hosts.rows_of_set()
    share = [next(data.batches(size, seed=0, rows=rows))] if range(size)[rows] else []
    share = [{key: values for key, values in batch.items() if key != "detected"} for batch in share]

    def validate(variables: Variables) -> tuple[np.ndarray, dict[str, float]]:
        module = Module(stage.method, variables, np.ones((2, len(model.skeleton))))
        so_far = _with(model, name, module)
        if set(so_far.modules) == {"finder"}:
            return module.spread, {}
        start = "none" if name == "finder" else evaluation.default_start(data.layout, so_far.modules)
        results = evaluation.run(Estimator(so_far, check_scale=False), data.layout, share, start)
        scores = {key: value for key, value in results.report()["model"].items() if isinstance(value, float)}
        return results.spread(), scores

    return validate


def _check_finite(values: object, name: str, step: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(values)):
        raise InputError(
            f"the loss of module {name} turned NaN by step {step}, and nothing was saved after that: "
            "check the labels, or lower learning_rate in a new --workdir"
        )


def _compiled(trainer: Trainer, state: State, batch: Batch) -> Callable[[State, Batch], tuple[State, Losses]]:
    update = with_cpu_options(trainer.parallel_step(hosts.devices()).lower(state, batch), FOR_TRAINING)
    memory = update.memory_analysis()
    if jax.default_backend() != "cpu" or not memory or memory.temp_size_in_bytes < allocator.LARGE_STEP_BYTES:
        return update
    allocator.prepare_for_large_steps()
    return lambda *arguments: jax.block_until_ready(update(*arguments))  # never two steps' memory at once


def _train_module(
    trainer: Trainer, state: State, store: Checkpoints, data: Source, validate: Validate, saver: Saver
) -> State:
    name, schedule, done = store.folder.name, store.stage.schedule, int(state.step)

    def save(in_haste: bool = False) -> dict[str, float]:
        copy = jax.tree.map(np.array, state)  # The next step uses up the buffers of `state`.
        _check_finite(copy, name, int(copy.step))
        spread, scores = (None, {}) if in_haste else validate(copy.variables)
        saver.save(copy, spread, scores)
        return {f"validation/{key}": value for key, value in scores.items()}

    if not schedule.steps:
        save()
        return state
    update, rate = None, schedule.rate(schedule.steps)
    recent: list[Losses] = []
    with Feed(data, schedule, done) as feed, Progress(store.folder, done, schedule.steps) as progress:
        for step, batch in zip(range(done + 1, schedule.steps + 1), feed, strict=False):
            update = update or _compiled(trainer, state, batch)
            state, losses = update(state, batch)
            # Waiting for the step before this one keeps one step in flight, and no more. The clock starts when the
            # first has ended.
            jax.block_until_ready(recent[-1:] if step > done + 1 else losses)
            recent.append(losses)
            due = saver.due(step)
            if not due and step % _LOG_STEPS:
                progress.step(feed.waited)
                continue
            means = jax.tree.map(lambda *values: float(np.mean(values)), *jax.device_get(recent))
            progress.step(feed.waited)
            recent.clear()
            _check_finite(means, name, step)
            scalars = {f"loss/{key}": value for key, value in means.items()}
            scalars |= {"loss": sum(means.values()), "learning_rate": float(rate(step - 1))}
            if due:
                began = time.perf_counter()
                # A pre-empted job has seconds left, so it keeps the sigma of its last checkpoint if it has one.
                scalars |= save(in_haste=saver.stopping and done > 0 and step < schedule.steps)
                done = step
                progress.pause(time.perf_counter() - began)
            progress.log(step, scalars)
            if saver.stopping:
                break
    return state
