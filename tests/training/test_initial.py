"""Going on from a trained model, with its own joints or with a user's."""

import jax
import numpy as np
import optax
import pytest

import refinet_jax as rj
from experiments import configs
from refinet_jax.estimator import load_model
from refinet_jax.geometry.skeletons import ITOP15, from_joints
from refinet_jax.methods.pose import Pose
from refinet_jax.training import initial, loop
from refinet_jax.training.step import Trainer, on_device_fields
from tests import figures

DATA = figures.Figures(4)
BATCH = on_device_fields(next(DATA.batches(1, 0)))


def continued(model, name, skeleton, method=None):
    trainer = Trainer(method or model.modules[name].method, optax.identity(), skeleton, ITOP15)
    return initial.continued(name, trainer, BATCH, model)


@pytest.mark.parametrize(("shipped", "name"), [("default", "pose"), ("voting", "voting")])
def test_reordered_joints_give_the_same_pose(shipped, name):
    model = load_model(shipped).only(name)
    skeleton, module = from_joints(model.skeleton.joints[::-1]), model.modules[name]
    moved = type(model)(skeleton, {name: type(module)(module.method, continued(model, name, skeleton), module.spread)})
    record = figures.record(0)
    inputs = record["depth"], figures.CAMERA, figures.keypoints(record["joints"])
    before, after = rj.Estimator(model)(*inputs), rj.Estimator(moved)(*inputs)
    assert len(before) == 1
    np.testing.assert_allclose(after.xyz[:, ::-1], before.xyz, atol=1e-3)


def test_what_cannot_be_carried_over_is_refused():
    with pytest.raises(rj.InputError, match="other sizes"):
        continued(load_model("default"), "pose", ITOP15, Pose(joint_width=64))
    with pytest.raises(rj.InputError, match="module b cannot change its joints"):
        continued(load_model("refinet"), "b", from_joints(ITOP15.joints[:8]))
    with pytest.raises(rj.InputError, match="has no module pose"):
        configs.named("finetune").continuing(load_model("refinet"))


def test_fine_tuning_takes_the_users_joints_and_keeps_the_finder(tmp_path):
    default = load_model("default")
    config = configs.named("finetune").continuing(default).overridden(["steps=1", "batch_size=4", "optimizer=adamw"])
    loop.train(config, DATA, tmp_path, initial=default)
    tuned = load_model(tmp_path)
    assert tuned.skeleton == ITOP15
    jax.tree.map(np.testing.assert_array_equal, tuned.variables["finder"], default.variables["finder"])
    old, new = (model.variables["pose"]["params"]["Backbone_0"]["Conv_0"]["kernel"] for model in (default, tuned))
    assert 0 < np.abs(new - old).max() < 1e-3
