"""What the training loop and the pipeline ask of a method."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, UInt8

from refinet_jax.geometry.boxes import Heatmaps
from refinet_jax.geometry.camera import Intrinsics
from refinet_jax.geometry.lifting import Depth
from refinet_jax.geometry.skeletons import Skeleton

Variables = dict[str, Any]
"""A network's Flax collections: `params`, and perhaps `batch_stats`."""

Network = Callable[..., Any]
"""A trained network, called on one example with no batch axis."""

Term = tuple[Float[Array, ""], Float[Array, ""]]
"""A part of a loss as a sum and a count, so that it can be averaged over devices."""


class Frame(NamedTuple):
    depth: Depth
    intrinsics: Intrinsics
    color: UInt8[Array, "H W 3"] | None = None


class Labels(NamedTuple):
    """One person, in the model's skeleton. NaN is no label."""

    joints: Float[Array, "J 3"]
    visible: Bool[Array, "J"]
    others: Float[Array, "people J 3"]
    detected: Any = None
    """What a 2D estimator made of this person or of another, for the methods that train on that."""


class Estimate(NamedTuple):
    """One person on the way through a model's modules. NaN is unknown."""

    pixels: Float[Array, "J 2"]
    xyz: Float[Array, "J 3"]
    measured: Bool[Array, "J"]
    """Whether the joint had a keypoint with a depth behind it."""
    sigma: Float[Array, "J"]
    presence: Float[Array, ""]
    """The probability that there is a person at all."""
    doubt: Float[Array, "J"] | float = 1.0
    """Where a module gives no sigma, its held-out error is multiplied by this."""
    heatmaps: Heatmaps | None = None
    """The 2D estimator's, if the model has one. All NaN for a joint that it does not know."""


class Method(Protocol):
    """One trainable module. It is a frozen dataclass, and its fields are its settings.

    For inference, all but the finder and the detector have `refine(network, skeleton, frame, estimate) -> Estimate`.
    One that reads the colour image has a true `uses_color`.
    """

    def network(self, skeleton: Skeleton) -> nn.Module: ...

    def example(self, skeleton: Skeleton, frame: Frame, labels: Labels, key: PRNGKeyArray) -> tuple[tuple, Any]:
        """The network's inputs and their target, with fresh noise."""

    def losses(self, outputs: Any, targets: Any) -> dict[str, Term]:
        """The terms whose means add up to a batch's loss."""


def uses_color(method: Method) -> bool:
    return getattr(method, "uses_color", False)


def term(values: Float[Array, "*n"], weights: Float[Array, "*n"] | Bool[Array, "*n"]) -> Term:
    return (values * weights).sum(), jnp.sum(weights, dtype=jnp.float32)


def known(points: Float[Array, "*n D"]) -> Bool[Array, "*n"]:
    return ~jnp.isnan(points).any(axis=-1)


def distance(offsets: Float[Array, "..."], axis: int = -1) -> Float[Array, "..."]:
    """A length whose gradient is finite at zero."""
    return jnp.sqrt(jnp.square(offsets).sum(axis=axis) + 1e-5)
