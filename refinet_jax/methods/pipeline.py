"""A model: some modules in their fixed order, and the one compiled call that takes a frame through them."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import Skeleton, convert
from refinet_jax.methods.base import Estimate, Frame, Network, Variables, distance, known
from refinet_jax.methods.finder import Finder
from refinet_jax.methods.pose import Pose
from refinet_jax.methods.refinet import ModuleA, ModuleB, ModuleC, place

METHODS: dict[str, type] = {"a": ModuleA, "b": ModuleB, "c": ModuleC, "finder": Finder, "pose": Pose}
"""Every kind of module by its name in configs, run folders and weights files, in the order in which they run."""

_FAMILIES = ({"a", "b", "c"}, {"finder", "pose"})

MOST_FOUND = 16
"""The most people that the finder reports in a frame."""

_SAME_PERSON = 0.25  # Poses whose middles are nearer than this, in metres, are one person found twice.
# The probability of a person that is asked for when a detector has seen one, and when only the finder has.
_LEAST_PRESENCE_WITH_KEYPOINTS, _LEAST_PRESENCE = 0.05, 0.5
_SUREST_JOINT = 0.1  # A find with no sigma under this, in metres, is far more often a plant or a coat than a person.


def check_family(names: Iterable[str]) -> None:
    """Refuses modules that do not belong to one model."""
    names = set(names)
    if not any(names <= family for family in _FAMILIES):
        raise InputError(
            f"the modules {', '.join(sorted(names))} are of different models: give each its own run folder"
        )


@dataclasses.dataclass(frozen=True)
class Module:
    method: Any
    variables: Variables
    spread: Float[np.ndarray, "2 J"]
    """The held-out RMS error of the model up to this module, for joints without and with a measured depth."""


@dataclasses.dataclass(frozen=True)
class Model:
    skeleton: Skeleton
    modules: dict[str, Module]

    def __post_init__(self) -> None:
        check_family(self.modules)

    def only(self, names: Iterable[str]) -> "Model":
        names = {names} if isinstance(names, str) else set(names)
        if not names or not names <= set(self.modules):
            raise InputError(
                f"this model has the modules {', '.join(self.modules)}, but {sorted(names)} were asked for"
            )
        return Model(self.skeleton, {name: module for name, module in self.modules.items() if name in names})

    @property
    def pipeline(self) -> "Pipeline":
        names = [name for name in METHODS if name in self.modules]
        return Pipeline(self.skeleton, tuple((name, self.modules[name].method) for name in names))


class People(NamedTuple):
    """Padded; the slots that hold nobody have no presence."""

    xyz: Float[Array, "P J 3"]
    sigma: Float[Array, "P J"]
    """NaN where no module gives one."""
    measured: Array
    presence: Float[Array, "P"]


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """A model without its variables. Its calls compile once for each image size, however many people there are."""

    skeleton: Skeleton
    methods: tuple[tuple[str, Any], ...]

    def _network(self, variables: dict[str, Variables], name: str) -> Network:
        network = dict(self.methods)[name].network(self.skeleton)
        return lambda *inputs: jax.tree.map(lambda y: y[0], network.apply(variables[name], *(x[None] for x in inputs)))

    def _refine(self, variables: dict[str, Variables], frame: Frame, estimate: Estimate) -> Estimate:
        for name, method in self.methods:
            if name != "finder":
                estimate = method.refine(self._network(variables, name), self.skeleton, frame, estimate)
        return estimate

    def _each(self, person: Callable[[Array], Estimate], count: Array, slots: int, least: float) -> People:
        def add(slot: Array, people: People) -> People:
            found = person(slot)
            presence = jnp.where(known(found.xyz).any() & (found.presence >= least), found.presence, 0)
            row = People(found.xyz, found.sigma, found.measured, presence)
            return jax.tree.map(lambda rows, new: rows.at[slot].set(new), people, row)

        shape = (slots, len(self.skeleton))
        nobody = People(jnp.zeros((*shape, 3)), jnp.zeros(shape), jnp.zeros(shape, bool), jnp.zeros(slots))
        return jax.lax.fori_loop(0, count, add, nobody)

    @functools.partial(jax.jit, static_argnums=(0, 1))
    def from_keypoints(
        self, source: Skeleton, variables: dict, frame: Frame, pixels: Float[Array, "P K 2"], count: Int[Array, ""]
    ) -> People:
        """The first `count` people of `pixels`, which are in the `source` skeleton with NaN for missing."""

        def person(slot: Array) -> Estimate:
            return self._refine(variables, frame, place(frame, convert(pixels[slot], source, self.skeleton)))

        return self._each(person, count, len(pixels), _LEAST_PRESENCE_WITH_KEYPOINTS)

    @functools.partial(jax.jit, static_argnums=0)
    def from_depth(self, variables: dict, frame: Frame) -> People:
        """Everybody whom the finder sees and the pose module confirms, each from a second, re-centred look."""
        centres = dict(self.methods)["finder"].find(self._network(variables, "finder"), frame, MOST_FOUND)
        blank = place(frame, jnp.full((len(self.skeleton), 2), jnp.nan))

        def person(slot: Array) -> Estimate:
            start = blank._replace(xyz=jnp.broadcast_to(centres[slot], blank.xyz.shape))
            found = jax.lax.fori_loop(0, 2, lambda _, estimate: self._refine(variables, frame, estimate), start)
            return found._replace(presence=found.presence * (found.sigma.min() < _SUREST_JOINT))

        people = self._each(person, known(centres).sum(), MOST_FOUND, _LEAST_PRESENCE)
        middles = people.xyz.mean(axis=1)
        doubt = jnp.where(people.presence > 0, people.sigma.mean(axis=1), jnp.inf)
        rank = doubt.argsort().argsort()
        repeated = ((distance(middles[:, None] - middles) < _SAME_PERSON) & (rank < rank[:, None])).any(axis=1)
        return people._replace(presence=jnp.where(repeated, 0, people.presence))
