"""Times prediction through the library and through `refinet predict`."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import refinet_jax
from experiments.benchmark.clips import Clip
from refinet_jax.errors import InputError
from refinet_jax.methods.base import Frame
from refinet_jax.methods.pipeline import Pipeline
from refinet_jax.models.layers import true_float32
from refinet_jax.recording import open_recording
from refinet_jax.scale_check import Misfit

Figures = dict[str, float]

_CALLS, _MOST_SECONDS = 300, 10
_STARTS = 5
NO_COLOR = "a model that reads colour is timed only through the library, on rendered scenes"
# A process inherits its parent's peak memory, so a small one starts it.
_TIMER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def _seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def _matmul_peak() -> float:
    """The device's GFLOP/s on a large float32 product."""
    side = 1024 if jax.default_backend() == "cpu" else 8192
    with true_float32():
        matrix, product = jnp.ones((side, side)), jax.jit(jnp.matmul)
        quickest = min(_seconds(lambda: product(matrix, matrix).block_until_ready()) for _ in range(50))
    return 2e-9 * side**3 / quickest


def _people(estimator: refinet_jax.Estimator, *arguments: Any) -> int:
    """How many it finds. A frame that misfits has none, as in the command."""
    try:
        return len(estimator(*arguments))
    except Misfit:
        return 0


def _calls(estimator: refinet_jax.Estimator, clip: Clip) -> Figures:
    """Whole calls, from NumPy in to NumPy out. The first includes compiling, and counts in no other figure."""
    colors = clip.colors if estimator.uses_color else None
    found: list[int] = []

    def call() -> None:
        frame = len(found) % len(clip.depths)
        people, color = (None if each is None else each[frame] for each in (clip.people, colors))
        found.append(_people(estimator, clip.depths[frame], clip.camera, people, clip.skeleton, color))

    source = None if clip.people is None else clip.skeleton
    first = _seconds(lambda: estimator.warm_up(clip.camera, source, clip.depths[0].dtype)) + _seconds(call)
    times: list[float] = []
    while len(times) < len(clip.depths) or (len(times) < _CALLS and sum(times) < _MOST_SECONDS):
        times.append(_seconds(call))
    figures: dict[str, Any] = {
        "first": first,
        "median": np.median(times),
        "mean": np.mean(times),
        "p99": np.percentile(times, 99),
    }
    return {f"{name}_ms": 1000 * float(value) for name, value in figures.items()} | {"people": float(np.mean(found))}


def library(model: str, detector: str | None, clip: Clip) -> Figures:
    """The calls' times and, with keypoints, what to hold them against."""
    estimator = refinet_jax.load(model, detector=detector)
    if estimator.uses_color and clip.colors is None:
        raise InputError(NO_COLOR)
    figures = _calls(estimator, clip)
    if clip.people is None or clip.skeleton is None:
        return figures
    color = clip.colors[0] if estimator.uses_color and clip.colors is not None else None
    frame = Frame(clip.depths[0], clip.camera.intrinsics, color)  # type: ignore[arg-type]
    return figures | _plain_cost(estimator, clip.skeleton, frame) | {"peak_gflops": _matmul_peak()}


def _plain_cost(estimator: refinet_jax.Estimator, source: refinet_jax.Skeleton, frame: Frame) -> Figures:
    """One person's operations with no padding or empty voxel skipped. Only JAX's CPU back end counts them."""
    runner, pixels = estimator.runner, np.zeros((len(source), 2), np.float32)
    step = jax.jit(Pipeline.from_keypoints, static_argnums=(0, 1))
    traced = step.trace(runner.pipeline, source, runner.variables, frame, pixels)
    cost = traced.lower(lowering_platforms=("tpu",)).cost_analysis()
    return {"plain_gflop": 1e-9 * cost["flops"]} if cost else {}


def megabytes(maxrss: float) -> float:
    return maxrss * (1e-6 if sys.platform == "darwin" else 1024e-6)


def _process(arguments: Sequence[str]) -> tuple[float, float]:
    """The seconds that a Python process takes, and its peak memory in MB."""
    done = subprocess.run([sys.executable, "-c", _TIMER, sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"the timed command failed: {done.stderr.strip()}")
    seconds, memory = map(float, done.stdout.split()[-2:])
    return seconds, megabytes(memory)


def command(model: str, clip: Clip, frames: int, apart: Callable[..., Figures]) -> Figures:
    """`refinet predict` on a folder of PNGs, once it has run before. `apart` calls a function in another process."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def predict(flags: dict[str, Any]) -> tuple[float, float]:
            flags = flags | {"model": model, "output": folder / "poses.csv"}
            return _process(["-m", "refinet_jax", "predict", *(f"--{key}={value}" for key, value in flags.items())])

        one = clip.write(folder / "one", 1)
        predict(one)
        # In turns, so that both see the same machine.
        starts = [(_process(["-c", "import jax, flax.linen"])[0], *predict(one)) for _ in range(_STARTS)]
        imports, start, memory = np.median(starts, axis=0).tolist()
        if frames == 1:
            return {"seconds": start, "import_seconds": imports, "peak_mb": memory}
        flags = clip.write(folder / "all", frames)
        seconds, memory = predict(flags)
        figures = {"seconds": seconds, "frame_ms": 1000 * (seconds - start) / (frames - 1), "peak_mb": memory}
        return figures | apart(_decode_and_call, model, flags)


def _decode_and_call(model: str, flags: dict[str, Any]) -> Figures:
    """What the command does for each frame, but in a user's plain loop that writes nothing."""
    estimator, recording = refinet_jax.load(model), open_recording(**flags)
    estimator.warm_up(recording.camera, recording.keypoint_skeleton(estimator.skeleton))
    frames = (
        (frame.depth, recording.camera, recording.people(frame.number), recording.skeleton) for frame in recording
    )
    seconds = _seconds(lambda: [_people(estimator, *frame) for frame in frames])
    return {"library_and_decoding_ms": 1000 * seconds / len(recording.source)}
