"""Named training runs. `python -m experiments.train --config=NAME --print_config` lists a config's keys."""

from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import ITOP15
from refinet_jax.methods.detector import Detector
from refinet_jax.methods.finder import Finder
from refinet_jax.methods.lifter import Lifter
from refinet_jax.methods.pose import Pose
from refinet_jax.methods.refinet import ModuleA, ModuleB, ModuleC
from refinet_jax.methods.voting import Voting
from refinet_jax.training.config import Config, Schedule, Stage

# The paper's sizes, noise and optimiser, with the schedules of its authors' configs.
_REFINET = {
    "a": Stage(ModuleA(), Schedule(batch_size=64, epochs=30, cuts=(10, 20))),
    "b": Stage(ModuleB(), Schedule(batch_size=64, epochs=100, cuts=(50, 75))),
    "c": Stage(ModuleC(), Schedule(batch_size=8, epochs=50, cuts=(20, 40))),
}


def _muon(batch_size: int, steps: int, learning_rate: float) -> Schedule:
    return Schedule(batch_size, 1, steps, "muon", learning_rate, weight_decay=0.05)


# SimpleBaseline's own schedule, and a size that two CPU cores train in under half an hour.
_DETECTOR = Stage(Detector(), Schedule(batch_size=32, epochs=140, weight_decay=0.0, cuts=(90, 120)))
_SMALL_DETECTOR = Stage(
    Detector(resnet=18, width=128, crop_size=128, pretrained="timm/resnet18.a1_in1k", variation=0.6),
    Schedule(16, 1, 2500, "adamw", 2e-3, weight_decay=0.01),
)

_SMALL_VOTING = Voting(
    points=512, channels=(32, 48, 64, 96), grids=(12, 8, 6, 4), wide=192, whole=(256, 128), head=(192, 128)
)

CONFIGS = {
    "voting": Config({"voting": Stage(Voting(), Schedule(32, 40, weight_decay=0.0, cuts=(5, 18, 30), cut_factor=0.5))}),
    "voting_small": Config({"voting": Stage(_SMALL_VOTING, _muon(16, 6000, 3e-3))}),
    "lifter": Config({"lifter": Stage(Lifter(), Schedule(64, 200, weight_decay=0.0, cuts=(100, 150)))}),
    **{
        f"detector_{image}{size}": Config({"detector": stage.changed(image=image)})
        for size, stage in (("", _DETECTOR), ("_small", _SMALL_DETECTOR))
        for image in ("color", "depth")
    },
    "refinet": Config(_REFINET),
    **{f"refinet_{name}": Config({name: stage}) for name, stage in _REFINET.items()},
    "refinet_a_per_patch": Config({"a": _REFINET["a"].changed(stacked=False)}),
    # With `voting_small`, the shipped models. docs/models.md has their commands, costs and scores.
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
    "finetune": Config({"pose": Stage(Pose(), _muon(32, 700, 5e-4))}, initial="default"),
    "default": Config(
        {"pose": Stage(Pose(), _muon(64, 17_000, 3e-3)), "finder": Stage(Finder(), _muon(32, 8_000, 4e-3))}
    ),
}


def named(name: str) -> Config:
    if name not in CONFIGS:
        raise InputError(f"there is no config {name!r}; give --config one of {', '.join(CONFIGS)}")
    return CONFIGS[name]
