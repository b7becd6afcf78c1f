"""A folder of training runs and their scores. What is done there is not done again."""

import dataclasses
import functools
import json
import sys
from collections.abc import Callable
from typing import Any, Self

import jax
from absl import flags
from etils import epath

from experiments import evaluate, launch, train
from refinet_jax.errors import InputError
from refinet_jax.io.paths import write_whole
from refinet_jax.methods.pipeline import Model
from refinet_jax.training import checkpoints, hosts, shard_format
from refinet_jax.training.config import Config
from refinet_jax.training.loop import checksum
from refinet_jax.training.saving import Saving

_SAVING = Saving(parts=1, keep=1)


def define_flags() -> None:
    shown: dict[str, Any] = {"module_name": sys.argv[0]}
    flags.DEFINE_string("data_dir", None, "The set to train on.", **shown)
    flags.DEFINE_string("workdir", None, "The folder for the runs, the tables and the plots.", **shown)
    flags.DEFINE_multi_string("set", [], "Overrides module.key=value in every run, as in experiments.train.", **shown)


@dataclasses.dataclass(frozen=True)
class Study:
    data_dir: str
    workdir: epath.Path

    @classmethod
    def from_flags(cls, given: flags.FlagValues) -> Self:
        if not given.data_dir or not given.workdir:
            raise InputError("give --data_dir and --workdir")
        return cls(given.data_dir, epath.Path(given.workdir))

    def train(
        self, name: str, config: Config, errors: epath.Path | None = None, detector: Model | None = None
    ) -> Model:
        launch.say(f"run {name}")
        folder = self.workdir / "runs" / name
        train.train(config, functools.partial(train.open_data, self.data_dir), folder, _SAVING, None, errors, detector)
        return checkpoints.read_run(folder)

    def remembered(self, name: str, key: Any, compute: Callable[[], Any]) -> Any:
        """The JSON values that `compute` gives. It is called unless they are stored for the same `key`."""
        path, key = self.workdir / "results" / f"{name}.json", json.loads(json.dumps(key))
        stored = hosts.on_first(lambda: json.loads(path.read_bytes()) if path.exists() else None)
        if stored and stored["key"] == key:
            return stored["value"]
        value = compute()
        hosts.on_first(lambda: write_whole(path, json.dumps({"key": key, "value": value}, indent=2).encode()))
        return value

    def score(self, name: str, model: Model, data_dir: str, start: str | None = None) -> dict[str, Any]:
        """`experiments.evaluate`'s report on a set's test split."""
        key = shard_format.read_metadata(data_dir).source, checksum(model.variables), start
        return self.remembered(name, key, lambda: evaluate.evaluate(model, data_dir, start=start))


def hardware() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}"
