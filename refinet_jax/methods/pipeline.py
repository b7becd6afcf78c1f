"""A model: some modules in their fixed order, and the steps that take a person through them."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from refinet_jax.errors import InputError
from refinet_jax.geometry.boxes import Heatmaps
from refinet_jax.geometry.skeletons import Skeleton, convert, reachable
from refinet_jax.methods.base import Estimate, Frame, Network, Variables, known, uses_color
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


class Person(NamedTuple):
    """Of JAX arrays in a step, and of NumPy arrays once it has run."""

    xyz: Float[Any, "*P J 3"]
    sigma: Float[Any, "*P J"]
    """NaN where no module gives one."""
    doubt: Float[Any, "*P J"]
    measured: Bool[Any, "*P J"]
    presence: Float[Any, "*P"]
    """Zero for nobody."""


def _person(found: Estimate, believed: Bool[Array, ""]) -> Person:
    presence = jnp.where(believed & known(found.xyz).any(), found.presence, 0)
    return Person(found.xyz, found.sigma, jnp.full_like(found.sigma, found.doubt), found.measured, presence)


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """A model without its variables. Its steps are pure functions of one person."""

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

    def from_keypoints(self, source: Skeleton, variables: dict, frame: Frame, pixels: Float[Array, "K 2"]) -> Person:
        """The person at `pixels`, which are in the `source` skeleton with NaN for missing."""
        found = self._refine(variables, frame, self.start(source, variables, frame, pixels))
        return _person(found, found.presence >= _LEAST_PRESENCE_WITH_KEYPOINTS)

    def find(self, variables: dict, frame: Frame) -> Float[Array, "MOST_FOUND 3"]:
        """Where the finder sees people, and then NaN."""
        return dict(self.methods)["finder"].find(self._network(variables, "finder"), frame, MOST_FOUND)

    def from_centre(self, variables: dict, frame: Frame, centre: Float[Array, "3"]) -> Person:
        """The person whom the finder saw at `centre`, from a look there and a second, re-centred one."""
        blank = place(frame, jnp.full((len(self.skeleton), 2), jnp.nan))
        start = blank._replace(xyz=jnp.broadcast_to(centre, blank.xyz.shape))
        found = jax.lax.fori_loop(0, 2, lambda _, estimate: self._refine(variables, frame, estimate), start)
        return _person(found, (found.presence >= _LEAST_PRESENCE) & (found.sigma.min() < _SUREST_JOINT))
