"""Named training runs. `python -m experiments.train --config=NAME --print_config` lists a config's keys."""

from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import ITOP15
from refinet_jax.methods.finder import Finder
from refinet_jax.methods.pose import Pose
from refinet_jax.methods.refinet import ModuleA, ModuleB, ModuleC
from refinet_jax.training.config import Config, Schedule, Stage

# The paper's sizes, noise and optimiser, with the schedules of its authors' configs.
_REFINET = {
    "a": Stage(ModuleA(), Schedule(batch_size=64, epochs=30, cuts=(10, 20))),
    "b": Stage(ModuleB(), Schedule(batch_size=64, epochs=100, cuts=(50, 75))),
    "c": Stage(ModuleC(), Schedule(batch_size=8, epochs=50, cuts=(20, 40))),
}


def _muon(batch_size: int, steps: int, learning_rate: float) -> Schedule:
    return Schedule(batch_size, 1, steps, "muon", learning_rate, weight_decay=0.05)


CONFIGS = {
    "refinet": Config(_REFINET),
    **{f"refinet_{name}": Config({name: stage}) for name, stage in _REFINET.items()},
    "refinet_a_per_patch": Config({"a": _REFINET["a"].changed("stacked", False)}),
    # The two shipped models, for synthetic people. docs/models.md has their commands, costs and scores.
    "refinet_shipped": Config(
        {
            "a": Stage(ModuleA(variation=0.3, hidden_joints=True, noise_tail=0.5, missing=0.7), _muon(64, 2000, 3e-3)),
            "b": Stage(
                ModuleB(variation=0.3, hidden_joints=True, noise_tail=0.5, missing=0.7),
                Schedule(batch_size=128, epochs=10, steps=3500, weight_decay=1e-5, cuts=(7, 9)),
            ),
            "c": Stage(ModuleC(variation=0.3, hidden_joints=True, noise_tail=0.3, noise_mm=30.0), _muon(8, 1000, 1e-3)),
        },
        ITOP15,
    ),
    "default": Config(
        {"pose": Stage(Pose(), _muon(64, 17_000, 3e-3)), "finder": Stage(Finder(), _muon(32, 8_000, 4e-3))}
    ),
}


def named(name: str) -> Config:
    if name not in CONFIGS:
        raise InputError(f"there is no config {name!r}; give --config one of {', '.join(CONFIGS)}")
    return CONFIGS[name]
