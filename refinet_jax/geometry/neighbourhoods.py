"""The points of a depth map that lie in a cube around each joint, or in a person's box.

Only the window that can hold them is read, a block of pixels at a time and in a random order. The first points
met are then a uniform sample, so the search stops when it has enough and costs the same at any resolution.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, UInt32

from refinet_jax.geometry.camera import Intrinsics, camera_from_pixel, pixel_from_camera
from refinet_jax.geometry.lifting import Depth, depth_at

_BLOCK_BITS = 9
_BLOCK = 1 << _BLOCK_BITS
_ROUNDS = 4
_CORNERS = np.array([(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)], np.float32)

_Pick = Callable[[Array, Array], tuple[Array, Array]]
"""From pixels and depths to a row of three numbers for each, and whether to keep it."""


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
    """The pixels from `first` to `last`, in shuffled blocks."""

    def __init__(self, depth: Depth, first: Float[Array, "2"], last: Float[Array, "2"], salt: Array) -> None:
        self.depth, self.salt = depth, salt
        size = jnp.array(depth.shape[::-1])
        first, last = jnp.clip(jnp.floor(first), 0, size), jnp.clip(jnp.ceil(last) + 1, 0, size)
        self.first = jnp.nan_to_num(first).astype(jnp.uint32)
        self.width, height = jnp.nan_to_num(jnp.maximum(last - first, 0)).astype(jnp.uint32)
        self.area = self.width * height
        self.bits = 32 - jax.lax.clz(jnp.maximum(self.area, _BLOCK) - 1)
        self.blocks = jnp.where(self.area > 0, jnp.uint32(1) << (self.bits - _BLOCK_BITS), 0)

    def block(self, number: Array) -> tuple[Float[Array, "block 2"], Float[Array, "block"]]:
        """A block's pixels and their depths, which are NaN for those to skip."""
        index = _shuffle(number * _BLOCK + jnp.arange(_BLOCK, dtype=jnp.uint32), self.bits, self.salt)
        row, column = jnp.divmod(index, jnp.maximum(self.width, 1))
        pixels = (jnp.stack([column, row], axis=-1) + self.first).astype(jnp.float32)
        return pixels, jnp.where(index < self.area, depth_at(self.depth, pixels[:, 0], pixels[:, 1]), jnp.nan)

    def collect(self, pick: _Pick, most: int) -> tuple[Float[Array, "most 3"], Bool[Array, "most"]]:
        """The first `most` rows that `pick` keeps, then zeros; and which is which."""

        def add(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            number, kept, count = state
            rows, keep = pick(*self.block(number))
            slots = jnp.where(keep, count + jnp.cumsum(keep) - 1, most)
            return number + 1, kept.at[slots].set(rows, mode="drop"), count + keep.sum()

        _, kept, count = jax.lax.while_loop(
            lambda state: (state[0] < self.blocks) & (state[2] < most),
            add,
            (jnp.uint32(0), jnp.zeros((most, 3)), jnp.int32(0)),
        )
        return kept, jnp.arange(most) < count


def _grow(window: _Window, points: Callable[[Array, Array], Array], cubes: Cubes) -> Float[Array, ""]:
    sides = jnp.array(cubes.sides)

    def count(state: tuple[Array, Array]) -> tuple[Array, Array]:
        number, counts = state
        return number + 1, counts + _inside(points(*window.block(number)), sides[:, None, None]).sum(axis=1)

    _, counts = jax.lax.while_loop(
        lambda state: (state[0] < window.blocks) & (state[1][0] < cubes.fewest),
        count,
        (jnp.uint32(0), jnp.zeros(len(sides), jnp.int32)),
    )
    return jnp.where(counts >= cubes.fewest, sides, sides[-1]).min()


def _inside(points: Float[Array, "n 3"], side: Array) -> Bool[Array, "*sides n"]:
    return (2 * jnp.abs(points) <= side).all(axis=-1)


def sample_neighbourhoods(
    depth: Depth, intrinsics: Intrinsics, joints: Float[Array, "J 3"], key: PRNGKeyArray, cubes: Cubes
) -> Neighbourhoods:
    """Each joint's points, the surplus dropped uniformly at random. A NaN joint has none."""

    def sample(joint: Float[Array, "3"], salt: UInt32[Array, "rounds"]) -> Neighbourhoods:
        def window(side: Array | float) -> _Window:
            corners = pixel_from_camera(joint + _CORNERS * side, intrinsics)
            return _Window(depth, corners.min(axis=0), corners.max(axis=0), salt)

        def points(pixels: Array, z: Array) -> Array:
            return camera_from_pixel(pixels, z, intrinsics) - joint

        def pick(pixels: Array, z: Array) -> tuple[Array, Array]:
            return points(pixels, z), _inside(points(pixels, z), side)

        side = _grow(window(cubes.sides[-1]), points, cubes)
        return Neighbourhoods(*window(side).collect(pick, cubes.most), side)

    return jax.vmap(sample)(joints, jax.random.bits(key, (len(joints), _ROUNDS), jnp.uint32))


def sample_box(
    depth: Depth, first: Array, last: Array, z: Float[Array, ""], reach: float, key: PRNGKeyArray, most: int
) -> tuple[Float[Array, "most 2"], Float[Array, "most"], Bool[Array, "most"]]:
    """A uniform sample of the pixels from `first` to `last` that lie within `reach` of `z`; their depths; a mask."""

    def pick(pixels: Array, depths: Array) -> tuple[Array, Array]:
        return jnp.column_stack([pixels, depths]), jnp.abs(depths - z) <= reach

    rows, mask = _Window(depth, first, last, jax.random.bits(key, (_ROUNDS,), jnp.uint32)).collect(pick, most)
    return rows[:, :2], rows[:, 2], mask
