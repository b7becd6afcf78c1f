import jax
import numpy as np
import pytest

from refinet_jax.geometry.counting import counts_up_to, true_places


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_true_places_are_those_of_numpy(share):
    flags = np.random.default_rng(0).random(512) < share
    places, count = jax.jit(true_places)(flags)
    assert count == flags.sum()
    np.testing.assert_array_equal(places[:count], np.flatnonzero(flags))


@pytest.mark.parametrize("limits", [(0.5,), (-1, 0.25, 0.5, 2), (0.9, 0.1, 0.5, 2, 0.3, 0.25)])
def test_counts_are_those_of_numpy_in_the_longest_block(limits):
    values = np.random.default_rng(0).random(8160, np.float32)
    values[:3] = np.nan, 0.25, np.inf
    expected = [(values <= limit).sum() for limit in limits]
    np.testing.assert_array_equal(jax.jit(counts_up_to, static_argnums=1)(values, limits), expected)
