import pymc as pm
import pytest
from cases import estimates, fit
from scipy import optimize

import bayescope as bs


@pytest.mark.parametrize(("heads", "tosses"), [(7, 10), (700, 1000)])
def test_the_default_prior_pulls_towards_a_half(heads, tosses):
    mode = optimize.brentq(lambda p: heads / p - (tosses - heads) / (1 - p) - (p - 0.5) / 0.01, 0.1, 0.9)
    assert estimates(fit(bs.models.coin(heads, tosses), "map"), "p") == pytest.approx(mode, abs=1e-7)


def test_a_prior_of_the_users():
    assert estimates(fit(bs.models.coin(7, 10, pm.Beta.dist(2, 5)), "map"), "p") == pytest.approx(8 / 15, abs=1e-7)


@pytest.mark.parametrize(
    ("arguments", "cause"), [((11, 10), "exceed"), ((2.5, 10), "2.5"), ((-1, 10), "-1"), ((1, 2, "flat"), "flat")]
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.models.coin(*arguments)
