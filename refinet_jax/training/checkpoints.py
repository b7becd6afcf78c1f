"""A run folder's checkpoints, as `<module>/<step>/`. This is the only module that knows Orbax."""

import contextlib
import dataclasses
import json
import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from jaxtyping import Float

from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.io.paths import in_bucket
from refinet_jax.io.weights import check_version, describe_module, restore_module
from refinet_jax.methods.pipeline import METHODS, Model, Module, check_family
from refinet_jax.training.config import Schedule, Stage
from refinet_jax.training.step import State

FORMAT_VERSION = 1
FINISHED = "finished"
"""An empty file that is in a run folder from the end of a job until another finds more to train there."""

# Orbax gives a local folder its plain name only when it is whole. In a bucket it writes this file last.
_WHOLE, _UNFINISHED = "commit_success.txt", ".orbax-checkpoint-tmp"


def _steps(folder: epath.Path) -> list[int]:
    """The steps of a module's whole checkpoints, in order."""
    found = (path for path in (folder.iterdir() if folder.is_dir() else ()) if path.name.isdecimal())
    return sorted(int(path.name) for path in found if not in_bucket(path) or (path / _WHOLE).exists())


def newest_steps(workdir: epath.PathLike) -> dict[str, int]:
    return {name: steps[-1] for name in METHODS if (steps := _steps(epath.Path(workdir, name)))}


def _best(folder: epath.Path) -> int:
    """The step with the least validation error. Of equals, and of those with none, the newest."""

    def error(step: int) -> float:
        try:
            return _read(folder / str(step))[0].get("validation", {}).get("error_mm", math.inf)
        except InputError:  # An older checkpoint that has come to harm must not end a job.
            return math.inf

    return min(reversed(_steps(folder)), key=error)


def best_steps(workdir: epath.PathLike) -> dict[str, int]:
    return {name: _best(epath.Path(workdir, name)) for name in newest_steps(workdir)}


@contextlib.contextmanager
def _checkpointer(failure: Callable[[Exception], str]) -> Iterator[ocp.Checkpointer]:
    """One that waits for no other process, since each has the whole state. Orbax's `v1.save` waits for all."""
    alone = ocp.options.MultiprocessingOptions(jax.process_index(), {jax.process_index()})
    handlers = ocp.handlers.DefaultCheckpointHandlerRegistry()
    for part in ("variables", "optimizer"):
        handler = ocp.PyTreeCheckpointHandler(use_zarr3=True, multiprocessing_options=alone)
        for arguments in (ocp.args.PyTreeSave, ocp.args.PyTreeRestore):
            handlers.add(part, arguments, handler)
    composite = ocp.CompositeCheckpointHandler(
        composite_options=ocp.CompositeOptions(multiprocessing_options=alone), handler_registry=handlers
    )
    logging.disable(logging.ERROR)  # Orbax logs a failure at length before it raises it.
    try:
        with ocp.Checkpointer(composite, multiprocessing_options=alone) as checkpointer:
            yield checkpointer
    except InputError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds, plain Exception among them.
        raise InputError(failure(error)) from error
    finally:
        logging.disable(logging.NOTSET)


def _absolute(path: epath.Path) -> epath.Path:
    return path if path.is_absolute() else epath.Path(os.getcwd(), path)


