"""The voting paper's Tables 1 to 3. The same command again resumes.

python -m experiments.tables.voting --data_dir=DIR --workdir=DIR [--small] [--detector=RUN]
"""

import dataclasses
from collections.abc import Iterator

from absl import flags

from experiments import configs, launch, measure_detector
from experiments.tables import published, report, study
from experiments.tables.report import Bars, Plot, Table
from experiments.tables.study import Study
from refinet_jax.errors import InputError
from refinet_jax.estimator import load_model
from refinet_jax.geometry import skeletons
from refinet_jax.methods.pipeline import Model
from refinet_jax.training import hosts, shards
from refinet_jax.training.config import Config
from refinet_jax.training.loop import checksum

_ABLATIONS = {
    "none": ("no colour, no offset loss", ["color=none", "offset_weight=0"]),
    "rgb": ("RGB, no offset loss", ["color=rgb", "offset_weight=0"]),
    "no_offsets": ("heatmaps, no offset loss", ["offset_weight=0"]),
    "full": ("heatmaps with measured errors", []),
    "clean": ("clean heatmaps", ["heatmaps=clean"]),
    "predicted": ("predicted heatmaps", ["heatmaps=predicted"]),
}
_METHODS = {
    "naive": "naive lifting",
    "lifter": "residual MLP on the 2D pose",
    "estimated": "voting, estimated heatmaps",
    "true": "voting, true heatmaps",
}


def _tables(where: Study, config: Config, detector: Model) -> Iterator[Table | Plot]:
    errors = where.workdir / "errors.npz"

    def measure() -> str:
        return measure_detector.summary(measure_detector.measure(detector, where.data_dir, "validation", errors))

    launch.say(where.remembered("errors", checksum(detector.variables), lambda: hosts.on_first(measure)))

    def train(name: str, module: str, settings: list[str]) -> Model:
        cell = dataclasses.replace(config, stages={module: config.stages[module]})
        cell = cell.overridden(["heatmaps=measured", *settings])
        kind = cell.stages[module].method.heatmaps
        return where.train(
            name, cell, errors if kind == "measured" else None, detector if kind == "predicted" else None
        )

    models = {name: train(name, "voting", settings) for name, (_, settings) in _ABLATIONS.items()}
    models["lifter"] = train("lifter", "lifter", [])
    reports = {name: where.score(name, model.with_detector(detector), where.data_dir) for name, model in models.items()}

    titles = [title for title, _ in _ABLATIONS.values()]
    series = {
        "ours": [reports[name]["model"]["error_mm"] for name in _ABLATIONS],
        "paper, MHAD": [published.VOTING_ABLATIONS[name] for name in _ABLATIONS],
    }
    rows = list(zip(titles, *series.values(), strict=True))
    yield Table("table1", "Table 1: ablations, mean error in mm", ["Trained on", *series], rows)
    yield Plot("table1", "Table 1", [Bars("mean error, mm", titles, series)])

    scores = {
        "naive": reports["full"]["lifting"],
        "lifter": reports["lifter"]["model"],
        "estimated": reports["full"]["model"],
        "true": where.score("true", models["full"], where.data_dir, "labels")["model"],
    }
    paper = published.VOTING_METHODS
    rows = [
        (title, scores[name]["error_mm"], scores[name]["predicted"], paper[name][0]) for name, title in _METHODS.items()
    ]
    columns = ["Method", "ours: error, mm", "ours: joints predicted, %", "paper, MHAD: error, mm"]
    yield Table("table2", "Table 2: absolute error", columns, rows)
    keys = "root_relative_error_mm", "pck_150mm"
    rows = [(title, *(scores[name][key] for key in keys), *paper[name][1:]) for name, title in _METHODS.items()]
    columns = [f"{whose}: {unit}" for whose in ("ours", "paper, SURREAL") for unit in ("error, mm", "3DPCK, %")]
    yield Table("table3", "Table 3: root-relative error", ["Method", *columns], rows)


def run(where: Study, config: Config, detector: Model | None) -> None:
    """`config` has the stages `detector`, `voting` and `lifter`. The first is trained if no `detector` is given."""
    # The 2D estimator's errors are measured on `validation`, which neither it nor the scores have seen.
    layout, _ = (shards.open_split(where.data_dir, split, color=True).layout for split in ("test", "validation"))
    if skeletons.reachable(layout.skeleton, skeletons.VOTING16).all():
        config = dataclasses.replace(config, skeleton=skeletons.VOTING16)
    if detector is None:
        detector = where.train("detector", dataclasses.replace(config, stages={"detector": config.stages["detector"]}))
    parts = list(_tables(where, config, detector))
    heading = "# Point-voxel voting\n\nThe paper's figures are those of Ying & Zhao, 2021."
    hosts.on_first(lambda: report.write(where.workdir, heading, parts))


def stages(small: bool) -> Config:
    size = "_small" if small else ""
    names = f"detector_color{size}", f"voting{size}", "lifter"
    return Config({module: stage for name in names for module, stage in configs.named(name).stages.items()})


def _main() -> None:
    given = flags.FLAGS
    where = Study.from_flags(given)
    if fixed := [each for each in given.set if each.partition("=")[0].rpartition(".")[2] in ("color", "heatmaps")]:
        raise InputError(f"--set={fixed[0]} is what Table 1 varies")
    run(where, stages(given.small).overridden(given.set), load_model(given.detector) if given.detector else None)
    launch.say(f"wrote {where.workdir / 'tables.md'}")


if __name__ == "__main__":
    study.define_flags()
    flags.DEFINE_bool("small", False, "Use the sizes that a CPU can train, in place of the paper's.")
    flags.DEFINE_string("detector", None, "A trained 2D estimator. Default: one is trained on the colour images.")
    launch.launch(_main)
