"""Colour to heatmaps to points to pose, through the jobs' own functions, with tiny networks."""

import shutil

import jax
import numpy as np
import pytest

import refinet_jax as rj
from data_prep import builder
from experiments import configs, evaluate
from refinet_jax.estimator import load_model
from refinet_jax.geometry.skeletons import ITOP15, VOTING16
from refinet_jax.training import detection, loop, shards
from tests import figures

DETECTOR = ["pretrained=", "crop_size=32", "width=8", "steps=1", "batch_size=4"]
VOTING = ["points=64", "channels=4", "grids=4", "wide=8", "whole=8", "head=8", "steps=2", "batch_size=4"]


def colored(number):
    record = figures.record(number)
    return record | {"color": np.uint8(record["depth"] > 0)[..., None] * np.uint8([250, 120, 30])}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rgbd")
    splits = {name: builder.Split(4, colored) for name in ("train", "test")}
    builder.build(folder / "data", figures.Figures(1).layout, {"kind": "figures"}, splits, workers=1)
    loop.train(configs.named("detector_color_small").overridden(DETECTOR), data(folder), folder / "detector")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def detector(folder):
    """The one-step detector, with its last bias raised so that every joint has a peak."""
    model = load_model(folder / "detector")
    model.variables["detector"]["params"]["final_layer"]["bias"] += 0.5
    return model


def data(folder):
    return shards.open_split(folder / "data", "train", color=True)


def train_voting(source, kind, workdir):
    loop.train(configs.named("voting").overridden([*VOTING, f"heatmaps={kind}"]), source, workdir)


def test_measured_errors_train_a_model_that_is_evaluated_from_colour(folder, detector):
    errors = detection.measure_errors(detector, data(folder).layout, data(folder).in_order(4))
    detection.write_errors(folder / "errors.npz", ITOP15, errors)
    np.testing.assert_array_equal(read := detection.read_errors(folder / "errors.npz", ITOP15), errors)
    pelvis = detection.read_errors(folder / "errors.npz", VOTING16).down[:, VOTING16.joints.index("pelvis")]
    np.testing.assert_allclose(pelvis, errors.down[:, ITOP15.named("hip")].mean(axis=1), rtol=1e-5)

    source = detection.with_errors(data(folder), read)
    unbroken = source.batches(4, 0)
    next(unbroken)
    np.testing.assert_array_equal(next(unbroken)["detected"], next(source.batches(4, 0, 1))["detected"])
    train_voting(source, "measured", folder / "measured")
    report = evaluate.evaluate(load_model(folder / "measured").with_detector(detector), folder / "data")
    assert (report["modules"], report["start"], report["frames"]) == (("detector", "voting"), "labels", 4)


def test_a_detectors_own_heatmaps_train_a_model(folder, detector):
    source = detection.with_heatmaps(data(folder), detector, ITOP15)
    pixels, heatmaps = next(source.batches(4, 0))["detected"]
    np.testing.assert_allclose(pixels, jax.vmap(lambda each: each.peaks()[0])(heatmaps), atol=1e-3)
    train_voting(source, "predicted", folder / "predicted")
    assert load_model(folder / "predicted").modules["voting"].method.heatmaps == "predicted"


def test_what_is_missing_is_named(folder):
    record = colored(0)
    inputs = record["depth"], figures.CAMERA, figures.keypoints(record["joints"])
    with pytest.raises(rj.InputError, match="needs the colour image"):
        rj.load("refinet", detector=folder / "detector")(*inputs)
    with pytest.raises(rj.InputError, match="must be a trained 2D estimator"):
        rj.load("refinet", detector="default")
    with pytest.raises(rj.InputError, match="--detector"):
        rj.load("refinet")(*inputs, color=record["color"])
    (folder / "other.npz").write_text("errors")
    with pytest.raises(rj.InputError, match="not written by"):
        detection.read_errors(folder / "other.npz", ITOP15)