def _read(path: epath.Path, *parts: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A checkpoint's description, and its `parts` as NumPy arrays."""
    failure = (
        f"cannot read the checkpoint {path}: its files are missing, cut off or closed to you. "
        "Move it away to use the one before it"
    )
    with _checkpointer(lambda _: failure) as checkpointer:
        description: Any = checkpointer.metadata(_absolute(path)).custom_metadata
        check_version(description["format_version"], FORMAT_VERSION, path)
        wanted = ocp.args.Composite(**{part: ocp.args.PyTreeRestore() for part in parts})
        return description, dict(checkpointer.restore(_absolute(path), wanted)) if parts else {}


def read_run(workdir: epath.PathLike, steps: Mapping[str, int] | None = None) -> Model:
    """Each module at its newest checkpoint, or at its one of `steps`."""
    modules, joints = {}, set()
    for name, step in (steps or newest_steps(workdir)).items():
        description, parts = _read(epath.Path(workdir, name, str(step)), "variables")
        modules[name] = restore_module(name, description, parts["variables"])
        joints.add(tuple(description["joints"]))
    if not modules:
        raise InputError(f"{workdir} holds no checkpoint: give the --workdir of a training run that has saved one")
    if len(joints) > 1:
        raise InputError(f"the modules in {workdir} were trained for different skeletons")
    return Model(skeletons.from_joints(joints.pop()), modules)


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """One module's checkpoints, for a stage whose schedule has its number of steps filled in."""

    folder: epath.Path
    stage: Stage
    skeleton: Skeleton
    data: tuple[float, ...]
    """Numbers that tell the training data, and the models and errors that the job was given, from others."""

    def check(self) -> int | None:
        """The newest step, if there is one. Refuses a checkpoint that this run would not have made."""
        if not (steps := _steps(self.folder)):
            return None
        description, name = _read(self.folder / str(steps[-1]))[0], self.folder.name
        stored = Stage(restore_module(name, description, {}).method, Schedule(**description["schedule"]))
        if len(description["data"]) != len(self.data) or not np.allclose(description["data"], self.data, 1e-6, 1e-3):
            raise InputError(
                f"{self.folder} was trained on other data, or with another --init, --errors or --detector: "
                "repeat its command to resume it, or use another --workdir"
            )
        old, new = json.loads(json.dumps([stored.settings, self.stage.settings]))
        for key in new:
            if old[key] != new[key]:
                raise InputError(
                    f"{self.folder} was trained with {key}={old[key]}, not {new[key]}: "
                    "repeat its settings to resume it, or use another --workdir"
                )
        return steps[-1]

    def restore(self, step: int, fresh: State) -> State:
        parts = _read(self.folder / str(step), "variables", "optimizer")[1]
        optimizer = jax.tree.unflatten(jax.tree.structure(fresh.optimizer), parts["optimizer"]["leaves"])
        return State(fresh.step + step, parts["variables"], optimizer)

    def save(self, state: State, spread: Float[np.ndarray, "2 J"] | None, validation: Mapping[str, float]) -> None:
        """Writes a state of NumPy arrays, which counts only once it is whole. No `spread` means the one before."""
        if spread is None:
            spread = np.array(_read(self.folder / str(_steps(self.folder)[-1]))[0]["spread"])
        description = describe_module(Module(self.stage.method, state.variables, spread)) | {
            "format_version": FORMAT_VERSION,
            "data": list(self.data),
            "joints": list(self.skeleton.joints),
            "schedule": json.loads(json.dumps(dataclasses.asdict(self.stage.schedule))),
            "validation": dict(validation),
        }
        parts = ocp.args.Composite(
            variables=ocp.args.PyTreeSave(state.variables),
            optimizer=ocp.args.PyTreeSave({"leaves": jax.tree.leaves(state.optimizer)}),
        )
        path = _absolute(self.folder / str(int(state.step)))
        with _checkpointer(
            lambda error: f"cannot save {path}, but those before it are whole: {error!s:.300}"
        ) as writer:
            writer.save(path, parts, force=True, custom_metadata=description)

    def prune(self, keep: int) -> None:
        """Leaves the best checkpoint and the newest `keep`, or all if that is 0. Clears away what killed jobs left."""
        steps = _steps(self.folder)
        kept = {str(step) for step in (*steps[-keep:], _best(self.folder))}
        for path in sorted(self.folder.iterdir(), reverse=True):
            if path.name not in kept and path.name.removesuffix(_UNFINISHED).isdecimal():
                # It stops counting as whole before anything in it goes.
                if in_bucket(path):
                    (path / _WHOLE).unlink(missing_ok=True)
                elif path.name.isdecimal():
                    path = path.rename(path.with_name(path.name + _UNFINISHED))
                path.rmtree()


def check_run(workdir: epath.Path, modules: Iterable[str], skeleton: Skeleton) -> None:
    """Refuses a run folder that holds a module of another model, or for other joints."""
    saved = newest_steps(workdir)
    check_family([*modules, *saved])
    for path in (workdir / name / str(step) for name, step in saved.items()):
        joints = _read(path)[0]["joints"]
        if tuple(joints) != skeleton.joints:
            raise InputError(
                f"{path} is a checkpoint for another skeleton: it has {len(joints)} joints ({', '.join(joints)}), "
                f"and this run has {len(skeleton)} ({', '.join(skeleton.joints)})"
            )
