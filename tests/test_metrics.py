import numpy as np
import pytest

from refinet_jax import metrics
from refinet_jax.geometry.skeletons import ITOP15


def test_a2j_scores_as_published(shared):
    with np.load(shared / "real/itop/side_test.npz") as file:
        scores = metrics.score(file["a2j"].astype(np.float32), file["labels"].astype(np.float32), ITOP15)
    shares = [round(scores[f"within_10cm{part}"], 2) for part in ("", "_upper", "_lower")]
    assert (shares, round(scores["error_mm"], 1)) == ([88.02, 85.59, 90.79], 58.5)


def test_a_shifted_pose_has_no_root_relative_error():
    labels = np.random.default_rng(0).normal(size=(3, 15, 3))
    scores = metrics.score(labels - (0.12, 0, 0.16), labels, ITOP15)
    assert (scores["error_mm"], scores["within_10cm"]) == (pytest.approx(200), 0)
    assert (scores["root_relative_error_mm"], scores["pck_150mm"]) == (pytest.approx(0, abs=1e-9), 100)


def test_no_prediction_is_a_miss_and_no_label_does_not_count():
    labels, predicted = np.zeros((2, 15, 3)), np.zeros((2, 15, 3))
    labels[:, 0], predicted[0, 1], predicted[1, 6, 0] = np.nan, np.nan, 0.27
    scores = metrics.score(predicted, labels, ITOP15)
    assert scores["within_10cm"] == scores["pck_150mm"] == pytest.approx(100 * 26 / 28)
    assert (scores["error_mm"], scores["predicted"]) == (pytest.approx(10), pytest.approx(100 * 27 / 28))
    assert [scores["within_10cm_by_joint"][joint] for joint in ("head", "neck", "torso")] == [None, 50, 100]
