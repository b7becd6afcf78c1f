"""Compiles a model's steps, once in a process or, after `keep_compiled`, once on a machine."""

import contextlib
import functools
import hashlib
import os
import platform
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax
import jax

from refinet_jax.cpu import FOR_LARGE_LAYERS, FOR_SMALL_LAYERS, with_cpu_options

_traces: Path | None = None


def keep_compiled() -> None:
    """Keeps compiled models on disk, so that later starts are quick. Call it before anything else that uses JAX.

    It turns on JAX's compilation cache for the whole process. If the folder cannot be made, nothing is kept.
    """
    global _traces
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    with contextlib.suppress(OSError, RuntimeError):  # The second is for a user with no home.
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = root / "refinet-jax" / _digest(_processor())[:16]
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if jax.config.values["jax_compilation_cache_dir"] is None:
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
            warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        _traces = folder


def _digest(value: object) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


def _processor() -> str:
    """Tells apart machines that share a home folder and cannot run each other's code."""
    info = Path("/proc/cpuinfo")
    features = info.exists() and re.search(r"^(flags|Features)\s*:.*", info.read_text(), re.MULTILINE)
    return features[0] if features else platform.node()


def _code() -> str:
    # An editor's lock file may be a link to nothing.
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")) if path.is_file()]
    return _digest([_digest(b"".join(sources)), jax.__version__, flax.__version__])


_IMPORTED_CODE = _code()


def _from_disk(function: Callable, shapes: tuple, options: dict[str, Any], path: Path) -> jax.stages.Compiled:
    """Compiles by way of the StableHLO at `path`. JAX asks its own cache only after tracing, which is slow too."""

    def build(traced: bytes) -> jax.stages.Compiled:
        call = functools.partial(jax.export.deserialize(bytearray(traced)).call)
        call.__name__ = path.stem  # type: ignore[attr-defined]  # JAX names its entry after it.
        return with_cpu_options(jax.jit(call).lower(*shapes), options)

    with contextlib.suppress(OSError):
        checksum, _, traced = path.read_bytes().partition(b"\n")
        if checksum == _digest(traced).encode():
            return build(traced)
    # JAX never replaces an entry that was cut short. So ours is written last, and vouches for it.
    with contextlib.suppress(OSError):
        for entry in path.parent.glob(f"jit_{path.stem}-*"):
            entry.unlink()
    traced = bytes(jax.export.export(jax.jit(function))(*shapes).serialize())
    built = build(traced)
    with contextlib.suppress(OSError):
        path.write_bytes(_digest(traced).encode() + b"\n" + traced)
    return built


@functools.lru_cache(64)
def _compiled(step: Callable, settings: tuple, tree: Any, shapes: tuple, small: bool) -> jax.stages.Compiled:
    def flat(*leaves: jax.Array) -> list[jax.Array]:
        return jax.tree.leaves(step(*settings, *jax.tree.unflatten(tree, leaves)))

    options = FOR_SMALL_LAYERS if small else FOR_LARGE_LAYERS
    if _traces is None or _code() != _IMPORTED_CODE:  # The package may be edited or upgraded while it runs.
        return with_cpu_options(jax.jit(flat).lower(*shapes), options)
    key = _IMPORTED_CODE, jax.default_backend(), jax.config.values, step.__qualname__, settings, tree, shapes
    return _from_disk(flat, shapes, options, _traces / f"step{_digest(key)[:32]}.traced")


def compiled(step: Callable, settings: tuple, arguments: tuple, small: bool = False) -> jax.stages.Compiled:
    """`step(*settings, *arguments)` for arguments of these shapes and types. It takes and gives the trees' leaves.

    `settings` are hashable, and their `repr` says all about them. A `small` step has no large layer.
    """
    leaves, tree = jax.tree.flatten(arguments)
    return _compiled(step, settings, tree, tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves), small)
