"""The points of a depth map that lie in a cube around each joint, or in a person's box.

Only the window that can hold them is read, a block of pixels at a time and in a random order. The first points
met are then a uniform sample, so the search stops when it has enough and costs the same at any resolution.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, UInt32

from refinet_jax.geometry.camera import Intrinsics, camera_from_pixel, pixel_from_camera
from refinet_jax.geometry.counting import counts_up_to, true_places
from refinet_jax.geometry.lifting import Depth, depth_at

_BLOCK_BITS = 9
_BLOCK = 1 << _BLOCK_BITS
_ROUNDS = 4
_CORNERS = np.array([(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)], np.float32)

_Measure = Callable[[Array, Array, Array], Array]
"""A value for each pixel, from their columns, rows and depths. These come apart, so that the work is vectorised."""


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
        self.first = jnp.nan_to_num(first)
        self.width, height = jnp.nan_to_num(jnp.maximum(last - first, 0)).astype(jnp.uint32)
        self.area = self.width * height
        self.bits = 32 - jax.lax.clz(jnp.maximum(self.area, _BLOCK) - 1)
        self.blocks = jnp.where(self.area > 0, jnp.uint32(1) << (self.bits - _BLOCK_BITS), 0)

    def block(self, number: Array) -> UInt32[Array, "block"]:
        """A block's pixels, numbered row by row within the window."""
        return _shuffle(number * _BLOCK + jnp.arange(_BLOCK, dtype=jnp.uint32), self.bits, self.salt)

    def read(self, index: UInt32[Array, "n"]) -> tuple[Float[Array, "n"], Float[Array, "n"], Float[Array, "n"]]:
        """The pixels' columns, rows and depths, which are NaN past the window's end."""
        # Integer division is not vectorised. A float's quotient is at most one off, which the remainder shows.
        number, width = index.astype(jnp.int32), jnp.maximum(self.width, 1).astype(jnp.int32)
        row = (number / width).astype(jnp.int32)
        row += (number - row * width >= width).astype(jnp.int32) - (number < row * width)
        column, row = (number - row * width) + self.first[0], row + self.first[1]
        return column, row, jnp.where(index < self.area, depth_at(self.depth, column, row), jnp.nan)

    def collect(self, wanted: _Measure, most: int) -> tuple[Float[Array, "most 2"], Float[Array, "most"], Array]:
        """The first `most` pixels that are `wanted` and their depths, then zeros; and which is which."""

        def add(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            number, kept, count = state
            places, found = true_places(wanted(*self.read(self.block(number))))
            return number + 1, jax.lax.dynamic_update_slice(kept, number * _BLOCK + places, (count,)), count + found

        _, kept, count = jax.lax.while_loop(
            lambda state: (state[0] < self.blocks) & (state[2] < most),
            add,
            (jnp.uint32(0), jnp.zeros(most + _BLOCK, jnp.uint32), jnp.int32(0)),
        )
        mask = jnp.arange(most) < count
        *pixels, z = (jnp.where(mask, each, 0) for each in self.read(_shuffle(kept[:most], self.bits, self.salt)))
        return jnp.stack(pixels, axis=-1), z, mask


def _grow(window: _Window, least_side: _Measure, cubes: Cubes) -> Float[Array, ""]:
    sides = jnp.array(cubes.sides)

    def count(state: tuple[Array, Array]) -> tuple[Array, Array]:
        number, counts = state
        return number + 1, counts + counts_up_to(least_side(*window.read(window.block(number))), cubes.sides)

    _, counts = jax.lax.while_loop(
        lambda state: (state[0] < window.blocks) & (state[1][0] < cubes.fewest),
        count,
        (jnp.uint32(0), jnp.zeros(len(sides), jnp.int32)),
    )
    return jnp.where(counts >= cubes.fewest, sides, sides[-1]).min()


def sample_neighbourhoods(
    depth: Depth, intrinsics: Intrinsics, joints: Float[Array, "J 3"], key: PRNGKeyArray, cubes: Cubes
) -> Neighbourhoods:
    """Each joint's points, the surplus dropped uniformly at random. A NaN joint has none."""

    def sample(joint: Float[Array, "3"], salt: UInt32[Array, "rounds"]) -> Neighbourhoods:
        def window(side: Array | float) -> _Window:
            corners = pixel_from_camera(joint + _CORNERS * side, intrinsics)
            return _Window(depth, corners.min(axis=0), corners.max(axis=0), salt)

        def least_side(column: Array, row: Array, z: Array) -> Array:
            """Of the cube that holds each pixel's point."""
            x, y = ((at - intrinsics[2 + axis]) * z / intrinsics[axis] for axis, at in enumerate((column, row)))
            return 2 * functools.reduce(jnp.maximum, (jnp.abs(at - joint[axis]) for axis, at in enumerate((x, y, z))))

        side = _grow(window(cubes.sides[-1]), least_side, cubes)
        pixels, z, mask = window(side).collect(lambda *pixel: least_side(*pixel) <= side, cubes.most)
        return Neighbourhoods(jnp.where(mask[:, None], camera_from_pixel(pixels, z, intrinsics) - joint, 0), mask, side)

    return jax.vmap(sample)(joints, jax.random.bits(key, (len(joints), _ROUNDS), jnp.uint32))


def sample_box(
    depth: Depth, first: Array, last: Array, z: Float[Array, ""], reach: float, key: PRNGKeyArray, most: int
) -> tuple[Float[Array, "most 2"], Float[Array, "most"], Bool[Array, "most"]]:
    """A uniform sample of the pixels from `first` to `last` that lie within `reach` of `z`; their depths; a mask."""
    window = _Window(depth, first, last, jax.random.bits(key, (_ROUNDS,), jnp.uint32))
    return window.collect(lambda column, row, depths: jnp.abs(depths - z) <= reach, most)
