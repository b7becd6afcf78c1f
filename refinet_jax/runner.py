"""Takes a frame through a model's compiled steps. People are independent, so each runs on a core of their own."""

import concurrent.futures
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from refinet_jax.compiled import compiled
from refinet_jax.cpu import cores
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.methods.base import Frame
from refinet_jax.methods.pipeline import Model, Person, Pipeline

_MOST_THREADS = 4  # Each holds a step's working memory.
_SAME_PERSON = 0.25  # Poses whose middles are nearer than this, in metres, are one person found twice.


@functools.cache
def _threads() -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor(min(cores(), _MOST_THREADS), "refinet")


class Runner:
    """Its results are `Person`s of NumPy arrays with a leading axis of people. Their number compiles nothing."""

    def __init__(self, model: Model) -> None:
        self.pipeline, self.variables = model.pipeline, jax.device_put(model.variables)
        self._weights = jax.tree.leaves(self.variables)
        self._small = "pose" in model.modules and "detector" not in model.modules
        self._steps: dict[tuple, jax.stages.Compiled] = {}

    def compiled(self, step: Callable, settings: tuple, *inputs: Any) -> jax.stages.Compiled:
        """One of `Pipeline`'s steps, for inputs like these."""
        key = step, settings, *((x.shape, x.dtype) for x in jax.tree.leaves(inputs))
        if key not in self._steps:
            self._steps[key] = compiled(step, (self.pipeline, *settings), (self.variables, *inputs), self._small)
        return self._steps[key]

    def _each(self, step: Callable, settings: tuple, frame: Frame, rows: Float[np.ndarray, "P ..."]) -> Person:
        """The step compiles even for no rows, so that the first person to walk in stalls no stream."""
        call = self.compiled(step, settings, frame, np.empty(rows.shape[1:], rows.dtype))
        arrays = *self._weights, *jax.tree.leaves(frame)
        if not len(rows):
            return Person._make(np.zeros((0, *field.shape), field.dtype) for field in call.out_info)

        def person(row: np.ndarray) -> list[np.ndarray]:
            return [np.asarray(field) for field in call(*arrays, row)]

        try:
            people = (_threads().map if len(rows) > 1 else map)(person, rows)
        except RuntimeError:  # Python closes every pool when the main thread ends, though a camera's thread may go on.
            people = map(person, rows)
        return Person._make(map(np.array, zip(*people, strict=True)))

    def from_keypoints(self, source: Skeleton, frame: Frame, pixels: Float[np.ndarray, "P K 2"]) -> Person:
        """`pixels` are in the `source` skeleton, with NaN for missing."""
        return self._each(Pipeline.from_keypoints, (source,), frame, pixels.astype(np.float32))

    def from_depth(self, frame: Frame) -> Person:
        """Everybody whom the finder sees. Those whom the pose module does not confirm have no presence."""
        centres = np.asarray(self.compiled(Pipeline.find, (), frame)(*self._weights, *jax.tree.leaves(frame))[0])
        people = self._each(Pipeline.from_centre, (), frame, centres[~np.isnan(centres[:, 0])])
        middles = people.xyz.mean(axis=1)
        rank = np.where(people.presence > 0, people.sigma.mean(axis=1), np.inf).argsort(kind="stable").argsort()
        near = np.linalg.norm(middles[:, None] - middles, axis=-1) < _SAME_PERSON
        return people._replace(presence=np.where((near & (rank < rank[:, None])).any(axis=1), 0, people.presence))
