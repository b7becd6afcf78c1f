import dataclasses

import numpy as np
import pytest

import refinet_jax as rj
from refinet_jax.demo import SAMPLE
from refinet_jax.geometry.skeletons import COCO17
from refinet_jax.io.cameras import read_camera
from refinet_jax.io.depth import find_frames, read_depth
from refinet_jax.io.keypoints import read_keypoints
from tests.tracking.clips import alone, apart, both_forms, follow


@pytest.fixture(scope="module")
def estimator():
    return rj.load()


@pytest.fixture(scope="module")
def standing(estimator):
    """Poses from one sample frame with 2 px of noise on its keypoints: 150, and two with their sides exchanged."""
    camera, depth = read_camera(SAMPLE / "camera.json"), read_depth(SAMPLE / "depth" / "000000.png")
    # Padded to the size of the RealSense frames, so that all tests here share what is compiled.
    depth = np.pad(depth, ((120, 120), (160, 160)))
    camera = dataclasses.replace(camera, cx=camera.cx + 160, cy=camera.cy + 120, width=640, height=480)
    xyz = estimator(depth, camera).xyz[0, : len(COCO17)]
    pixels = xyz[:, :2] / xyz[:, 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    pixels = pixels + np.random.default_rng(0).normal(0, 2, (150, *pixels.shape))
    keypoints = np.concatenate([pixels, np.ones_like(pixels[..., :1])], axis=-1)
    frames = [estimator(depth, camera, each) for each in keypoints]
    return frames, [estimator(depth, camera, each[COCO17.mirror]) for each in keypoints[:2]]


@pytest.mark.parametrize(("form", "share"), [("live", 0.55), ("file", 0.15)])
def test_jitter_of_a_still_person_with_2_px_of_noise(standing, form, share):
    frames, _ = standing
    paths = np.array([frame.xyz[0] for frame in frames])[15:], alone(form, frames)[15:]
    steps = [1000 * apart(path[1:], path[:-1]).mean() for path in paths]
    spreads = [1000 * apart(path, path.mean(axis=0)).mean() for path in paths]
    print(f"\n{form}: step {steps[0]:.1f} to {steps[1]:.1f} mm, spread {spreads[0]:.1f} to {spreads[1]:.1f} mm")
    assert steps[1] < share * steps[0]
    assert spreads[1] < 0.7 * spreads[0]


@both_forms
def test_keypoints_exchanged_for_two_frames_of_thirty(standing, estimator, form):
    frames, exchanged = standing
    tracked = alone(form, frames[:14] + exchanged + frames[16:30])
    assert apart(tracked, alone(form, frames[:30]))[:, estimator.skeleton.limbs].max() < 0.05


@pytest.mark.parametrize("with_keypoints", [True, False])
def test_two_ids_in_the_realsense_room(shared, estimator, with_keypoints):
    folder = shared / "real" / "realsense"
    camera, keypoints = read_camera(folder / "camera.json"), read_keypoints(folder / "keypoints.json")
    frames = [
        estimator(read_depth(path), camera, keypoints.at(frame) if with_keypoints else None)
        for frame, path in find_frames(folder / "depth").items()
    ]
    for form in ("live", "file"):
        for fps in (5, 10, 15, 30):
            tracked = follow(form, frames, np.arange(20) / fps)
            left_to_right = {tuple(each.ids[each.xyz[..., 0].mean(axis=1).argsort()]) for each in tracked}
            assert left_to_right in ({(0, 1)}, {(1, 0)})
