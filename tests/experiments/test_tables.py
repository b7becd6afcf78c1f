import csv
import io

import pytest
from etils import epath
from PIL import Image

from data_prep import builder
from experiments import configs
from experiments.tables import refinet, report, voting
from experiments.tables.study import Study
from tests import figures
from tests.training.processes import long
from tests.training.test_rgbd import DETECTOR, VOTING, colored


def rows(path):
    return list(csv.reader(io.StringIO(path.read_text())))


def test_a_report_holds_each_table_twice_and_each_plot(tmp_path):
    table = report.Table("one", "One", ["Method", "error, mm"], [["a, b", 12.3456], ["c", None]])
    panels = [
        report.Curves("x", "y", [1, 2], {"ours": [3, 4]}, 2),
        report.Bars("y", ["a"], {"ours": [1], "paper": [None]}),
    ]
    report.write(epath.Path(tmp_path), "# Title", [table, report.Plot("two", "Two", panels)])
    assert rows(tmp_path / "one.csv") == [["Method", "error, mm"], ["a, b", "12.346"], ["c", ""]]
    assert "| a, b | 12.3 |\n| c | - |\n\n![Two](two.png)" in (tmp_path / "tables.md").read_text()
    assert Image.open(tmp_path / "two.png").size == (1210, 418)


def test_a_result_is_computed_again_only_for_another_key(tmp_path):
    study, calls = Study("", epath.Path(tmp_path)), iter(range(9))
    assert [study.remembered("cell", key, lambda: next(calls)) for key in (("a", 1), ("a", 1), ("a", 2))] == [0, 0, 1]


def test_a_swept_cube_keeps_its_growth():
    side, stage = refinet._scaled(configs.named("refinet").stages["c"], "cube_mm", 0.5)
    assert (side, stage.method.cube_mm) == (100, (100, 150, 200, 250))


@pytest.fixture
def study(tmp_path):
    splits = {name: builder.Split(4, colored) for name in ("train", "validation", "test")}
    builder.build(tmp_path / "data", figures.Figures(1).layout, {"kind": "figures"}, splits, workers=1)
    return Study(str(tmp_path / "data"), epath.Path(tmp_path))


@long
def test_refinets_tables_come_from_one_call_that_repeats(study):
    config = configs.named("refinet").overridden(["steps=1", "batch_size=4", "patch_size=16", "most_points=32"])
    pages = []
    for _ in range(2):
        refinet.run(study, config, {"test": refinet.Test(study.data_dir)}, [2])
        pages.append((study.workdir / "tables.md").read_text())
    assert pages[0] == pages[1]
    assert [row[1] for row in rows(study.workdir / "table3.csv")[1:]] == ["0.828", "4.302", "2.935", "8.065"]
    assert [row[1] for row in rows(study.workdir / "figure6.csv")[1:]] == ["42", "84", "200", "400"]


@long
def test_the_voting_tables_come_from_one_call(study):
    config = voting.stages(small=True).overridden([*DETECTOR, *(f"voting.{each}" for each in VOTING), "optimizer=adam"])
    voting.run(study, config, None)
    assert [row[2] for row in rows(study.workdir / "table1.csv")[1:]] == [
        "35.31",
        "34.81",
        "30.75",
        "29.77",
        "33.32",
        "35.01",
    ]
    assert 50 < float(rows(study.workdir / "table2.csv")[4][1]) < 1000
