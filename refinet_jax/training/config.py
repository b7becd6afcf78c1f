"""What a training run is made of, and overrides of it from the command line."""

import ast
import dataclasses
import difflib
import math
from collections.abc import Iterable
from typing import Any

import jax
import optax

from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.methods.pipeline import Model


@dataclasses.dataclass(frozen=True)
class Schedule:
    batch_size: int
    epochs: int
    steps: int = 0
    """The length of the run, where it is not to follow from `epochs`. The cuts keep their place in it."""
    optimizer: str = "adam"
    """`adam`, with the rate cut at `cuts`; or `adamw` or `muon`, with a warm-up and then a linear decay to zero."""
    learning_rate: float = 1e-3
    weight_decay: float = 1e-4
    cuts: tuple[int, ...] = ()
    """The epochs at which the rate is multiplied by `cut_factor`."""
    cut_factor: float = 0.1
    seed: int = 0
    precision: str = "float32"
    """`float32`, or `bfloat16` for the products inside the network."""

    def __post_init__(self) -> None:
        if self.optimizer not in ("adam", "adamw", "muon"):
            raise InputError(f"the optimizer must be adam, adamw or muon, got {self.optimizer}")
        if self.precision not in ("float32", "bfloat16"):
            raise InputError(f"the precision must be float32 or bfloat16, got {self.precision}")
        if min(self.batch_size, self.epochs) < 1:
            raise InputError("batch_size and epochs must be at least 1")

    def length(self, records: int) -> int:
        return self.steps or math.ceil(self.epochs * records / self.batch_size)

    def rate(self, steps: int) -> optax.Schedule:
        if self.optimizer != "adam":
            warm_up = optax.linear_schedule(0.02, 1, min(100, steps // 10 + 1))
            return lambda step: self.learning_rate * warm_up(step) * (1 - step / steps)
        places = [round(steps * epoch / self.epochs) for epoch in self.cuts]
        cuts = {place: self.cut_factor ** places.count(place) for place in places}
        return optax.piecewise_constant_schedule(self.learning_rate, cuts)

    def transformation(self, steps: int) -> optax.GradientTransformation:
        if self.optimizer == "adam":
            # The decay goes through the moments, as in the PyTorch Adam that the papers used.
            return optax.chain(optax.add_decayed_weights(self.weight_decay), optax.adam(self.rate(steps)))
        if self.optimizer == "adamw":
            return optax.adamw(self.rate(steps), b2=0.99, weight_decay=self.weight_decay)
        muon = optax.contrib.muon(
            self.rate(steps),
            weight_decay=self.weight_decay,
            adam_b2=0.99,
            muon_weight_dimension_numbers=_matrices,
            consistent_rms=0.2,
        )
        return optax.chain(optax.clip_by_global_norm(2.0), muon)


def _matrices(params: Any) -> Any:
    """Muon takes the kernels, as matrices from all their inputs to their outputs; Adam takes the rest."""

    def axes(path: tuple, array: Any) -> optax.contrib.MuonDimensionNumbers | None:
        is_kernel = path[-1].key == "kernel"
        return optax.contrib.MuonDimensionNumbers(tuple(range(array.ndim - 1)), array.ndim - 1) if is_kernel else None

    return jax.tree.map_with_path(axes, params)


@dataclasses.dataclass(frozen=True)
class Stage:
    """The training of one module."""

    method: Any
    schedule: Schedule

    @property
    def settings(self) -> dict[str, Any]:
        return dataclasses.asdict(self.method) | dataclasses.asdict(self.schedule)

    def changed(self, **settings: Any) -> "Stage":
        def part(old: Any) -> Any:
            return dataclasses.replace(old, **{key: settings[key] for key in settings.keys() & dataclasses.asdict(old)})

        return Stage(part(self.method), part(self.schedule))


@dataclasses.dataclass(frozen=True)
class Config:
    stages: dict[str, Stage]
    """By module name. Each trains alone, in this order."""
    skeleton: Skeleton | None = None
    """The model's joints, where they are not simply the data's."""
    initial: str = ""
    """The model that a job starts from, unless it is given another."""

    def continuing(self, model: Model) -> "Config":
        """These schedules, with the settings of a trained model's modules."""
        if missing := [name for name in self.stages if name not in model.modules]:
            raise InputError(f"the model to start from has no module {missing[0]}, only {', '.join(model.modules)}")
        stages = {name: Stage(model.modules[name].method, stage.schedule) for name, stage in self.stages.items()}
        return dataclasses.replace(self, stages=stages)

    def overridden(self, overrides: Iterable[str]) -> "Config":
        """Applies `module.key=value`, or `key=value` for every module that has the key. New `epochs` move the cuts."""
        settings = {name: stage.settings for name, stage in self.stages.items()}
        for override in overrides:
            target, _, text = (part.strip() for part in override.partition("="))
            module, _, key = target.rpartition(".")
            names = [name for name in settings if module in ("", name) and key in settings[name]]
            if not names:
                keys = [f"{name}.{key}" for name in settings for key in settings[name]]
                likely = difflib.get_close_matches(target, keys, cutoff=0)
                raise InputError(f"the config has no key {target}; the nearest are {', '.join(likely)}")
            for values in (settings[name] for name in names):
                old, values[key] = values[key], _parse(target, text, values[key])
                if key == "epochs" and old:
                    values |= {"steps": 0, "cuts": tuple(round(cut * values[key] / old) for cut in values["cuts"])}
        # Settings are checked only now, since some must change together.
        stages = {name: stage.changed(**settings[name]) for name, stage in self.stages.items()}
        return dataclasses.replace(self, stages=stages)


def _parse(key: str, text: str, old: Any) -> Any:
    """`text` as a value of the same type as `old`."""
    if isinstance(old, str):
        return text
    try:
        value = ast.literal_eval(text.capitalize())
    except (ValueError, SyntaxError):
        value = None
    if isinstance(old, tuple):
        value = tuple(value) if isinstance(value, list | tuple) else (value,)
        valid = all(type(item) is int and item >= 0 for item in value)
    else:
        value = float(value) if isinstance(old, float) and type(value) is int else value
        valid = type(value) is type(old) and 0 <= value < math.inf
    if not valid:
        raise InputError(f"{key} needs a value like {old}, and not a negative one; got {text!r}")
    return value
