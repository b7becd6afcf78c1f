import jax
import numpy as np
import pytest
from scipy import spatial, stats

from refinet_jax.geometry.neighbourhoods import Cubes, sample_box, sample_neighbourhoods
from refinet_jax.io.cameras import read_camera
from refinet_jax.io.depth import find_frames, read_depth
from tests import figures

sample = jax.jit(sample_neighbourhoods, static_argnums=4)
KEY = jax.random.key(0)


def cloud_of(depth, camera):
    rows, columns = np.nonzero(depth)
    z = depth[rows, columns] / 1000
    return np.stack([(columns - camera.cx) * z / camera.fx, (rows - camera.cy) * z / camera.fy, z], axis=-1)


def brute_force(cloud, joint):
    for side in (0.2, 0.25, 0.3, 0.35):
        inside = cloud[(np.abs(cloud - joint) <= side / 2).all(axis=1)]
        if len(inside) >= 32:
            break
    return inside - joint, side


def check(depth, camera, joints):
    """Compares each joint's points with brute force, and returns the counts and sides."""
    joints, cloud = joints.astype(np.float32), cloud_of(depth, camera)
    found = jax.device_get(sample(depth, camera.intrinsics, joints, KEY, Cubes()))
    for joint, points, mask, side in zip(joints, *found, strict=True):
        expected, expected_side = brute_force(cloud, joint)
        assert (mask.sum(), side) == (min(len(expected), 512), pytest.approx(expected_side))
        assert not points[~mask].any()
        if mask.any():
            gaps, matches = spatial.KDTree(expected).query(points[mask])
            assert gaps.max() < 1e-5
            assert len(set(matches)) == mask.sum()
    return found.mask.sum(axis=1), found.side


@pytest.mark.parametrize("name", ["eval-b", "utd", "realsense"])
def test_real_frames_match_brute_force(shared, name):
    camera, random = read_camera(shared / "real" / name / "camera.json"), np.random.default_rng(0)
    files = list(find_frames(shared / "real" / name / "depth").values())
    counts = []
    for path in files[:: len(files) // 3]:
        depth = read_depth(path)
        cloud = cloud_of(depth, camera)
        joints = cloud[random.integers(len(cloud), size=15)] + random.normal(0, 0.08, (15, 3))
        counts += check(depth, camera, joints)[0].tolist()
    assert max(counts) > 200
    assert len(set(counts)) > 5


def test_image_edges_empty_cubes_and_joints_at_the_lens():
    depth = np.random.default_rng(0).integers(2000, 2200, (80, 96)).astype(np.uint16)
    corners = [(x, y, 2.1003) for x in (-1.0, 1.0) for y in (-0.8, 0.83)]
    empty = [(0, 0, 3), (5, 0, 2.1), (0, 0, 0), (0, 0, -2), (np.nan,) * 3]
    counts, sides = check(depth, figures.CAMERA, np.array([*corners, (0, 0, 2.1003), (1.12, 0, 2.1003), *empty]))
    assert counts[:6].all()
    assert not counts[6:].any()
    assert len(set(sides.tolist())) >= 3


def test_a_box_over_the_largest_frame_gives_distinct_pixels_with_their_own_depths():
    depth = (1000 + np.add.outer(np.arange(4096), np.arange(4093))).astype(np.uint16)
    draw = jax.jit(lambda depth: sample_box(depth, np.zeros(2), np.full(2, 5000.0), 5.0, 10.0, KEY, 50_000))
    pixels, z, mask = jax.device_get(draw(depth))
    assert mask.all()
    assert len(np.unique(pixels, axis=0)) == len(pixels)
    np.testing.assert_allclose(z, 1 + pixels.sum(axis=1) / 1000, atol=1e-5)


def test_the_surplus_is_dropped_uniformly():
    depth, joint, draws = np.full((80, 96), 500, np.uint16), np.array([[0.001, 0.001, 0.5]], np.float32), 400
    expected, _ = brute_force(cloud_of(depth, figures.CAMERA), joint[0])
    drawn = jax.vmap(lambda key: sample(depth, figures.CAMERA.intrinsics, joint, key, Cubes()).points[0])
    chosen = np.zeros((draws, len(expected)), bool)
    matches = spatial.KDTree(expected).query(drawn(jax.random.split(KEY, draws)))[1]
    chosen[np.arange(draws)[:, None], matches] = True
    share = 512 / len(expected)
    assert share < 0.4
    z_scores = (chosen.sum(axis=0) - draws * share) / np.sqrt(draws * share * (1 - share))
    assert stats.chi2.sf(np.square(z_scores).sum(), len(expected)) > 1e-3
    # Neighbouring pixels are kept together no more often than chance has it.
    assert (chosen[:, 1:] & chosen[:, :-1]).mean() == pytest.approx(share**2, rel=0.03)
