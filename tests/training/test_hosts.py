import shutil

import pytest

from data_prep import builder
from tests import figures
from tests.training import processes
from tests.training.tiny import METHODS

NAMES = ["b", *(name for name in METHODS if name != "b")] if processes.LONG else ["b"]


def tagged(number):
    return figures.record(number) | {"tags": ["all", f"only {number}"][: 1 + number % 2]}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The folder, and what each process printed: one with one device, then two with two each."""
    folder = tmp_path_factory.mktemp("hosts")
    splits = {"train": builder.Split(5, tagged), "test": builder.Split(1, tagged)}
    builder.build(folder / "data", figures.Figures(1).layout, {"kind": "figures"}, splits, workers=1)
    arguments = f"--methods={','.join(NAMES)}", f"--data_dir={folder / 'data'}"
    with processes.job(folder / "one", *arguments, processes=1, devices=1) as (alone,):
        together = processes.results(folder / "four", *arguments, processes=2, devices=2)
        yield folder, alone.result(), *together
    shutil.rmtree(folder)


@pytest.mark.parametrize("name", NAMES)
def test_two_processes_of_two_devices_match_one_device(runs, name):
    alone, first, second = ({k: v for k, v in run["scalars"].items() if k.startswith(f"{name}/")} for run in runs[1:])
    assert f"{name}/loss" in alone
    assert first == second
    assert first == pytest.approx(alone, rel=1e-3)


@pytest.mark.parametrize(("split", "count"), [("train", 5), ("test", 1)])
def test_evaluation_counts_each_record_once_with_more_processes_than_shards_or_records(runs, split, count):
    alone, first, second = (run["reports"][split] for run in runs[1:])
    assert first == second
    assert first["frames"] == first["tags"]["all"]["frames"] == count
    assert first["lifting"] == alone["lifting"], "each record's noise follows from its place in the set"
    errors = [{tag: scores["error_mm"] for tag, scores in each["tags"].items()} for each in (first, alone)]
    assert errors[0] == pytest.approx(errors[1], rel=1e-3)


def test_one_process_writes_logs(runs):
    assert len(list((runs[0] / "four/b/b/logs").iterdir())) == 1


@processes.long
def test_a_refusal_ends_every_process(runs):
    with processes.job(runs[0] / "four", "--methods=b", "--steps=4", processes=2, devices=2) as started:
        for status, text in (process.ended() for process in started):
            assert status == 1
            assert "trained with steps=3, not 4" in text
            assert "Traceback" not in text
