"""The training step: a pure function that gives the same result on any number of devices."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from refinet_jax.geometry.skeletons import Skeleton, convert
from refinet_jax.methods.base import Frame, Labels, Method, Variables, known
from refinet_jax.models.layers import Training, true_float32, with_kernels_as
from refinet_jax.records import Batch
from refinet_jax.training.config import Stage
from refinet_jax.training.hosts import AXIS, shardings

_FIELDS = ("depth", "intrinsics", "joints", "visible", "others", "color", "detected")

Losses = dict[str, Float[Array, ""]]


class State(NamedTuple):
    step: Int[Array, ""]
    variables: Variables
    optimizer: Any


def on_device_fields(batch: Batch) -> Batch:
    return {key: batch[key] for key in _FIELDS if key in batch}


def frame_of(record: Batch) -> Frame:
    return Frame(record["depth"], record["intrinsics"], record.get("color"))


@dataclasses.dataclass(frozen=True)
class Trainer:
    method: Method
    optimizer: optax.GradientTransformation
    skeleton: Skeleton
    data_skeleton: Skeleton
    seed: int = 0
    precision: str = "float32"

    @classmethod
    def of(cls, stage: Stage, skeleton: Skeleton, data_skeleton: Skeleton) -> "Trainer":
        """For a stage whose schedule has its number of steps filled in."""
        schedule = stage.schedule
        optimizer = schedule.transformation(schedule.steps)
        return cls(stage.method, optimizer, skeleton, data_skeleton, schedule.seed, schedule.precision)

    def _example(self, record: Batch, key: PRNGKeyArray) -> tuple[tuple, Any]:
        def converted(points: Array) -> Array:
            return convert(points, self.data_skeleton, self.skeleton)

        joints = record["joints"]
        visible = known(converted(jnp.where(record["visible"][:, None], joints, jnp.nan)))
        others = converted(record.get("others", jnp.full_like(joints, jnp.nan)[None]))
        labels = Labels(converted(joints), visible, others, record.get("detected"))
        return self.method.example(self.skeleton, frame_of(record), labels, key)

    def init(self, batch: Batch) -> State:
        """A fresh state. Only the batch's shapes matter."""
        key = jax.random.key(self.seed)
        shapes = jax.eval_shape(self._example, jax.tree.map(lambda values: values[0], batch), key)[0]
        variables = self.method.network(self.skeleton).init(key, *(jnp.ones((1, *x.shape), x.dtype) for x in shapes))
        return State(jnp.int32(0), dict(variables), self.optimizer.init(variables["params"]))

    def step(self, state: State, batch: Batch) -> tuple[State, Losses]:
        """One update from this device's share of a batch. Run it under `shard_map` or `pmap`, with the axis `AXIS`."""
        size = len(batch["depth"])
        # Each example's noise follows from its place in the whole batch, not from the device that has it.
        step_key = jax.random.fold_in(jax.random.key(self.seed), state.step)
        places = jax.lax.axis_index(AXIS) * size + jnp.arange(size)
        keys = jax.vmap(lambda place: jax.random.split(jax.random.fold_in(step_key, place)))(places)
        inputs, targets = jax.vmap(self._example)(batch, keys[:, 0])

        def share_of_loss(params: Any) -> tuple[Array, tuple[Losses, Variables]]:
            variables = state.variables | {"params": with_kernels_as(self.precision, params)}
            with true_float32():
                outputs, statistics = self.method.network(self.skeleton).apply(
                    variables, *inputs, Training(keys[:, 1], AXIS), mutable=["batch_stats"]
                )
            terms = self.method.losses(outputs, targets)
            counts = jax.lax.psum({name: count for name, (_, count) in terms.items()}, AXIS)
            shares = {name: total / jnp.maximum(counts[name], 1e-6) for name, (total, _) in terms.items()}
            return sum(shares.values(), jnp.zeros(())), (shares, dict(statistics))

        gradients, (shares, statistics) = jax.grad(share_of_loss, has_aux=True)(state.variables["params"])
        # On one device, the sum would still copy the gradients.
        alone = jax.lax.axis_size(AXIS) == 1
        gradients, losses = (gradients, shares) if alone else jax.lax.psum((gradients, shares), AXIS)
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, state.variables["params"])
        variables = statistics | {"params": optax.apply_updates(state.variables["params"], updates)}
        return State(state.step + 1, variables, optimizer), losses

    def parallel_step(self, devices: list[Any]) -> jax.stages.Wrapped:
        """`step`, compiled to split each batch over the devices. It uses up the state that it is given."""
        whole, split = shardings(devices)
        sharded = jax.shard_map(
            self.step, mesh=whole.mesh, in_specs=(whole.spec, split.spec), out_specs=whole.spec, check_vma=False
        )
        return jax.jit(sharded, in_shardings=(whole, split), donate_argnums=0)
