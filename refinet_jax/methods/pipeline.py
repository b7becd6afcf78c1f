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
from refinet_jax.geometry.boxes import Heatmaps
from refinet_jax.geometry.skeletons import Skeleton, convert, reachable
from refinet_jax.methods.base import Estimate, Frame, Network, Variables, distance, known, uses_color
from refinet_jax.methods.detector import Detector
from refinet_jax.methods.finder import Finder
from refinet_jax.methods.lifter import Lifter
from refinet_jax.methods.pose import Pose
from refinet_jax.methods.refinet import ModuleA, ModuleB, ModuleC, place
from refinet_jax.methods.voting import Voting
from refinet_jax.models.layers import true_float32

METHODS: dict[str, type] = {
    "detector": Detector,
    "a": ModuleA,
    "b": ModuleB,
    "c": ModuleC,
    "lifter": Lifter,
    "voting": Voting,
    "finder": Finder,
    "pose": Pose,
}
"""Every kind of module by its name in configs, run folders and weights files, in the order in which they run."""

_FAMILIES = ({"a", "b", "c"}, {"lifter"}, {"voting"}, {"finder", "pose"})

MOST_FOUND = 16
"""The most people that the finder reports in a frame."""

_SAME_PERSON = 0.25  # Poses whose middles are nearer than this, in metres, are one person found twice.
# The probability of a person that is asked for when a detector has seen one, and when only the finder has.
_LEAST_PRESENCE_WITH_KEYPOINTS, _LEAST_PRESENCE = 0.05, 0.5
_LEAST_PEAK = 0.05  # A heatmap with nothing higher is a missing keypoint.
_SUREST_JOINT = 0.1  # A find with no sigma under this, in metres, is far more often a plant or a coat than a person.


def check_family(names: Iterable[str]) -> None:
    """Refuses modules that do not belong to one model. A detector can come before any."""
    names = set(names) - {"detector"}
    if not any(names <= family for family in _FAMILIES):
        raise InputError(
            f"the modules {', '.join(sorted(names))} are of different models: give each its own run folder"
        )


@dataclasses.dataclass(frozen=True)
class Module:
    method: Any
    variables: Variables
    spread: Float[np.ndarray, "2 J"]
    """The held-out RMS error of the model up to this module, over its RMS doubt, without and with a measured depth."""


@dataclasses.dataclass(frozen=True)
class Model:
    skeleton: Skeleton
    modules: dict[str, Module]
    detected: Skeleton | None = None
    """The joints of a detector that was trained apart."""

    def __post_init__(self) -> None:
        check_family(self.modules)

    def only(self, names: Iterable[str]) -> "Model":
        names = {names} if isinstance(names, str) else set(names)
        if not names or not names <= set(self.modules):
            raise InputError(
                f"this model has the modules {', '.join(self.modules)}, but {sorted(names)} were asked for"
            )
        return dataclasses.replace(self, modules={name: self.modules[name] for name in self.modules if name in names})

    def with_detector(self, other: "Model") -> "Model":
        """This model, fed by the 2D estimator of `other`."""
        if "detector" not in other.modules:
            raise InputError(f"the detector must be a trained 2D estimator, but it has {', '.join(other.modules)}")
        if not reachable(other.skeleton, self.skeleton).any():
            raise InputError(f"the detector gives none of this model's joints: {', '.join(self.skeleton.joints)}")
        return Model(self.skeleton, self.modules | {"detector": other.modules["detector"]}, other.skeleton)

    def chosen(self, modules: Iterable[str] | None, detector: "Model | None") -> "Model":
        """`only` and `with_detector`, for those that are given."""
        model = self if modules is None else self.only(modules)
        return model if detector is None else model.with_detector(detector)

    @property
    def pipeline(self) -> "Pipeline":
        names = [name for name in METHODS if name in self.modules]
        methods = tuple((name, self.modules[name].method) for name in names)
        return Pipeline(self.skeleton, methods, self.detected or self.skeleton)

    @property
    def uses_color(self) -> bool:
        return any(uses_color(module.method) for module in self.modules.values())

    @property
    def variables(self) -> dict[str, Variables]:
        return {name: module.variables for name, module in self.modules.items()}


class People(NamedTuple):
    """Padded; the slots that hold nobody have no presence."""

    xyz: Float[Array, "P J 3"]
    sigma: Float[Array, "P J"]
    """NaN where no module gives one."""
    doubt: Float[Array, "P J"]
    measured: Array
    presence: Float[Array, "P"]


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """A model without its variables. Its calls compile once for each image size, however many people there are."""

    skeleton: Skeleton
    methods: tuple[tuple[str, Any], ...]
    detected: Skeleton
    """The detector's joints."""

    def _network(self, variables: dict[str, Variables], name: str) -> Network:
        network = dict(self.methods)[name].network(self.detected if name == "detector" else self.skeleton)

        def call(*inputs: Array) -> Any:
            with true_float32():
                return jax.tree.map(lambda y: y[0], network.apply(variables[name], *(x[None] for x in inputs)))

        return call

    def _refine(self, variables: dict[str, Variables], frame: Frame, estimate: Estimate) -> Estimate:
        for name, method in self.methods:
            if name not in ("finder", "detector"):
                estimate = method.refine(self._network(variables, name), self.skeleton, frame, estimate)
        return estimate

    @functools.partial(jax.jit, static_argnums=(0, 1))
    def start(self, source: Skeleton, variables: dict, frame: Frame, pixels: Float[Array, "K 2"]) -> Estimate:
        """A person's first pose: their keypoints, or what the detector sees where the keypoints are."""
        detector = dict(self.methods).get("detector")
        if detector is None:
            return place(frame, convert(pixels, source, self.skeleton))
        heatmaps = detector.look(self._network(variables, "detector"), frame, pixels)
        peaks, heights = heatmaps.peaks()
        peaks = convert(jnp.where(heights[:, None] > _LEAST_PEAK, peaks, jnp.nan), self.detected, self.skeleton)
        own = np.isin(self.skeleton.joints, self.detected.joints)
        values = jnp.full((*heatmaps.values.shape[:2], len(own)), jnp.nan)
        values = values.at[..., own].set(heatmaps.values[..., self.detected.indices(self.skeleton.joints)])
        return place(frame, peaks)._replace(heatmaps=Heatmaps(values, heatmaps.box))

    def _each(self, person: Callable[[Array], Estimate], count: Array, slots: int, least: float) -> People:
        def add(slot: Array, people: People) -> People:
            found = person(slot)
            presence = jnp.where(known(found.xyz).any() & (found.presence >= least), found.presence, 0)
            row = People(found.xyz, found.sigma, jnp.asarray(found.doubt), found.measured, presence)
            return jax.tree.map(lambda rows, new: rows.at[slot].set(new), people, row)

        shape = (slots, len(self.skeleton))
        nobody = People(
            jnp.zeros((*shape, 3)), jnp.zeros(shape), jnp.zeros(shape), jnp.zeros(shape, bool), jnp.zeros(slots)
        )
        return jax.lax.fori_loop(0, count, add, nobody)

    @functools.partial(jax.jit, static_argnums=(0, 1))
    def from_keypoints(
        self, source: Skeleton, variables: dict, frame: Frame, pixels: Float[Array, "P K 2"], count: Int[Array, ""]
    ) -> People:
        """The first `count` people of `pixels`, which are in the `source` skeleton with NaN for missing."""

        def person(slot: Array) -> Estimate:
            return self._refine(variables, frame, self.start(source, variables, frame, pixels[slot]))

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
