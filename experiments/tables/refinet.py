"""RefiNet's Tables 1 to 3 and Figures 4 to 6. The same command again resumes.

python -m experiments.tables.refinet --data_dir=DIR --workdir=DIR [--test=NAME=DIR ...] [--detector=RUN]
"""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from absl import flags

from experiments import configs, launch
from experiments.tables import costs, published, report, study
from experiments.tables.report import Bars, Curves, Plot, Table
from experiments.tables.study import Study
from refinet_jax.errors import InputError
from refinet_jax.estimator import load_model
from refinet_jax.methods.pipeline import Model
from refinet_jax.training import evaluation, hosts, shards
from refinet_jax.training.config import Config, Stage

_ROWS = {"none": "none (lifting)", "a": "A", "b": "B", "c": "C", "abc": "A, B and C"}
_FIGURES = {
    4: ("a", {"noise_px": "noise, px", "patch_size": "patch size, px"}),
    5: ("b", {"noise_px": "noise, px"}),
    6: ("c", {"noise_mm": "noise, mm", "cube_mm": "first cube, mm"}),
}
_WITHIN = "within 10 cm, %"


class Test(NamedTuple):
    """Records, and where their first 2D pose comes from: a detector, or else the records themselves."""

    data_dir: str
    detector: Model | None = None


def _scaled(stage: Stage, key: str, factor: float) -> tuple[float, Stage]:
    """A setting's value times `factor`, and the stage with it. Cubes keep their steps of growth."""
    old = stage.settings[key]
    if isinstance(old, tuple):
        first = round(old[0] * factor)
        return first, stage.changed(**{key: tuple(side - old[0] + first for side in old)})
    value = round(old * factor) if isinstance(old, int) else old * factor
    return value, stage.changed(**{key: value})


@dataclasses.dataclass(frozen=True)
class _Experiments:
    study: Study
    config: Config
    tests: Mapping[str, Test]

    def _scores(self, name: str, model: Model) -> dict[str, dict[str, Any]]:
        return {
            label: self.study.score(f"{name}-{label}", model.chosen(None, test.detector), test.data_dir)
            for label, test in self.tests.items()
        }

    def tables(self, model: Model) -> Iterator[Table | Plot]:
        parts = {names: model.only(list(names)) for names in _ROWS if names != "none"}
        reports = {names: self._scores(names, part) for names, part in parts.items()}
        scores = {"none": {label: each["lifting"] for label, each in reports["abc"].items()}}
        scores |= {names: {label: each["model"] for label, each in by.items()} for names, by in reports.items()}

        pairs = {
            f"ours, {label}": {row: (by[label]["within_10cm"], by[label]["error_mm"]) for row, by in scores.items()}
            for label in self.tests
        }
        pairs |= {f"paper, {label}": rows for label, rows in published.REFINET_MODULES.items()}
        columns = [f"{label}: {unit}" for label in pairs for unit in (_WITHIN, "error, mm")]
        rows = [[title, *(value for each in pairs.values() for value in each[row])] for row, title in _ROWS.items()]
        yield Table("table1", "Table 1: the modules alone and together", ["Modules", *columns], rows)
        shares = {label: [each[row][0] for row in _ROWS] for label, each in pairs.items()}
        yield Plot("table1", "Table 1", [Bars(_WITHIN, list(_ROWS.values()), shares)])

        keys, rows = ("within_10cm_upper", "within_10cm_lower", "within_10cm"), []
        for row, paper in published.REFINET_PARTS.items():
            rows += [
                [_ROWS[row], f"ours, {label}", *(each[key] for key in keys)] for label, each in scores[row].items()
            ]
            rows.append([_ROWS[row], "paper, HRNet", *paper])
        yield Table("table2", f"Table 2: {_WITHIN}", ["Modules", "From", "Upper body", "Lower body", "Full body"], rows)

        data_dir = next(iter(self.tests.values())).data_dir
        key = study.hardware(), data_dir
        ours = self.study.remembered("costs", key, lambda: {row: costs.measure(parts[row], data_dir) for row in parts})
        columns = ["parameters, M", "weights and working memory, MB", "whole frame, ms"]
        theirs = ["parameters, M", "video memory, MB", "CPU, ms", "GPU, ms"]
        columns = ["Modules", *(f"ours: {each}" for each in columns), *(f"paper: {each}" for each in theirs)]
        rows = [[_ROWS[row], *ours[row], *published.REFINET_COSTS[row]] for row in parts]
        yield Table("table3", f"Table 3: cost for one person, ours on {study.hardware()}", columns, rows)

    def figure(self, number: int, model: Model, factors: Sequence[float]) -> Iterator[Table | Plot]:
        module, settings = _FIGURES[number]
        stage, panels, rows = self.config.stages[module], [], []
        for key, label in settings.items():
            points = {}
            for value, varied in (_scaled(stage, key, factor) for factor in factors):
                name = module if varied == stage else f"{module}-{key}-{value:g}"
                trained = model.only(module) if varied == stage else self.study.train(name, Config({module: varied}))
                points[value] = {test: each["model"] for test, each in self._scores(name, trained).items()}
                scores = (each[figure] for each in points[value].values() for figure in ("within_10cm", "error_mm"))
                rows.append([label, f"{value:g}", *scores])
            lines = {test: [point[test]["within_10cm"] for point in points.values()] for test in self.tests}
            paper = _scaled(configs.named("refinet").stages[module], key, 1)[0]
            panels.append(Curves(label, _WITHIN, list(points), lines, paper))
        title = f"Figure {number}: module {module.upper()} alone"
        columns = [f"{test}: {unit}" for test in self.tests for unit in (_WITHIN, "error, mm")]
        yield Table(f"figure{number}", title, ["Setting", "Value", *columns], rows)
        yield Plot(f"figure{number}", title, panels)


