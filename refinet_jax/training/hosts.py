"""The processes of one job: their shares of a batch, and how they agree. With one process, nothing is sent."""

import collections
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from refinet_jax.errors import InputError

AXIS = "batch"

Tree = TypeVar("Tree")


def join(coordinator: str | None = None, processes: int | None = None, process: int | None = None) -> None:
    """Starts JAX's distributed runtime, before any other use of JAX. Without arguments it asks the TPU pod or Slurm."""
    given: dict[str, Any] = {}
    if coordinator:
        given["cluster_detection_method"] = "deactivate"  # Detection may ask a cloud's metadata server.
        if coordinator.startswith(("127.", "localhost:", "[::1]")):
            given["coordinator_bind_address"] = coordinator  # Otherwise it listens on every interface.
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(coordinator, processes, process, **given)
    except ValueError as error:
        raise InputError(
            f"found no TPU pod or Slurm job ({error}); give --coordinator, --processes and --process"
        ) from error
    counts = collections.Counter(device.process_index for device in jax.devices())
    if len(set(counts.values())) > 1:
        raise InputError(
            f"every process of a job needs the same number of devices, but they have {list(counts.values())}"
        )
    gather(b"")  # The first exchange has a short time limit, so it is made while the processes are still in step.


def is_first() -> bool:
    """Whether this is the one process that writes files and shows progress."""
    return jax.process_index() == 0


def devices() -> list[Any]:
    """All the job's devices, process by process."""
    return sorted(jax.devices(), key=lambda device: (device.process_index, device.id))


def shardings(over: Sequence[Any]) -> tuple[NamedSharding, NamedSharding]:
    """A copy on every device, and a split of the first axis between them."""
    mesh = Mesh(np.array(over), (AXIS,))
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec(AXIS))


def rows_of_batch(size: int) -> slice:
    """The rows of a global batch that this process's devices train on."""
    share = size // jax.process_count()
    return slice(jax.process_index() * share, (jax.process_index() + 1) * share)


def rows_of_set() -> slice:
    """The records of a set that this process evaluates."""
    return slice(jax.process_index(), None, jax.process_count())


def split(rows: Tree) -> Tree:
    """The global batch, from this process's rows of it."""
    sharding = shardings(devices())[1]
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), rows)


def replicate(tree: Tree) -> Tree:
    """The first process's arrays, on every device."""
    sharding = shardings(devices())[0]
    tree = multihost_utils.broadcast_one_to_all(tree) if jax.process_count() > 1 else tree
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), tree)


def gather(message: bytes) -> list[bytes]:
    """Every process's message."""
    if jax.process_count() == 1:
        return [message]
    sizes = multihost_utils.process_allgather(np.int32(len(message)))
    rows = multihost_utils.process_allgather(np.frombuffer(message.ljust(sizes.max() + 1), np.uint8))
    return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]


def on_first(function: Callable[[], Any]) -> Any:
    """Calls `function` in the first process alone. All get its result, as JSON values, or its refusal."""
    if not is_first():
        result, refusal = json.loads(gather(b"")[0])
        if refusal:
            raise InputError(refusal)
        return result
    try:
        result = function()
    except Exception as error:
        gather(json.dumps([None, str(error) or repr(error)]).encode())
        raise
    return json.loads(gather(json.dumps([result, None]).encode())[0])[0]


class Poll:
    """Tells all processes, at the same step, what any of them wishes."""

    def __init__(self) -> None:
        self._any = jax.jit(lambda wishes: wishes.any(axis=0), out_shardings=shardings(devices())[0])
        self._pending: jax.Array | None = None

    def __call__(self, *wishes: bool) -> list[bool]:
        """With several processes the answer is to the call before, so that no device waits for it."""
        if jax.process_count() == 1:
            return list(wishes)
        answer, self._pending = self._pending, self._any(split(np.tile(wishes, (jax.local_device_count(), 1))))
        return [False] * len(wishes) if answer is None else np.asarray(answer).tolist()
