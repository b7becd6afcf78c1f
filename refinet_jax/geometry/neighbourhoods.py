"""The points of a depth map that lie in a cube around each joint.

Only the window that a cube projects to is read, a block of pixels at a time and in a random order. The first points
met are then a uniform sample, so the search stops when it has enough and costs the same at any resolution.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from refinet_jax.geometry.camera import Intrinsics, camera_from_pixel, pixel_from_camera
from refinet_jax.geometry.lifting import Depth, depth_at

_BLOCK_BITS = 9
_BLOCK = 1 << _BLOCK_BITS
_ROUNDS = 4
_CORNERS = np.array([(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)], np.float32)


@dataclasses.dataclass(frozen=True)
class Cubes:
    """The cube grows through `sides`, in metres, until it holds `fewest` points; `most` are kept."""

    sides: tuple[float, ...] = (0.2, 0.25, 0.3, 0.35)
    fewest: int = 32
    most: int = 512


class Neighbourhoods(NamedTuple):
    points: Float[Array, "*n most 3"]
    """Metres from the joint. The real points come first, and zeros follow."""
    mask: Bool[Array, "*n most"]
    side: Float[Array, "*n"]
    """The side at which the cube stopped growing."""


def _shuffle(index: UInt32[Array, "n"], bits: UInt32[Array, ""], salt: UInt32[Array, "rounds"]) -> UInt32[Array, "n"]:
    """A permutation of the numbers under 2**bits, chosen by `salt`. Each operation in it can be undone."""
    mask = (jnp.uint32(1) << bits) - 1
    for word in salt:
        index = ((index + (word >> 8)) * (word | 1)) & mask
        index ^= index >> (bits // 2)
    return index


class _Window:
    """The pixels that can lie in a cube around `joint`, in shuffled blocks."""

    def __init__(self, depth: Depth, intrinsics: Intrinsics, joint: Array, side: Array | float, salt: Array) -> None:
        self.depth, self.intrinsics, self.joint, self.salt = depth, intrinsics, joint, salt
        corners = pixel_from_camera(joint + _CORNERS * side, intrinsics)
        size = jnp.array(depth.shape[::-1])
        first = jnp.clip(jnp.floor(corners.min(axis=0)), 0, size)
        last = jnp.clip(jnp.ceil(corners.max(axis=0)) + 1, 0, size)
        self.first = jnp.nan_to_num(first).astype(jnp.uint32)
        self.width, height = jnp.nan_to_num(last - first).astype(jnp.uint32)
        self.area = self.width * height
        self.bits = 32 - jax.lax.clz(jnp.maximum(self.area, _BLOCK) - 1)
        self.blocks = jnp.where(self.area > 0, jnp.uint32(1) << (self.bits - _BLOCK_BITS), 0)

    def block(self, number: Array) -> tuple[Float[Array, "block 3"], Float[Array, "block"]]:
        """A block's points from the joint, and the side of the smallest cube that holds each."""
        index = _shuffle(number * _BLOCK + jnp.arange(_BLOCK, dtype=jnp.uint32), self.bits, self.salt)
        row, column = jnp.divmod(index, jnp.maximum(self.width, 1))
        pixels = (jnp.stack([column, row], axis=-1) + self.first).astype(jnp.float32)
        z = depth_at(self.depth, pixels[:, 0], pixels[:, 1])
        points = camera_from_pixel(pixels, z, self.intrinsics) - self.joint
        return points, jnp.where((index < self.area) & ~jnp.isnan(z), 2 * jnp.abs(points).max(axis=-1), jnp.inf)


def _grow(window: _Window, cubes: Cubes) -> Float[Array, ""]:
    sides = jnp.array(cubes.sides)

    def count(state: tuple[Array, Array]) -> tuple[Array, Array]:
        number, counts = state
        return number + 1, counts + (window.block(number)[1] <= sides[:, None]).sum(axis=1)

    _, counts = jax.lax.while_loop(
        lambda state: (state[0] < window.blocks) & (state[1][0] < cubes.fewest),
        count,
        (jnp.uint32(0), jnp.zeros(len(sides), jnp.int32)),
    )
    return jnp.where(counts >= cubes.fewest, sides, sides[-1]).min()


def _collect(window: _Window, side: Float[Array, ""], most: int) -> tuple[Float[Array, "most 3"], Int[Array, ""]]:
    def add(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        number, kept, count = state
        points, needed = window.block(number)
        inside = needed <= side
        slots = jnp.where(inside, count + jnp.cumsum(inside) - 1, most)
        return number + 1, kept.at[slots].set(points, mode="drop"), count + inside.sum()

    return jax.lax.while_loop(
        lambda state: (state[0] < window.blocks) & (state[2] < most),
        add,
        (jnp.uint32(0), jnp.zeros((most, 3)), jnp.int32(0)),
    )[1:]


def sample_neighbourhoods(
    depth: Depth, intrinsics: Intrinsics, joints: Float[Array, "J 3"], key: PRNGKeyArray, cubes: Cubes
) -> Neighbourhoods:
    """Each joint's points, the surplus dropped uniformly at random. A NaN joint has none."""

    def sample(joint: Float[Array, "3"], salt: UInt32[Array, "rounds"]) -> Neighbourhoods:
        window = functools.partial(_Window, depth, intrinsics, joint, salt=salt)
        side = _grow(window(cubes.sides[-1]), cubes)
        points, count = _collect(window(side), side, cubes.most)
        return Neighbourhoods(points, jnp.arange(cubes.most) < count, side)

    return jax.vmap(sample)(joints, jax.random.bits(key, (len(joints), _ROUNDS), jnp.uint32))
