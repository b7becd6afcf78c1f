"""Portable weights files: float16 safetensors, with the model's description as JSON metadata."""

import dataclasses
import json
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.io.paths import AnyPath, local_copy, write_whole
from refinet_jax.methods.base import Variables
from refinet_jax.methods.pipeline import METHODS, Model, Module

FORMAT_VERSION = 1
_KEY = "refinet_jax"


def describe_module(module: Module) -> dict[str, Any]:
    """Everything about a module but its variables, as JSON values."""
    return json.loads(json.dumps({"settings": dataclasses.asdict(module.method), "spread": module.spread.tolist()}))


def restore_module(name: str, description: dict[str, Any], variables: Variables) -> Module:
    settings = {key: tuple(v) if isinstance(v, list) else v for key, v in description["settings"].items()}
    return Module(METHODS[name](**settings), variables, np.array(description["spread"], np.float32))


def check_version(found: int, known: int, path: AnyPath) -> None:
    if found > known:
        raise InputError(
            f"{path} has format version {found}, but this release reads up to {known}: upgrade refinet-jax"
        )


def write_weights(path: AnyPath, model: Model) -> None:
    variables = flatten_dict({name: module.variables for name, module in model.modules.items()}, sep="/")
    largest = max(np.abs(array).max() for array in variables.values())
    if not largest <= np.finfo(np.float16).max:
        raise InputError(f"the model holds the value {largest}, which float16 cannot store")
    description = {
        "format_version": FORMAT_VERSION,
        "joints": model.skeleton.joints,
        "modules": {name: describe_module(module) for name, module in model.modules.items()},
    }
    arrays = {key: np.ascontiguousarray(array, np.float16) for key, array in variables.items()}
    write_whole(path, safetensors.numpy.save(arrays, {_KEY: json.dumps(description)}))


def read_weights(path: AnyPath) -> Model:
    try:
        with local_copy(path) as local, safetensors.safe_open(local, "numpy") as file:
            metadata = file.metadata() or {}
            if _KEY not in metadata:
                raise InputError(f"{path} is a safetensors file, but not a refinet-jax model")
            arrays = {key: file.get_tensor(key).astype(np.float32) for key in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is cut off or not a weights file: {error}") from error
    description = json.loads(metadata[_KEY])
    check_version(description["format_version"], FORMAT_VERSION, path)
    variables = unflatten_dict(arrays, sep="/")
    modules = {name: restore_module(name, each, variables[name]) for name, each in description["modules"].items()}
    return Model(skeletons.from_joints(description["joints"]), modules)
