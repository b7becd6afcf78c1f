"""Scores a model on a labelled set, beside plain lifting, as a table and as JSON.

python -m experiments.evaluate --workdir=DIR --data_dir=DIR
"""

import json
import os
import time
from collections.abc import Iterator
from typing import Any

import jax
from absl import flags
from etils import epath
from tqdm import tqdm

from experiments import launch
from refinet_jax.errors import InputError
from refinet_jax.estimator import Estimator, load_model
from refinet_jax.io.paths import write_whole
from refinet_jax.methods.pipeline import Model
from refinet_jax.training import checkpoints, evaluation, hosts, shards

_POLL_SECONDS = 2.0
_BATCH = 32
_ROWS = {
    "within_10cm": "within 10 cm, full body (%)",
    "within_10cm_upper": "within 10 cm, upper body (%)",
    "within_10cm_lower": "within 10 cm, lower body (%)",
    "error_mm": "mean error, absolute (mm)",
    "root_relative_error_mm": "mean error, root-relative (mm)",
    "pck_150mm": "3DPCK, root-relative, 150 mm (%)",
    "predicted": "joints predicted (%)",
}


def evaluate(
    model: Model,
    data_dir: epath.PathLike,
    split: str = "test",
    start: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    estimator = Estimator(model, check_scale=False)
    data = shards.open_split(data_dir, split, estimator.uses_color, cache=False)
    start = start or evaluation.default_start(data.layout, estimator.modules)
    rows, quiet = hosts.rows_of_set(), None if hosts.is_first() else True
    count = -(-len(range(len(data))[rows]) // _BATCH)
    batches = tqdm(data.in_order(_BATCH, rows), total=count, unit="batch", disable=quiet, leave=False)
    results = evaluation.run(estimator, data.layout, batches, start, seed)
    return {"modules": estimator.modules, "split": split, "start": start, "seed": seed} | results.report()


def _line(label: str, *values: Any) -> str:
    cells = ("-" if value is None else f"{value:.2f}" if isinstance(value, float) else value for value in values)
    return f"{label:34}" + "".join(f"{cell:>13}" for cell in cells)


def table(report: dict[str, Any]) -> str:
    both = report["model"], report["lifting"]
    role = "in the box around" if "detector" in report["modules"] else "starting from"
    lines = [
        f"Modules {', '.join(report['modules'])} on {report['frames']} {report['split']} frames, "
        f"{role} {evaluation.STARTS[report['start']]}.",
        _line("", "model", "lifting"),
        *(_line(label, *(scores[key] for scores in both)) for key, label in _ROWS.items()),
        "within 10 cm, by joint (%)",
    ]
    for joint in report["model"]["within_10cm_by_joint"]:
        lines.append(_line(f"  {joint}", *(scores["within_10cm_by_joint"][joint] for scores in both)))
    if report["tags"]:
        keys = ("frames", "within_10cm", "error_mm", "predicted")
        lines.append(_line("the model, by group", *keys))
        lines += [_line(f"  {tag}", *(scores[key] for key in keys)) for tag, scores in report["tags"].items()]
    return "\n".join(lines)


def follow(workdir: epath.Path, patience: float) -> Iterator[tuple[dict[str, int], Model]]:
    """The model at a run's newest checkpoints, whenever there are new ones, until the run has finished."""
    seen: dict[str, int] = {}
    since = time.monotonic()

    def look() -> tuple[bool, dict[str, int]]:
        finished, steps = (workdir / checkpoints.FINISHED).exists(), checkpoints.newest_steps(workdir)
        if steps == seen and not finished and time.monotonic() - since > patience:
            raise InputError(f"no new checkpoint came to {workdir} in {patience:g} seconds; see --patience")
        return finished, steps

    while True:
        finished, steps = hosts.on_first(look)
        if steps and steps != seen:
            if set(steps) != {"finder"}:  # A fine-tuning job copies that first, and alone it gives no joints.
                yield steps, checkpoints.read_run(workdir, steps)
            seen, since = steps, time.monotonic()
        if finished:
            return
        time.sleep(_POLL_SECONDS)


def _models(given: flags.FlagValues) -> Iterator[tuple[dict[str, int], Model]]:
    """The models to score. Each comes with the steps that name its report, if it is not simply the newest."""
    workdir = epath.Path(given.workdir)
    if given.follow:
        for steps, model in follow(workdir, given.patience):
            if set(given.modules or ()) <= set(steps):
                yield steps, model
    elif jax.process_count() > 1 and not given.best and workdir.is_dir():  # The run may be saving meanwhile.
        yield {}, checkpoints.read_run(workdir, hosts.on_first(lambda: checkpoints.newest_steps(workdir)))
    elif given.best:
        steps = hosts.on_first(lambda: checkpoints.best_steps(workdir))
        yield steps, checkpoints.read_run(workdir, steps)
    else:
        yield {}, load_model(given.workdir)


def _main() -> None:
    given = flags.FLAGS
    if not given.workdir or not given.data_dir:
        raise InputError("give --workdir and --data_dir")
    if given.follow and (given.best or given.output):
        raise InputError("--follow writes one file for each new checkpoint, so it takes no --best or --output")
    shards.open_split(given.data_dir, given.split, color=False)  # A wrong set is refused before any waiting.
    detector = load_model(given.detector) if given.detector else None
    for steps, model in _models(given):
        report = evaluate(model.chosen(given.modules, detector), given.data_dir, given.split, given.start, given.seed)
        report = {"model_path": given.workdir} | ({"steps": steps} if steps else {}) | report
        modules = [f"{name}{steps.get(name, '')}" for name in report["modules"]]
        data = os.path.basename(os.path.realpath(given.data_dir))
        name = "-".join(["evaluation", data, given.split, report["start"], *modules]) + ".json"
        output = epath.Path(
            given.output or epath.Path(given.workdir if epath.Path(given.workdir).is_dir() else ".", name)
        )
        if hosts.is_first():
            write_whole(output, (json.dumps(report, indent=2) + "\n").encode())
        launch.say(f"{table(report)}\nwrote {output}")


if __name__ == "__main__":
    flags.DEFINE_string("workdir", None, "A run folder, a weights file or a shipped model's name.")
    flags.DEFINE_string("data_dir", None, "A set that a data_prep job built.")
    flags.DEFINE_string("split", "test", "train, validation or test.")
    flags.DEFINE_enum("start", None, list(evaluation.STARTS), "The first keypoints. Default: detector, or else noise.")
    flags.DEFINE_list("modules", None, "Run only these modules, such as a,c.")
    flags.DEFINE_string("detector", None, "A 2D estimator's run folder or weights file, to give the first 2D pose.")
    flags.DEFINE_integer("seed", 0, "The seed of the noise.")
    flags.DEFINE_string("output", None, "The JSON file. Default: one named after the set, in the run folder.")
    flags.DEFINE_bool("best", False, "Take each module's checkpoint with the least validation error, not its newest.")
    flags.DEFINE_bool("follow", False, "Score a run's checkpoints as they appear, until it has finished.")
    flags.DEFINE_float("patience", 3600, "With --follow: the seconds to wait for a new checkpoint.")
    launch.launch(_main, resumes=False)
