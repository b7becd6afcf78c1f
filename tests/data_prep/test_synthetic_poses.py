"""Bodies, kinematics, retargeting and the poses made by rule."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from data_prep.synthetic import bodies, motion, poses, props, rig, scenes
from data_prep.synthetic.bodies import wardrobe
from data_prep.synthetic.dice import Dice
from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import BODY26
from refinet_jax.io.bvh import read_bvh

DAZ = "motion/original-09_03.bvh"


def directions(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.fixture(scope="module")
def actors():
    made = []
    for i in range(300):
        dice = Dice(f"actor {i}")
        figure = wardrobe().dress(i, dice)
        posture = poses.draw_posture(dice, figure.body, None)
        made.append(scenes.Actor.posed(figure, posture, 0.5 * (posture.support == "bed")))
    return made


def test_rotation_vectors_match_scipy():
    axes = directions(np.random.default_rng(0).normal(size=(40, 3)))
    for vector in axes * np.linspace(0, np.pi - 1e-7, 40)[:, None]:
        matrix = rig.matrix_from_vector(*vector)
        np.testing.assert_allclose(matrix, Rotation.from_rotvec(vector).as_matrix(), atol=1e-8)
        np.testing.assert_allclose(rig.vector_from_matrix(matrix), vector, atol=1e-6)


def test_the_baked_file_is_small_and_versioned(tmp_path):
    assert bodies.BAKED.stat().st_size < 3.5e6
    np.savez(tmp_path / "old.npz", version=0)
    with pytest.raises(InputError, match="bake it again"):
        bodies.Wardrobe(tmp_path / "old.npz")


def test_bodies_run_from_children_to_tall_adults():
    heights = np.array([wardrobe().body(number).height for number in wardrobe().numbers(held_out=False)])
    assert heights.min() < 1.05 and heights.max() > 1.95 and 0.75 < np.mean(heights > 1.5) < 0.9
    assert not set(wardrobe().numbers(held_out=True)) & set(wardrobe().numbers(held_out=False))


def test_the_t_pose_faces_z_with_its_left_at_x():
    _, joints = wardrobe().skin(wardrobe().dress(0, Dice("t")), np.zeros((22, 3)))
    at = dict(zip(BODY26.joints, joints, strict=True))
    assert at["nose"][2] > at["head"][2] and at["left_big_toe"][2] > at["left_heel"][2]
    assert all(at[name][0] > 0 for name in BODY26.joints if name.startswith("left"))
    np.testing.assert_allclose(directions(at["left_wrist"] - at["left_shoulder"]), (1, 0, 0), atol=1e-6)
    np.testing.assert_allclose(directions(at["right_ankle"] - at["right_hip"]), (0, -1, 0), atol=1e-6)


def test_a_mirrored_pose_gives_mirrored_joints(actors):
    for actor in actors[:20]:
        one, other = (wardrobe().skin(actor.figure, p)[1] for p in (actor.posture.pose, rig.mirror(actor.posture.pose)))
        np.testing.assert_allclose(other[BODY26.mirror] * (-1, 1, 1), one, atol=0.02)


@pytest.mark.parametrize("bone", rig.LIMB_STARTS.tolist())
def test_a_limb_reaches_its_target_and_points_its_middle_joint(bone):
    offsets, pose, pole = wardrobe().body(0).offsets, np.zeros((22, 3)), np.array((0.0, 0.0, 1.0))
    target = rig.forward(pose, offsets)[1][bone] + (0.0, -0.4, 0.05)
    rig.reach(pose, offsets, bone, target, pole)
    joints = rig.forward(pose, offsets)[1]
    np.testing.assert_allclose(joints[bone + 2], target, atol=0.01)
    assert joints[bone + 1, 2] > target[2]


def test_limb_joints_lie_inside_their_own_limbs(actors):
    for name, bone in (("elbow", rig.FOREARM), ("wrist", rig.HAND), ("knee", rig.SHIN), ("ankle", rig.FOOT)):
        for side, (offset, _) in zip(("left", "right"), rig.SIDES, strict=True):
            for actor in actors[:40]:
                skin = (
                    actor.skin_of(bone + offset - 1, bone + offset) - actor.joints[BODY26.indices([f"{side}_{name}"])]
                )
                assert np.linalg.norm(skin, axis=1).min() < 0.08
                assert (skin.min(axis=0) < 0).all() and (skin.max(axis=0) > 0).all()


def test_elbows_and_knees_bend_one_way(actors):
    for actor in actors:
        bends = [actor.posture.pose[bone + 1] @ rig.hinge_axis(bone) for bone in rig.LIMB_STARTS]
        assert min(bends) > -0.06 and max(bends) < 2.8


def test_rules_make_every_kind_of_pose(actors):
    wanted = {"standing", "reaching", "sitting", "lying", "crouching", "kneeling", "bending", "leg raised"}
    assert {actor.posture.kind for actor in actors} == wanted | {"upside down"}


def test_people_rest_on_their_furniture(actors):
    gaps = []
    for actor in (actor for actor in actors if actor.posture.support != "floor"):
        furniture = props.Props(Dice("furniture"))
        scenes.furnish(furniture, actor)
        _, _, _, _, x, y, z, width, height, length, *_ = furniture.rows[0]
        pelvis = actor.joints[scenes.PELVIS]
        assert abs(pelvis[0] - x) < width / 2 and abs(pelvis[2] - z) < length / 2
        gaps.append(actor.skin_of(rig.PELVIS, rig.WAIST, rig.SPINE, rig.CHEST)[:, 1].min() - (y + height / 2))
    assert len(gaps) > 50 and np.percentile(np.abs(gaps), 90) < 0.06


def test_retargeting_keeps_every_limbs_direction(shared):
    take, source = motion.read_take(shared / DAZ), read_bvh(shared / DAZ)
    positions = source.forward_kinematics()[0][1::4]
    ours = np.stack([rig.forward(pose, wardrobe().body(3).offsets)[1] for pose in take.poses])
    ours = np.einsum("fij,fbj->fbi", Rotation.from_rotvec(take.headings[:, None] * (0, 1, 0)).as_matrix(), ours)
    for bone, names in (
        (rig.ARM, ("lShldr", "lForeArm", "lHand")),
        (rig.THIGH + rig.RIGHT, ("rThigh", "rShin", "rFoot")),
    ):
        theirs = np.diff(positions[:, [source.joints.index(name) for name in names]], axis=1)
        np.testing.assert_allclose(directions(np.diff(ours[:, bone : bone + 3], axis=1)), directions(theirs), atol=1e-4)


def write_motion(path, left_arm_angles):
    """A clip on the MotionBuilder skeleton in which only the left arm moves."""

    def chain(names, offset, inside=""):
        for name in reversed(names):
            inside = (
                f"JOINT {name} {{ OFFSET {offset} CHANNELS {'1 Zrotation' if name == 'LeftArm' else 0} {inside} }}\n"
            )
        return inside

    arms, legs = ("Arm", "ForeArm", "Hand"), ("UpLeg", "Leg", "Foot")
    upper = chain(["Left" + n for n in arms], "25 0 0") + chain(["Right" + n for n in arms], "-25 0 0")
    lower = "".join(chain([side + n for n in legs], "0 -40 0") for side in ("Left", "Right"))
    trunk = chain(["Spine1"], "0 40 0", upper + chain(["Head"], "0 20 0"))
    frames = f"Frames: {len(left_arm_angles) + 1} Frame Time: 0.0333 0 {' '.join(map(str, left_arm_angles))}"
    path.write_text(f"HIERARCHY ROOT Hips {{ OFFSET 0 0 0 CHANNELS 0 {trunk} {lower} }} MOTION {frames}")


def test_frames_beside_a_jump_are_dropped(tmp_path):
    write_motion(tmp_path / "jump.bvh", [-80, -75, -70, 40, 45])
    assert motion.read_take(tmp_path / "jump.bvh").sound.tolist() == [True, True, False, False, True]


def test_rare_poses_are_favoured(tmp_path):
    write_motion(tmp_path / "common.bvh", [-80] * 190)
    write_motion(tmp_path / "rare.bvh", range(-10, 90, 10))
    library, dice = motion.MotionLibrary(tmp_path), Dice("rare")
    assert np.mean([library.draw(dice)[1] for _ in range(500)]) > 0.2
    assert np.mean([library.draw(dice, favour_rare=False)[1] for _ in range(500)]) < 0.1


def test_bad_files_can_be_skipped_and_keep_their_numbers(tmp_path):
    (tmp_path / "a.bvh").write_text("HIERARCHY")
    write_motion(tmp_path / "b.bvh", [])
    write_motion(tmp_path / "c.bvh", [-80, -75])
    library = motion.MotionLibrary(tmp_path, skip_bad=True)
    assert library.clips.tolist() == [2, 2]
    cut, empty = library.skipped
    assert "a.bvh is not a whole BVH file" in cut and "b.bvh has no frame" in empty


def test_motion_that_cannot_be_used(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        motion.MotionLibrary(tmp_path / "nowhere")
    write_motion(tmp_path / "clip.bvh", [])
    with pytest.raises(InputError, match="no BVH motion"):
        motion.MotionLibrary(tmp_path)
    (tmp_path / "clip.bvh").write_text((tmp_path / "clip.bvh").read_text().replace("LeftFoot", "Paw"))
    with pytest.raises(InputError, match="no joint named LeftFoot or lFoot"):
        motion.MotionLibrary(tmp_path)
