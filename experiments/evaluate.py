"""Scores a model on a labelled set, beside plain lifting, as a table and as JSON.

python -m experiments.evaluate --workdir=DIR --data_dir=DIR
"""

import json
from pathlib import Path
from typing import Any

from absl import flags
from tqdm import tqdm

import refinet_jax
from data_prep import job
from refinet_jax.errors import InputError
from refinet_jax.training import evaluation, shards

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
    model: str,
    data_dir: Path,
    split: str = "test",
    start: str | None = None,
    modules: list[str] | None = None,
    seed: int = 0,
    detector: str | None = None,
) -> dict[str, Any]:
    estimator = refinet_jax.load(model, modules, detector, check_scale=False)
    data = shards.open_split(data_dir, split, estimator.uses_color, cache=False)
    start = start or evaluation.default_start(data.layout, estimator.modules)
    batches = tqdm(data.in_order(_BATCH), total=-(-len(data) // _BATCH), unit="batch", disable=None, leave=False)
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


def _main() -> None:
    given = flags.FLAGS
    if not given.workdir or not given.data_dir:
        raise InputError("give --workdir and --data_dir")
    report = evaluate(
        given.workdir, Path(given.data_dir), given.split, given.start, given.modules, given.seed, given.detector
    )
    print(table(report))
    name = "-".join(
        ["evaluation", Path(given.data_dir).resolve().name, given.split, report["start"], *report["modules"]]
    )
    output = Path(given.output or Path(given.workdir if Path(given.workdir).is_dir() else ".") / f"{name}.json")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(json.dumps({"model_path": given.workdir} | report, indent=2) + "\n", encoding="utf-8")
    print(f"wrote {output}")


if __name__ == "__main__":
    flags.DEFINE_string("workdir", None, "A run folder, a weights file or a shipped model's name.")
    flags.DEFINE_string("data_dir", None, "A set that a data_prep job built.")
    flags.DEFINE_string("split", "test", "train, validation or test.")
    flags.DEFINE_enum("start", None, list(evaluation.STARTS), "The first keypoints. Default: detector, or else noise.")
    flags.DEFINE_list("modules", None, "Run only these modules, such as a,c.")
    flags.DEFINE_string("detector", None, "A 2D estimator's run folder or weights file, to give the first 2D pose.")
    flags.DEFINE_integer("seed", 0, "The seed of the noise.")
    flags.DEFINE_string("output", None, "The JSON file. Default: one named after the set, in the run folder.")
    job.launch(_main)
