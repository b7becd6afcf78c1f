"""A run folder's checkpoints, as `<module>/<step>/`. This is the only module that knows Orbax."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.io.weights import check_version, describe_module, restore_module
from refinet_jax.methods.pipeline import METHODS, Model, Module, check_family
from refinet_jax.training.config import Stage
from refinet_jax.training.step import State

FORMAT_VERSION = 1


def _newest(folder: Path) -> Path | None:
    """The last finished checkpoint. Orbax gives a folder its plain name only when it is whole."""
    finished = (path for path in folder.glob("*") if path.name.isdecimal())
    return max(finished, key=lambda path: int(path.name), default=None)


def _newest_by_module(workdir: Path) -> dict[str, Path]:
    return {name: path for name in METHODS if (path := _newest(workdir / name))}


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    logging.disable(logging.ERROR)  # Orbax logs a failure at length before it raises it.
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds, plain Exception among them.
        raise InputError(
            f"cannot read the checkpoint {path}: its files are missing, cut off or closed to you. "
            "Move it away to use the one before it"
        ) from error
    finally:
        logging.disable(logging.NOTSET)


def _read(path: Path, *parts: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A checkpoint's description, and its `parts` as NumPy arrays."""
    with _reading(path):
        description: Any = ocp.checkpointables_metadata(path.absolute()).custom_metadata
        check_version(description["format_version"], FORMAT_VERSION, path)
        return description, ocp.load_checkpointables(path.absolute(), dict.fromkeys(parts)) if parts else {}


def read_run(workdir: Path) -> Model:
    """Each module at its newest checkpoint."""
    modules, joints = {}, set()
    for name, path in _newest_by_module(workdir).items():
        description, parts = _read(path, "variables")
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

    folder: Path
    stage: Stage
    skeleton: Skeleton
    data: tuple[float, ...]
    """Numbers that tell the training data from other data."""

    def exist(self) -> bool:
        return _newest(self.folder) is not None

    def save(self, state: State, module: Module) -> None:
        description = describe_module(module) | {
            "format_version": FORMAT_VERSION,
            "data": list(self.data),
            "joints": list(self.skeleton.joints),
            "schedule": json.loads(json.dumps(dataclasses.asdict(self.stage.schedule))),
        }
        state = jax.device_get(state)
        parts = {"variables": state.variables, "optimizer": {"leaves": jax.tree.leaves(state.optimizer)}}
        ocp.save_checkpointables(self.folder.absolute() / str(int(state.step)), parts, custom_metadata=description)

    def restore(self, fresh: State) -> State:
        """The newest state, or `fresh` if there is none. Refuses one that this run would not have made."""
        path = _newest(self.folder)
        if path is None:
            return fresh
        description, parts = _read(path, "variables", "optimizer")
        if not np.allclose(description["data"], self.data, rtol=1e-6, atol=1e-3):
            raise InputError(f"{self.folder} was trained on other data: use another --workdir")
        stored = description["settings"] | description["schedule"]
        for key, value in json.loads(json.dumps(self.stage.settings)).items():
            if stored.get(key, value) != value:
                raise InputError(
                    f"{self.folder} was trained with {key}={stored[key]}, not {value}: "
                    "repeat its settings to resume it, or use another --workdir"
                )
        optimizer = jax.tree.unflatten(jax.tree.structure(fresh.optimizer), parts["optimizer"]["leaves"])
        return State(fresh.step + int(path.name), parts["variables"], optimizer)


def check_run(workdir: Path, modules: Iterable[str], skeleton: Skeleton) -> None:
    """Refuses a run folder that holds a module of another model, or for other joints."""
    saved = _newest_by_module(workdir)
    check_family([*modules, *saved])
    for path in saved.values():
        joints = _read(path)[0]["joints"]
        if tuple(joints) != skeleton.joints:
            raise InputError(
                f"{path} is a checkpoint for another skeleton: it has {len(joints)} joints ({', '.join(joints)}), "
                f"and this run has {len(skeleton)} ({', '.join(skeleton.joints)})"
            )
