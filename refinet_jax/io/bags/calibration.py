"""A bag's own camera and depth unit."""

import dataclasses
import re
from typing import Any

import numpy as np
from jaxtyping import Float

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io import cameras
from refinet_jax.io.bags import topics
from refinet_jax.io.bags.storage import Bag

Matrix = Float[np.ndarray, "4 4"]


def sdk_unit(bag: Bag, depth: str) -> float | None:
    """The metres in a count, which librealsense stores in each image or as an option. ROS drivers do not."""
    option = re.escape("/".join(depth.split("/")[:3])) + "/option/Depth[ _]Units/value"
    stored = [bag.first(topic).data for topic in bag.topics if re.fullmatch(option, topic)]
    unit = getattr(bag.first(depth), "unit", 0) or next(iter(stored), 0)
    return float(f"{unit:.6g}") or None  # float32 has no exact 0.001


def read_camera(bag: Bag, depth: str, color: str | None) -> Camera | None:
    """The depth topic's camera, with the colour camera if the bag says where that stands."""
    info = topics.info_topic(bag, depth)
    if info is None:
        return None
    camera = _camera(bag, info, depth)
    color_info = None if topics.is_aligned(depth) else topics.color_info_topic(bag, depth, color)
    if color_info is None:
        return camera
    if depth.startswith("/device_"):
        color_from_depth = _sdk_extrinsics(bag, info, color_info)
    else:
        color_from_depth = _tf_extrinsics(bag, info, color_info)
    if color_from_depth is None:
        return camera
    color_camera = _camera(bag, color_info, color or next(iter(topics.color_topics(bag, depth)), ""))
    return dataclasses.replace(camera, color=color_camera, color_from_depth=tuple(map(tuple, color_from_depth)))


def _camera(bag: Bag, info: str, image: str) -> Camera:
    fields = vars(bag.first(info))
    rectified = "rect" in image.replace("/", "_").split("_") and bool(np.any(fields.get("P", fields.get("p"))))
    try:
        return cameras.from_camera_info(fields, rectified)
    except InputError as error:
        raise InputError(f"{info}: {error}; give the intrinsics with --camera") from error


def _matrix(transform: Any) -> Matrix:
    from scipy.spatial.transform import Rotation  # slow to import

    q, t = transform.rotation, transform.translation
    quaternion, matrix = np.array([q.x, q.y, q.z, q.w]), np.eye(4)
    if length := np.linalg.norm(quaternion):  # one that was never set is all zeros
        matrix[:3, :3] = Rotation.from_quat(quaternion).as_matrix() if np.isfinite(length) else np.nan
    matrix[:3, 3] = t.x, t.y, t.z
    return matrix


def _relative(color_from_root: Matrix, depth_from_root: Matrix) -> Matrix:
    matrix = color_from_root @ np.linalg.inv(depth_from_root)
    matrix[3] = 0, 0, 0, 1
    return matrix


def _sdk_extrinsics(bag: Bag, depth_info: str, color_info: str) -> Matrix | None:
    """librealsense stores, for each stream, the transform to it from the first stream of its group."""
    depth, color = (info.removesuffix("info/camera_info") + "tf/" for info in (depth_info, color_info))
    for topic in bag.topics:
        if topic.startswith(color):
            twin = depth + topic.removeprefix(color)
            if twin in bag.topics:
                return _relative(_matrix(bag.first(topic)), _matrix(bag.first(twin)))
    return None


def _tf_extrinsics(bag: Bag, depth_info: str, color_info: str) -> Matrix | None:
    """ROS drivers publish a tree of fixed frames, each with its pose in its parent."""
    frames = [bag.first(info).header.frame_id.strip("/") for info in (depth_info, color_info)]
    parents: dict[str, tuple[str, Matrix]] = {}
    for topic in bag.topics:
        for _, message in bag.messages(topic) if topic.endswith("tf_static") else ():
            for link in message.transforms:
                parents[link.child_frame_id.strip("/")] = link.header.frame_id.strip("/"), _matrix(link.transform)
    (depth_root, depth_from_root), (color_root, color_from_root) = (_from_root(frame, parents) for frame in frames)
    return _relative(color_from_root, depth_from_root) if depth_root == color_root and len(set(frames)) == 2 else None


def _from_root(frame: str, parents: dict[str, tuple[str, Matrix]]) -> tuple[str, Matrix]:
    matrix, unused = np.eye(4), dict(parents)
    while frame in unused:
        frame, parent_from_child = unused.pop(frame)
        matrix = matrix @ np.linalg.inv(parent_from_child)
    return frame, matrix
