import jax
import numpy as np
import optax
import pytest

from refinet_jax.geometry.skeletons import ITOP15
from refinet_jax.methods.finder import Finder
from refinet_jax.methods.pose import Pose
from refinet_jax.methods.refinet import ModuleA, ModuleB, ModuleC
from refinet_jax.training.step import AXIS, Trainer, on_device_fields
from tests.figures import Figures

METHODS = {
    "a": ModuleA(patch_size=16),
    "b": ModuleB(),
    "c": ModuleC(most_points=32, fewest_points=8),
    "pose": Pose(32, widths=(8, 8, 32), depths=(1, 1, 0), joint_width=32, joint_depth=1),
    "finder": Finder((32, 48), (8, 8, 32), (0, 1, 0)),
}
BATCH = on_device_fields(next(Figures().batches(8, seed=0)))


def start(name):
    """A trainer, and a state whose zero-initialised layers are stirred so that gradients reach every layer."""
    trainer, random = Trainer(METHODS[name], optax.sgd(1.0), ITOP15, ITOP15), np.random.default_rng(0)
    shapes = jax.eval_shape(trainer.init, BATCH)

    def draw(path, shape):
        centre = float(getattr(path[-1], "key", "") in ("scale", "variance"))
        return random.normal(centre, 0.02, shape.shape).astype(shape.dtype)

    return trainer, jax.tree.map_with_path(draw, shapes)


def assert_same_update(before, one, other):
    (state, losses), (other_state, other_losses) = jax.device_get((one, other))
    np.testing.assert_allclose(jax.tree.leaves(losses), jax.tree.leaves(other_losses), rtol=1e-4)
    for collection in state.variables:
        old, new, other_new = (
            np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(each.variables[collection])])
            for each in (before, state, other_state)
        )
        # Rounding may tip a ReLU or a max the other way. In module C that moves the update by over 1 %, as does
        # changing the weights' last bit on one device.
        assert np.linalg.norm(new - other_new) < 0.05 * np.linalg.norm(new - old)


@pytest.mark.parametrize("name", METHODS)
def test_four_devices_match_one(name):
    trainer, state = start(name)
    assert len(jax.devices()) == 4
    one, four = (trainer.parallel_step(jax.devices()[:count])(state, BATCH) for count in (1, 4))
    assert_same_update(state, one, four)


def test_the_step_also_runs_under_pmap():
    trainer, state = start("b")
    split = jax.tree.map(lambda x: x.reshape(4, 2, *x.shape[1:]), BATCH)
    mapped = jax.device_get(jax.pmap(trainer.step, AXIS, in_axes=(None, 0))(state, split))
    one = trainer.parallel_step(jax.devices()[:1])
    assert_same_update(state, one(state, BATCH), jax.tree.map(lambda x: x[0], mapped))
    later = one(state._replace(step=np.int32(1)), BATCH)[1]
    assert later["offsets"] != pytest.approx(mapped[1]["offsets"][0], rel=1e-3), "the noise must be fresh each step"
