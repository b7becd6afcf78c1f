"""What a perfect camera sees of a scene, and which joints it can see."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float, UInt8

from data_prep import surface
from data_prep.synthetic import props, raster
from data_prep.synthetic.scenes import Scene
from refinet_jax.geometry.skeletons import BODY26

_DEPTHS = surface.burial(BODY26)


@dataclasses.dataclass(frozen=True)
class Picture:
    inverse: raster.InverseDepth
    owners: UInt8[np.ndarray, "H W"]
    """What each pixel shows: see `props.PERSON`."""
    color: UInt8[np.ndarray, "H W 3"] | None
    joints: Float[np.ndarray, "people 26 3"]
    """In the camera's frame."""
    visible: Bool[np.ndarray, "people 26"]
    exposed: Bool[np.ndarray, "people 26"]
    """Inside the frame, and hidden by nothing but the person's own body."""


def photograph(scene: Scene, color: bool = False) -> Picture:
    view = scene.view
    inverse, seen = np.zeros(view.shape, np.float32), np.zeros(view.shape, np.int32)
    points, faces, looks = scene.props.mesh()
    meshes = [(points, faces, looks[:, 0].astype(np.uint8), looks[:, 1:])]
    for k, actor in enumerate(scene.actors):
        owner = np.full(len(actor.figure.faces), props.PERSON + 2 * k, np.uint8)
        owner[actor.figure.hair :] += 1
        meshes.append((actor.in_world(actor.vertices), actor.figure.faces, owner, actor.figure.colors))
    table, shades = [np.array([props.NOTHING], np.uint8)], [np.zeros((1, 3), np.uint8)]
    for points, faces, owner, colors in meshes:
        points = view.from_world(points)
        raster.draw(points, faces, sum(map(len, table)), view.intrinsics, inverse, seen)
        table.append(owner)
        if color:
            shades.append(raster.shade(points, faces, colors, scene.light))
    owners = raster.look_up(seen, np.concatenate(table))

    joints = np.stack([view.from_world(actor.in_world(actor.joints)) for actor in scene.actors])
    z = joints[..., 2]
    pixels = np.rint(joints[..., :2] / np.maximum(z, 1e-3)[..., None] * view.intrinsics[:2] + view.intrinsics[2:])
    nearest = np.minimum(np.maximum(pixels, 0), (view.shape[1] - 1, view.shape[0] - 1)).astype(int)
    inside = (pixels == nearest).all(axis=-1) & (z > raster.NEAR)
    at = nearest[..., 1], nearest[..., 0]
    own = owners[at] // 2 == props.PERSON // 2 + np.arange(len(z))[:, None]
    builds = np.array([[(actor.figure.body.girth[0, 2] / 0.13) ** 0.5] for actor in scene.actors])
    visible = inside & (inverse[at] * (z - np.where(own, _DEPTHS * builds, 0.03)) < 1)
    image = np.concatenate(shades)[seen] if color else None
    return Picture(inverse, owners, image, joints, visible, visible | (inside & own))
