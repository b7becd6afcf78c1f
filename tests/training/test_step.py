import dataclasses
import re

import jax
import numpy as np
import optax
import pytest

from experiments import scaling
from refinet_jax.geometry.skeletons import ITOP15
from refinet_jax.methods import pipeline
from refinet_jax.training.config import Schedule, Stage
from refinet_jax.training.step import AXIS, Trainer, on_device_fields
from tests.figures import Figures
from tests.training.tiny import METHODS, flat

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
        old, new, other_new = (flat(each.variables[collection]) for each in (before, state, other_state))
        # Rounding may tip a ReLU or a max the other way. In module C that moves the update by over 1 %, as does
        # changing the weights' last bit on one device.
        assert np.linalg.norm(new - other_new) < 0.05 * np.linalg.norm(new - old)


@pytest.mark.parametrize("name", ["a", "c", "pose", "finder"])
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


def test_no_method_is_left_out_of_these_tests():
    assert set(METHODS) == set(pipeline.METHODS)


@pytest.mark.parametrize("name", METHODS)
def test_the_step_lowers_for_accelerators_with_only_products_in_bfloat16(name):
    stage = Stage(METHODS[name], Schedule(8, 1, optimizer="muon" if name == "pose" else "adam", precision="bfloat16"))
    step, arguments = scaling.traced_step(stage, ITOP15, 8, jax.devices())
    exported = jax.export.export(step, platforms=("tpu", "cuda"))(*arguments)
    assert exported.nr_devices == 4
    assert "bfloat16" not in {str(each.dtype) for each in exported.out_avals}
    rounded = set(re.findall(r"stablehlo\.(\w+) .*xbf16> loc\(.*$", exported.mlir_module(), re.MULTILINE))
    assert rounded & {"dot_general", "convolution"}
    assert not rounded & {"exponential", "log", "sqrt", "rsqrt", "divide", "subtract", "multiply"}


@pytest.mark.parametrize("name", ["voting"])
def test_bfloat16_gives_nearly_the_same_update(name):
    trainer, state = start(name)
    trainers = trainer, dataclasses.replace(trainer, precision="bfloat16")
    (exact, losses), (rounded, other_losses) = (
        each.parallel_step(jax.devices()[:1])(state, BATCH) for each in trainers
    )
    np.testing.assert_allclose(flat(other_losses), flat(losses), rtol=0.01)
    before, exact, rounded = (flat(each.variables["params"]) for each in (state, exact, rounded))
    assert 0 < np.linalg.norm(exact - rounded) < 0.1 * np.linalg.norm(exact - before)


def test_the_scaling_estimate_counts_a_dense_networks_work():
    work = scaling.cost(Stage(METHODS["b"], Schedule(64, 1)), ITOP15)
    assert work.gradient_bytes == 4 * 4_301_869
    assert work.flops_a_frame == pytest.approx(6 * 4_301_869, rel=0.05), "three products, of two operations a weight"
    assert 10 < work.exchanges < 40
    slow, quick = (scaling.least_batch(work, scaling.Chip(5e13, speed, 1e-6), 64) for speed in (1e10, 1e11))
    assert slow > 2 * quick > 0
