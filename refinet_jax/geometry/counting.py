"""Counting within a block of pixels, by arithmetic on whole words. XLA does not vectorise a CPU's scatters and scans.

A block's length is a multiple of 32, and under 8,192.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int32, UInt32

_WORD = 32


def _ones(words: UInt32[Array, "*n"]) -> Int32[Array, "*n"]:
    return jnp.bitwise_count(words).astype(jnp.int32)


def true_places(flags: Bool[Array, "block"]) -> tuple[UInt32[Array, "block"], Int32[Array, ""]]:
    """`flatnonzero(flags)` and then places that mean nothing; and how many flags are true."""
    words = (flags.reshape(-1, _WORD) * (1 << jnp.arange(_WORD, dtype=jnp.uint32))).sum(axis=1)
    totals, ranks = jnp.cumsum(_ones(words)), jnp.arange(len(flags))
    # Each rank finds its word, and then its bit by halving.
    word, rank, place = words[0], ranks, jnp.uint32(0)
    for number, before in enumerate(totals[:-1], 1):
        later = words[number], ranks - before, jnp.uint32(number * _WORD)
        word, rank, place = jax.tree.map(functools.partial(jnp.where, ranks >= before), later, (word, rank, place))
    for half in (16, 8, 4, 2, 1):
        before = _ones(word & ((1 << half) - 1))
        later = word >> half, rank - before, place + half
        word, rank, place = jax.tree.map(functools.partial(jnp.where, rank >= before), later, (word, rank, place))
    return place, totals[-1]


def counts_up_to(values: Float[Array, "block"], limits: Sequence[float]) -> Int32[Array, "limits"]:
    """How many values are no greater than each limit. Each byte of a word tallies one, so one pass serves four."""
    counts = []
    for first in range(0, len(limits), 4):
        marks = [(values <= limit) * jnp.uint32(256**byte) for byte, limit in enumerate(limits[first : first + 4])]
        tallies = functools.reduce(jnp.add, marks).reshape(-1, _WORD).sum(axis=0)
        counts.append((tallies >> (8 * jnp.arange(len(marks), dtype=jnp.uint32)[:, None]) & 255).sum(axis=1))
    return jnp.concatenate(counts).astype(jnp.int32)
