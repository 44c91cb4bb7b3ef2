import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from bayescope.inference.posterior.mixing import mixing


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    memory=st.floats(-0.9, 0.99), length=st.integers(100, 400), apart=st.floats(0, 2), decimals=st.sampled_from([0, 12])
)
def test_the_values_are_arvizs_for_any_memory_length_disagreement_and_ties(memory, length, apart, decimals):
    noise = np.random.default_rng(length).exponential(size=(3, 4, length))
    draws = (signal.lfilter([1], [1, -memory], noise) + apart * np.arange(4)[:, None]).round(decimals)
    ours = mixing(draws)
    assert ours["r_hat"] == pytest.approx(array_stats.rhat(draws), rel=1e-9)
    for method in ("bulk", "tail", "mean"):
        options = {"prob": (0.05, 0.95)} if method == "tail" else {}
        assert ours[f"ess_{method}"] == pytest.approx(array_stats.ess(draws, method=method, **options), rel=1e-9)
