import arviz as az
import numpy as np
import pytest
from scipy import stats

import bayescope as bs


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # inside ArviZ
def test_a_conflict_is_flagged_with_the_values_of_arviz(conjugate, design):
    x, y = design(100)
    fit = bs.fit(conjugate(x, y, centre=4.0, scale=0.4), "nuts", seed=1)
    table, beta = bs.sensitivity(fit), fit.idata.posterior["beta"].values
    terms = {
        "log_prior": {"beta": stats.norm.logpdf(beta, 4, 0.4)},
        "log_likelihood": {"y": stats.norm.logpdf(y, beta @ x.T, 2)},
    }
    idata = az.from_dict({"posterior": {"beta": beta}, **terms})
    for group in ("prior", "likelihood"):  # ArviZ also smooths the weights' tails
        assert table[group].to_numpy() == pytest.approx(az.psense(idata, group=group)["beta"].values, rel=0.03)
    assert set(table["diagnosis"]) == {"prior-data conflict"}
    assert [finding.code for finding in table.attrs["findings"]] == ["prior_data_conflict"]


def test_a_parameter_that_the_data_do_not_reach_follows_its_prior(conjugate, design):
    x, y = design(100)
    table = bs.sensitivity(bs.fit(conjugate(x * [1, 1, 0], y), "nuts", seed=1))
    assert list(table["diagnosis"]) == ["", "", "strong prior, weak likelihood"]


def test_default_priors_stay_quiet(study_fit):
    assert not bs.sensitivity(study_fit).attrs["findings"]


def test_the_prior_that_is_scaled_is_the_one_in_the_users_units(study):
    fit = bs.fit(bs.regression("y ~ x + z", study, priors={"x": "Normal(0.1, 0.01)"}), "nuts", seed=1)
    assert bs.sensitivity(fit).loc[["beta[x]", "beta[z]"], "diagnosis"].tolist() == ["prior-data conflict", ""]


def test_flat_priors_have_no_sensitivity(study):
    model = bs.regression("y ~ x + z", study, priors={"Intercept": "flat", "slopes": "flat", "sigma": "flat"})
    assert np.all(bs.sensitivity(bs.fit(model, "nuts", seed=1))["prior"] == 0)
