"""What the voting paper's methods make of a frame, their losses, and the heatmaps that they train on."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from refinet_jax.geometry.boxes import Box, Heatmaps, all_cells
from refinet_jax.geometry.skeletons import ITOP15
from refinet_jax.methods import heatmaps
from refinet_jax.methods.base import Frame, Labels
from refinet_jax.methods.detector import Detector
from refinet_jax.methods.lifter import Lifter
from refinet_jax.methods.refinet import place
from refinet_jax.methods.voting import Voting
from refinet_jax.models.voting_net import Votes
from tests import figures

RECORD = figures.record(0)
JOINTS, PIXELS = RECORD["joints"], figures.keypoints(RECORD["joints"])[:, :2]
COLOR = np.uint8(RECORD["depth"] > 0)[..., None] * np.uint8([255, 128, 0])
FRAME = Frame(jnp.asarray(RECORD["depth"]), RECORD["intrinsics"], jnp.asarray(COLOR))
LABELS = Labels(jnp.asarray(JOINTS), RECORD["visible"], jnp.full((1, 15, 3), np.nan))
CLEAN = Voting(points=600, heatmaps="clean")


def examples(method, frame=FRAME, count=6):
    keys = jax.random.split(jax.random.key(0), count)
    return jax.device_get(jax.jit(jax.vmap(lambda key: method.example(ITOP15, frame, LABELS, key)))(keys))


def test_each_joints_heat_lies_on_its_own_points_in_every_variation_and_a_far_wall_is_cut():
    walled = FRAME._replace(depth=jnp.where(FRAME.depth > 0, FRAME.depth, 4200))
    (points, heat, mask), joints = examples(CLEAN, walled)
    assert (mask.sum(axis=1) == (RECORD["depth"] > 0).sum()).all()
    hottest = np.take_along_axis(points, (heat * mask[..., None]).argmax(axis=1)[..., None], axis=1)
    np.testing.assert_allclose(np.linalg.norm(hottest - joints, axis=-1), figures.RADIUS, rtol=0.12)
    assert len(set(np.sign(joints[:, 2, 0]))) == 1, "the right shoulder stays on one side, even in a mirror image"


def test_points_carry_colour_or_nothing():
    (_, colors, mask), _ = examples(dataclasses.replace(CLEAN, color="rgb"), count=1)
    np.testing.assert_allclose((colors[mask] + 2) * 64, np.broadcast_to([255, 128, 0], (mask.sum(), 3)), atol=1e-3)
    assert examples(dataclasses.replace(CLEAN, color="none"), count=1)[0][1].shape == (1, 600, 0)


def test_the_losses_are_the_papers_in_millimetres():
    random = np.random.default_rng(0)
    points, offsets = random.normal(0, 0.15, (1, 20, 3)), random.normal(0, 0.01, (1, 20, 3, 3))
    logits, joints = random.normal(size=(1, 20, 3)), random.normal(0, 0.03, (1, 3, 3))
    joints[0, 2] = np.nan
    terms = Voting().losses(Votes(points, np.arange(20)[None] < 15, logits, offsets), joints)

    p, k = 1000 * points[0, :15, None], 1000 * joints[0, :2]
    v, c = 1000 * offsets[0, :15, :, :2].swapaxes(1, 2), special.expit(logits[0, :15, :2, None])
    expected = {
        "joints": special.huber(10, (c * (p + v)).sum(axis=0) / c.sum(axis=0) - k).mean(),
        "closeness": 200 * np.square(c[..., 0] - (np.linalg.norm(k - p, axis=-1) <= 200)).mean(),
        "offsets": 0.01 * special.huber(10, v - (k - p)).mean(),
    }
    assert {name: float(total / count) for name, (total, count) in terms.items()} == pytest.approx(expected, rel=1e-4)


def test_true_votes_give_the_joints_in_the_cameras_frame():
    (_, _, _), targets = examples(dataclasses.replace(CLEAN, variation=0.0), count=1)

    def oracle(points, features, mask):
        return Votes(points, mask, jnp.zeros_like(features), targets[0].T - points[..., None])

    estimate = jax.jit(lambda: CLEAN.refine(oracle, ITOP15, FRAME, place(FRAME, PIXELS)))()
    np.testing.assert_allclose(estimate.xyz, JOINTS, atol=1e-4)


def test_a_true_lifted_pose_is_put_at_the_persons_distance():
    lifter = Lifter("clean")
    pose = examples(lifter, count=1)[1][0]
    estimate = jax.jit(lambda: lifter.refine(lambda _: pose, ITOP15, FRAME, place(FRAME, PIXELS)))()
    np.testing.assert_allclose(estimate.xyz, JOINTS, atol=0.02)


def test_measured_errors_draw_the_heatmaps_that_they_were_measured_on():
    wrist, ankle = ITOP15.indices(["left_wrist", "right_ankle"])
    random, none = np.random.default_rng(0), np.zeros(15, np.float32)
    swapped, echo = none.copy(), none.copy()
    swapped[wrist], echo[ankle] = 1, 0.3
    errors = heatmaps.Errors(swapped, *random.normal(0, 0.02, (2, 15)), none + 0.6, none + 0.08, echo)

    @jax.jit
    def there_and_back():
        box, metre = Box.around(PIXELS, 1.4), FRAME.intrinsics[:2] / JOINTS[:, 2].mean()
        drawing = heatmaps.training_heatmaps("measured", None, ITOP15, FRAME, LABELS._replace(detected=errors))
        drawn = Heatmaps(drawing.at(box.to_pixels(all_cells(96), 96), metre), box)
        return heatmaps.measure(ITOP15, JOINTS, FRAME.intrinsics, drawn)

    for found, given, tolerance in zip(there_and_back(), errors, (0, 1e-3, 1e-3, 0.02, 0.005, 0.03), strict=True):
        np.testing.assert_allclose(found, given, atol=tolerance)


@pytest.mark.parametrize("image", ["color", "depth"])
def test_the_detectors_targets_lie_on_the_body_in_its_crop(image):
    (crops,), targets = examples(Detector(image, crop_size=96))
    for crop, values in zip(crops[..., 0], targets.values, strict=True):
        cells = np.array(Heatmaps(jnp.asarray(values), Box(jnp.full(2, 48.0), 96 * jnp.eye(2))).peaks()[0])
        assert (crop[tuple(cells.round().astype(int).T[::-1])] > crop[0, 0] + 0.3).all()
        assert cells[2, 0] < cells[3, 0], "the right shoulder stays on the left, even in a mirror image"
