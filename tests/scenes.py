"""A rendered room as other cameras would have recorded it, for the tests of users' cases."""

import dataclasses
import functools

import cv2
import numpy as np

import refinet_jax as rj
from data_prep.synthetic import demo_clip, poses, props, rig
from data_prep.synthetic.bodies import wardrobe
from data_prep.synthetic.dice import Dice
from data_prep.synthetic.gestures import Poser
from data_prep.synthetic.picture import photograph
from data_prep.synthetic.scenes import Actor, View
from data_prep.synthetic.scenes import Scene as Stage
from refinet_jax.geometry.skeletons import BODY26
from tests import figures

LIMBS = BODY26.limbs
AZURE_LENS = (0.5825, 0.0061, 0.0001, -0.0002, -0.0013, 0.9256, 0.1257, -0.0065)


@dataclasses.dataclass(frozen=True)
class Scene:
    depth: np.ndarray
    camera: rj.Camera
    joints: np.ndarray
    keypoints: np.ndarray


@functools.cache
def room(height=240, width=320):
    """A standing and a seated person."""
    record = demo_clip(frames=1, color=False, height=height, width=width)[0]
    camera = rj.Camera(*record["intrinsics"].tolist(), width, height)
    joints = np.stack([record["joints"], record["others"][0]])
    return Scene(record["depth"], camera, joints, figures.keypoints(joints[:, :17], camera))


@functools.cache
def model(name="default"):
    return rj.load(name)


def gap(found, other):
    """The greatest of the people's mean distances between limb joints in two results."""
    assert len(found) == len(other) > 0
    limbs = rj.Skeleton("", found.joints).limbs
    gaps = np.linalg.norm(found.xyz[:, None] - other.xyz, axis=-1)[..., limbs].mean(axis=-1)
    return gaps.min(axis=1).max()


def matrix(camera):
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])


def seen_by(camera, joints, camera_from_depth=None):
    """COCO keypoints through a lens, by OpenCV."""
    pose = np.eye(4) if camera_from_depth is None else np.array(camera_from_depth)
    points = joints[:, :17].reshape(-1, 3) @ pose[:3, :3].T + pose[:3, 3]
    pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), matrix(camera), np.array(camera.distortion))[0]
    return np.concatenate([pixels.reshape(-1, 17, 2), np.ones((len(joints), 17, 1))], axis=-1)


def through_lens(scene, camera):
    """The scene's depth through a lens, by OpenCV."""
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), axis=-1).astype(np.float32)
    source = cv2.undistortPoints(
        pixels.reshape(-1, 1, 2), matrix(camera), np.array(camera.distortion), P=matrix(scene.camera)
    )
    return cv2.remap(scene.depth, source.reshape(pixels.shape), None, cv2.INTER_NEAREST)


def with_color(camera, aside=0.032, degrees=6):
    """The camera with a 1920x1080 colour camera beside it, tilted."""
    pose = np.eye(4)
    pose[:3, :3], pose[0, 3] = cv2.Rodrigues(np.radians([-degrees, 0, 0.0]))[0], -aside
    color = rj.Camera(915, 914, 958, 547, 1920, 1080, distortion=(0.08, -0.05, 0.0005, -0.0002, 0.01))
    return dataclasses.replace(camera, color=color, color_from_depth=pose)


def mounted(scene, turns, mirrored):
    """The depth, camera and keypoints that need `turns` clockwise quarter turns, and perhaps a mirror, to stand up."""
    depth, keypoints = scene.depth, scene.keypoints.copy()
    fx, fy, cx, cy = scene.camera.intrinsics.tolist()
    if mirrored:
        last = depth.shape[1] - 1
        depth, cx, keypoints = depth[:, ::-1], last - cx, keypoints[:, BODY26.mirror[:17]]
        keypoints[..., 0] = last - keypoints[..., 0]
    for _ in range(turns):
        last = depth.shape[1] - 1
        depth, fx, fy, cx, cy = np.rot90(depth), fy, fx, cy, last - cx
        keypoints[..., :2] = np.stack([keypoints[..., 1], last - keypoints[..., 0]], axis=-1)
    return depth, rj.Camera(fx, fy, cx, cy, *depth.shape[::-1], turns=turns, mirrored=mirrored), keypoints


def alone(away=3.0, aside=0.0, focal=285.0, wall=None, tall=1.75, down=0.0, eye=0.9, table=False, pointing=False):
    """The depth, camera and joints of a person with arms apart, on a floor, and perhaps `wall` metres before one."""
    body = min(map(wardrobe().body, wardrobe().numbers(held_out=True)), key=lambda body: abs(body.height - tall))
    poser = Poser(Dice("alone"), body)
    for side, sign in rig.SIDES:
        poser.arm(side, sign, 0.7, 0.1, 0.0, 0.3)
    if pointing:
        poser.arm(*rig.SIDES[0], 1.5, 1.55, 0.0, 0.1)
    figure = wardrobe().dress(body.number, Dice("alone"), ["hair/short02"])
    actor = Actor.posed(figure, poses.captured(poser.pose, body, -1))
    actor.x = aside
    things = props.Props(Dice("alone"))
    things.add(props.SHEET, (0, 0, 0), (20, 1, 20) if wall else (3, 1, 1))
    if wall:
        things.stand(props.BOX, 0, -wall - 0.05, (20, 6, 0.1))
    if table:
        things.stand(props.BOX, 0, 0.6, (1.2, 0.7, 0.5))
    view = View.aimed((0.0, eye, away), 0.0, down, 0.0, np.array([focal, focal, 159.5, 119.5]), (240, 320))
    picture = photograph(Stage([actor], things, view, np.array([0, 0, -1.0])))
    depth = np.rint(1000 / np.where(picture.inverse > 0.02, picture.inverse, np.inf)).astype(np.uint16)
    return depth, rj.Camera(*view.intrinsics, 320, 240), picture.joints[0]


def limb_error(found, joints):
    return np.linalg.norm(found.xyz[0] - joints, axis=-1)[LIMBS].mean()
