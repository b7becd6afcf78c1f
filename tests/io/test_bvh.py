"""The BVH reader, against kinematics worked out by hand and by SciPy."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from refinet_jax.errors import InputError
from refinet_jax.io.bvh import read_bvh

ARM = """HIERARCHY
ROOT base
{
  OFFSET 0 0 0
  CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation
  JOINT elbow
  {
    OFFSET 2 0 0
    CHANNELS 3 Yrotation Xrotation Zrotation
    JOINT wrist
    {
      OFFSET 1 0 0
      CHANNELS 0
      End Site
      {
        OFFSET 1 0 0
      }
    }
  }
  JOINT tail
  {
    OFFSET 0 0 -3
    CHANNELS 0
  }
}
MOTION
Frames: 3
Frame Time: 0.04
0 0 0 0 0 0 0 0 0
10 20 30 90 0 0 90 0 0
0 0 0 10 20 30 40 50 60
"""


def read(tmp_path, text):
    path = tmp_path / "arm.bvh"
    path.write_bytes(text.encode())
    return read_bvh(path)


def test_hierarchy(tmp_path):
    motion = read(tmp_path, ARM)
    assert motion.joints == ("base", "elbow", "wrist", "tail")
    assert motion.parents == (-1, 0, 1, 0)
    assert motion.frame_time == 0.04


def test_positions_by_hand(tmp_path):
    positions, _ = read(tmp_path, ARM).forward_kinematics()
    np.testing.assert_allclose(positions[0], [(0, 0, 0), (2, 0, 0), (3, 0, 0), (0, 0, -3)])
    np.testing.assert_allclose(positions[1], [(10, 20, 30), (10, 22, 30), (10, 22, 29), (10, 20, 27)])


def test_rotations_multiply_in_the_listed_order(tmp_path):
    _, rotations = read(tmp_path, ARM).forward_kinematics()
    base = Rotation.from_euler("ZXY", (10, 20, 30), degrees=True)
    elbow = base * Rotation.from_euler("YXZ", (40, 50, 60), degrees=True)
    np.testing.assert_allclose(rotations[2, :2], [base.as_matrix(), elbow.as_matrix()], atol=1e-12)


def test_windows_text_reads_the_same(tmp_path):
    other = read(tmp_path, "\ufeff" + ARM.replace("\n", "\r\n").replace(" ", "\t"))
    np.testing.assert_array_equal(other.values, read(tmp_path, ARM).values)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "ends before"),
        (ARM[:200], "arm.bvh"),
        ("\x00PNG", "expected 'HIERARCHY'"),
        (ARM.replace("Frames: 3", "Frames: 4"), "need 36 numbers, found 27"),
        (ARM.replace("Zposition", "Wposition"), "unknown channel"),
        (ARM.replace("}\nMOTION", "MOTION"), "not closed"),
        (ARM.replace("60", "nan"), "finite"),
        (ARM.replace("60", "sixty"), "sixty"),
        (ARM.replace("0.04", "0"), "frame time"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_one_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause) as error:
        read(tmp_path, text)
    assert "\n" not in str(error.value)


def test_the_daz_release(shared):
    motion = read_bvh(shared / "motion/original-09_03.bvh")
    positions, _ = motion.forward_kinematics()
    assert len(positions) == 129
    shin, foot = (positions[:, motion.joints.index(name)] for name in ("lShin", "lFoot"))
    np.testing.assert_allclose(np.linalg.norm(foot - shin, axis=1), 45.406, atol=1e-3)
