"""Times the models on this machine's device, and prints a line of JSON for each case.

python -m experiments.benchmark                                     # rendered scenes, through the library
python -m experiments.benchmark --depth=PATH [--camera=FILE] [--keypoints=FILE] [--model=NAME]
python -m experiments.benchmark --interface=command [--frames=1,1000,10000]
python -m experiments.benchmark --interface=training --data_dir=DIR [--config=NAME]
"""

import concurrent.futures
import dataclasses
import json
import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from absl import flags

from data_prep import entry
from experiments import configs, untrained
from experiments.benchmark import clips, prediction
from refinet_jax.errors import InputError, import_extra
from refinet_jax.estimator import load_model
from refinet_jax.methods.pipeline import Model

_SCENES = "320x240:1:3,640x480:1:3,512x424:4:4,848x480:2:1.8,1280x720:1:1.5,1280x720:8:6"
_UNTRAINED = "untrained:"
_MOST_FRAMES = 50_000  # With eight people, their keypoints nearly fill the largest file that the command reads.

Row = dict[str, Any]


def _apart(function: Callable, *arguments: Any) -> Any:
    """Calls it in a new process, which has the device and its memory to itself. This one never opens the device."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _clips(given: flags.FlagValues, model: Model, rendered: dict[str, clips.Clip]) -> Iterator[clips.Clip]:
    """A recording as it is given. Rendered scenes come with keypoints and, for a model that finds people, without."""
    if given.depth:
        camera, keypoints = (Path(flag) if flag else None for flag in (given.camera, given.keypoints))
        yield _apart(clips.recorded, Path(given.depth), camera, keypoints, model.skeleton)
        return
    for scene in given.scenes:
        rendered[scene] = clip = rendered.get(scene) or _apart(clips.rendered, scene)
        yield clip
        if "finder" in model.modules:
            yield dataclasses.replace(clip, people=None)


def _weights(name: str, path: Path) -> str:
    if not name.startswith(_UNTRAINED):
        return name
    _apart(untrained.write, configs.named(name.removeprefix(_UNTRAINED)), path)
    return str(path)


def _predictions(given: flags.FlagValues, folder: Path) -> Iterator[Row]:
    if not all(count.isdecimal() and 0 < int(count) <= _MOST_FRAMES for count in given.frames):
        raise InputError(f"--frames must be numbers from 1 to {_MOST_FRAMES:,}, got {','.join(given.frames)}")
    if given.detector and given.interface == "command":
        raise InputError("--detector is timed only through the library")
    if not given.depth and (given.camera or given.keypoints):
        raise InputError("--camera and --keypoints need --depth")
    rendered: dict[str, clips.Clip] = {}
    for name in given.model:
        path = _weights(name, folder / "model.safetensors")
        model = _apart(load_model, path)
        if model.uses_color and given.interface == "command":
            raise InputError(prediction.NO_COLOR)
        for clip in _clips(given, model, rendered):
            case = {"model": name, "clip": clip.name, "keypoints": clip.people is not None}
            if given.interface == "library":
                yield case | _apart(prediction.library, path, given.detector, clip)
                continue
            for frames in map(int, given.frames):
                yield case | {"frames": frames} | prediction.command(path, clip, frames, _apart)


def _trainings(given: flags.FlagValues) -> Iterator[Row]:
    training = import_extra("experiments.benchmark.training")
    if not given.data_dir:
        raise InputError("--interface=training needs --data_dir")
    for name in given.config:
        for module in configs.named(name).stages:
            yield {"config": name, "module": module} | _apart(training.job, name, module, given.data_dir, given.steps)


def _main() -> None:
    given = flags.FLAGS
    with tempfile.TemporaryDirectory() as folder:
        for row in _trainings(given) if given.interface == "training" else _predictions(given, Path(folder)):
            print(json.dumps({key: round(x, 2) if isinstance(x, float) else x for key, x in row.items()}), flush=True)


if __name__ == "__main__":
    flags.DEFINE_enum("interface", "library", ["library", "command", "training"], "What to time the models through.")
    flags.DEFINE_multi_string("model", "default", f"A shipped name, a weights file, a run, or {_UNTRAINED}CONFIG.")
    flags.DEFINE_string("detector", None, "A trained 2D estimator to run before the model.")
    flags.DEFINE_string("depth", None, "A depth file, a folder of them or a bag. Default: the rendered --scenes.")
    flags.DEFINE_string("camera", None, "A camera file, or fx,fy,cx,cy. A bag has its own.")
    flags.DEFINE_string("keypoints", None, "2D detections. Without them, finding the people is timed too.")
    flags.DEFINE_list("scenes", _SCENES, "Rendered rooms, as WIDTHxHEIGHT:PEOPLE:METRES.")
    flags.DEFINE_list("frames", "1,1000", "For the command: the lengths of the recordings.")
    flags.DEFINE_string("data_dir", None, "For training: a set that a data_prep job built.")
    flags.DEFINE_multi_string("config", ["refinet", "voting", "default"], "For training: the configs.")
    flags.DEFINE_integer("steps", 60, "For training: the steps of each module.", lower_bound=2)
    entry.start(_main)
