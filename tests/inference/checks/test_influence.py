import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso, Ridge

import bayescope as bs
from bayescope.inference.density import kernel


def test_the_coin():
    path = bs.prior_influence(bs.models.coin(7, 10), [1, 10, 100]).xs("p", level="parameter")
    # The roots of w (7 / p - 3 / (1 - p)) = (p - 0.5) / 0.01.
    assert path["map"].tolist() == pytest.approx([0.5576915, 0.6634963, 0.6958549], abs=1e-6)
    assert path["mle"].tolist() == pytest.approx([0.7] * 3)
    assert path["prior_pull"][10] == pytest.approx((0.6634963 - 0.7) / np.sqrt(0.21 / 100), rel=1e-3)


def test_a_weight_is_as_many_copies_of_the_data_and_compiles_nothing(conjugate, design):
    x, y = design(50)
    tripled = bs.fit(conjugate(np.tile(x, (3, 1)), np.tile(y, 3)), "map", seed=1).table()["estimate"]
    fit = bs.fit(conjugate(x, y), "nuts", seed=1)
    compiled = len(kernel._compiled)
    path = bs.prior_influence(fit, [3])
    assert path["map"].to_numpy() == pytest.approx(tripled.to_numpy(), abs=1e-7)
    assert len(kernel._compiled) == compiled
    assert not path.attrs["findings"]


@pytest.mark.parametrize(("prior", "peer"), [("Normal(0, 0.2)", Ridge), ("Laplace(0, 0.1)", Lasso)])
def test_the_path_is_that_of_scikit_learn_at_the_stated_penalty(design, prior, peer):
    x, y = design(80, 5)
    table = pd.DataFrame(x, columns=list("abcde")).assign(y=y)
    path = bs.prior_influence(
        bs.regression("y ~ .", table, priors={"slopes": prior, "Intercept": "flat"}), [0.3, 1, 10]
    )
    assert peer.__name__ in path.attrs["penalty"]
    slopes = path.dropna(subset="penalty")
    for _, step in slopes.groupby("data_weight"):
        expected = peer(alpha=step["penalty"].iloc[0], tol=1e-12).fit(x, y).coef_
        assert step["map"].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert (slopes["map"] == 0).any() == (peer is Lasso)


@pytest.mark.parametrize("weights", [[], [0], [-1], [np.inf], [np.nan], ["1"]])
def test_bad_weights(weights):
    with pytest.raises(bs.InputError, match="data_weights"):
        bs.prior_influence(bs.models.coin(7, 10), weights)