def run(where: Study, config: Config, tests: Mapping[str, Test], factors: Sequence[float]) -> None:
    skeleton = shards.open_split(where.data_dir, "train", color=False).layout.skeleton
    for test in tests.values():  # A set that cannot be scored is refused before anything is trained.
        data = shards.open_split(test.data_dir, "test", bool(test.detector and test.detector.uses_color))
        evaluation.check_joints(skeleton, data.layout.skeleton)
    experiments, model = _Experiments(where, config, tests), where.train("refinet", config)
    parts = list(experiments.tables(model))
    for number in _FIGURES:
        parts += experiments.figure(number, model, sorted({1, *factors}))
    heading = "# RefiNet\n\nThe paper's figures are for ITOP's side view (D'Eusanio et al., 2023)."
    hosts.on_first(lambda: report.write(where.workdir, heading, parts))


def _tests(given: flags.FlagValues) -> dict[str, Test]:
    tests: dict[str, Test] = {}
    for text in given.test:
        name, _, data_dir = text.partition("=")
        if not re.fullmatch(r"[A-Za-z]\w*", name) or not data_dir or name in (*tests, "detector"):
            raise InputError(f"--test needs NAME=DIR, with a word as a name that no other has; got {text}")
        tests[name] = Test(data_dir)
    tests = tests or {"test": Test(given.data_dir)}
    if given.detector:
        tests["detector"] = Test(next(iter(tests.values())).data_dir, load_model(given.detector))
    return tests


def _main() -> None:
    given = flags.FLAGS
    where = Study.from_flags(given)
    try:
        factors = [float(factor) for factor in given.factors]
    except ValueError:
        factors = [0]
    if not all(0.1 <= factor <= 10 for factor in factors):
        raise InputError(f"--factors must be numbers from 0.1 to 10, got {','.join(given.factors)}")
    run(where, configs.named("refinet").overridden(given.set), _tests(given), factors)
    launch.say(f"wrote {where.workdir / 'tables.md'}")


if __name__ == "__main__":
    study.define_flags()
    flags.DEFINE_multi_string("test", [], "NAME=DIR: a set whose test split is scored. Default: --data_dir.")
    flags.DEFINE_string("detector", None, "Also score the first set from this 2D estimator's poses.")
    flags.DEFINE_list("factors", "0.5,0.75,1,1.5,2", "The figures try each of the paper's settings times these.")
    launch.launch(_main)
