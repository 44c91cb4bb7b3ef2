"""Each family's MLE is that of statsmodels or SciPy, and its graph and its NumPy form are one distribution."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from cases import estimates, fit
from pytensor import shared
from pytensor.compile import Mode
from scipy import optimize, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import bayescope as bs
from bayescope.models.families import FAMILIES
from bayescope.models.family import Classes

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")

ROWS = 300
rng = np.random.default_rng(0)
x, treated = rng.uniform(0, 1, ROWS), rng.integers(2, size=ROWS)
mean, chance = np.exp(1 + 0.6 * x + 0.3 * treated), special.expit(x - 0.5 * treated)
TABLE = pd.DataFrame(
    {
        "year": 2000 + 20 * x,
        "arm": np.where(treated, "treated", "control"),
        "hours": rng.uniform(0.5, 2, ROWS),
        "gaussian": rng.normal(mean, 0.5),
        "t": mean + rng.standard_t(3, ROWS),
        "lognormal": rng.lognormal(np.log(mean), 0.5),
        "exponential": rng.exponential(mean),
        "gamma": rng.gamma(5, mean / 5),
        "beta": rng.beta(9 * chance, 9 * (1 - chance)),
        "poisson": rng.poisson(mean),
        "negativebinomial": rng.negative_binomial(2, 2 / (2 + mean)),
        "bernoulli": rng.binomial(1, chance),
        "binomial": rng.binomial(8, chance),
        "categorical": (np.outer(x, [0, 1, -1]) + rng.gumbel(size=(ROWS, 3))).argmax(axis=1),
        "cumulative": np.digitize(2 * x + rng.logistic(size=ROWS), [0, 1, 2.5]),
    }
)
X = np.column_stack([np.ones(ROWS), TABLE.year, treated])
COEFFICIENTS = ("Intercept", "beta[year]", "beta[arm[treated]]")
LINKS = {
    "identity": sm.families.links.Identity,
    "log": sm.families.links.Log,
    "inverse": sm.families.links.InversePower,
    "logit": sm.families.links.Logit,
    "probit": sm.families.links.Probit,
    "cloglog": sm.families.links.CLogLog,
}
EVERY_LINK = [(name, link) for name, family in FAMILIES.items() for link in family.links]


def model(family, link=None, right="year + arm"):
    return bs.regression(f"{'p(binomial, 8)' if family == 'binomial' else family} ~ {right}", TABLE, family, link)


def mle(family, link=None, right="year + arm"):
    fitted = fit(model(family, link, right), "mle")
    assert fitted.status == "ok"
    return fitted


GLMS = {
    "gaussian": "Gaussian",
    "gamma": "Gamma",
    "exponential": "Gamma",
    "poisson": "Poisson",
    "bernoulli": "Binomial",
    "binomial": "Binomial",
}


# Each pair is compiled, so only one family is fitted with each further link.
FURTHER = [
    ("gaussian", "log"),
    ("gamma", "inverse"),
    ("poisson", "identity"),
    ("bernoulli", "probit"),
    ("binomial", "cloglog"),
]


@pytest.mark.parametrize(("family", "link"), [*((name, FAMILIES[name].links[0]) for name in GLMS), *FURTHER])
def test_a_glm_matches_statsmodels(family, link):
    y = np.column_stack([TABLE.binomial, 8 - TABLE.binomial]) if family == "binomial" else TABLE[family].to_numpy()
    theirs = sm.GLM(y, X, getattr(sm.families, GLMS[family])(LINKS[link]())).fit(tol=1e-13)
    ours = mle(family, link)
    assert (np.abs(estimates(ours, *COEFFICIENTS) - theirs.params) < 1e-5 * theirs.bse).all()
    if family in ("poisson", "bernoulli", "binomial"):
        assert ours.log_likelihood == pytest.approx(theirs.llf, abs=1e-7)


def test_an_offset_and_an_interaction_match_statsmodels():
    theirs = smf.poisson("poisson ~ year * arm", TABLE, exposure=TABLE.hours).fit(disp=False)
    ours = mle("poisson", right="year * arm + offset(log(hours))").table()
    order = ["Intercept", "year", "arm[T.treated]", "year:arm[T.treated]"]
    assert ours["estimate"].to_numpy() == pytest.approx(theirs.params[order].to_numpy(), rel=1e-6)
    assert ours["sd"].to_numpy() == pytest.approx(theirs.bse[order].to_numpy(), rel=1e-4)


def test_cell_means_need_no_intercept():
    means = TABLE.groupby("arm").gaussian.mean()
    ours = mle("gaussian", right="0 + arm")
    assert estimates(ours, "beta[arm[control]]", "beta[arm[treated]]") == pytest.approx(means.to_numpy())


# These oracles use general optimisers, which need a well-scaled design.
SCALED = np.column_stack([np.ones(ROWS), x, treated])
RIGHT, SLOPES = "I((year - 2000) / 20) + arm", ("beta[I((year - 2000) / 20)]", "beta[arm[treated]]")


def test_the_negative_binomial_has_the_inverse_of_statsmodels_alpha():
    theirs = sm.NegativeBinomial(TABLE.negativebinomial.to_numpy(), SCALED).fit(disp=False, gtol=1e-9, maxiter=200)
    ours = mle("negativebinomial", right=RIGHT)
    assert estimates(ours, "Intercept", *SLOPES, "alpha") == pytest.approx(
        [*theirs.params[:3], 1 / theirs.params[3]], rel=1e-5
    )
    assert ours.log_likelihood == pytest.approx(theirs.llf, abs=1e-7)


def test_beta_regression_matches_statsmodels():
    theirs = BetaModel(TABLE.beta.to_numpy(), SCALED).fit(disp=False, gtol=1e-9, maxiter=200)
    ours = estimates(mle("beta", right=RIGHT), "Intercept", *SLOPES, "kappa")
    assert ours == pytest.approx([*theirs.params[:3], np.exp(theirs.params[3])], abs=1e-5)


@pytest.mark.parametrize(("link", "noise"), [("logit", "logit"), ("cloglog", stats.gumbel_l)])
def test_the_cumulative_family_matches_statsmodels(link, noise):
    oracle = OrderedModel(TABLE.cumulative.to_numpy(), SCALED[:, 1:], distr=noise)
    theirs, ours = oracle.fit(method="bfgs", disp=False, gtol=1e-7), mle("cumulative", link, RIGHT)
    expected = [*theirs.params[:2], *oracle.transform_threshold_params(theirs.params)[1:-1]]
    assert estimates(ours, *SLOPES, "threshold[0|1]", "threshold[1|2]", "threshold[2|3]") == pytest.approx(
        expected, abs=1e-4
    )
    assert ours.log_likelihood == pytest.approx(theirs.llf, abs=1e-6)


def test_the_categorical_family_matches_statsmodels():
    theirs, ours = sm.MNLogit(TABLE.categorical.to_numpy(), X).fit(disp=False), mle("categorical").table()
    assert ours["estimate"].to_numpy() == pytest.approx(theirs.params.ravel(), rel=1e-5)
    assert ours["sd"].to_numpy() == pytest.approx(theirs.bse.ravel(), rel=1e-3)


def test_the_t_family_matches_scipy():
    def loss(values):
        return -stats.t.logpdf(TABLE.t, np.exp(values[4]), SCALED @ values[:3], np.exp(values[3])).sum()

    theirs = optimize.minimize(loss, [3, 0, 0, 0, 1], jac="3-point").x
    ours = estimates(mle("t", right=RIGHT), "Intercept", *SLOPES, "sigma", "nu")
    assert ours == pytest.approx([*theirs[:3], *np.exp(theirs[3:])], rel=1e-5)


@pytest.mark.parametrize(("name", "link"), EVERY_LINK)
def test_the_graph_and_numpy_have_the_same_density(name, link):
    family = FAMILIES[name]
    link, y = family.link(link), TABLE[name].to_numpy()
    eta = np.outer(x, [0, 1, -1]) if name == "categorical" else link.apply(0.2 + 0.5 * x)
    extras = dict.fromkeys(family.extras, np.array(2.5))
    extras |= {"binomial": {"n": np.array(8)}, "cumulative": {"threshold": np.array([-1, 0.5, 1])}}.get(name, {})
    kind, arguments = family.likelihood(shared(eta), link, {key: shared(value) for key, value in extras.items()})
    graph = pm.logp(kind.dist(**arguments), y).eval(mode=Mode("py", None))
    assert graph == pytest.approx(family.log_density(y, eta, link, extras), rel=1e-9)
    if isinstance(family, Classes):
        assert np.exp(graph) == pytest.approx(family.mean(eta, link, extras)[np.arange(ROWS), y])
    else:
        trials = extras.get("n", 1)
        assert family.distribution(eta, link, extras).mean() == pytest.approx(trials * family.mean(eta, link, extras))
    if family.moved:
        moved = family.moved(0.2 + 0.5 * x, family.standard(np.array(0.9), extras))
        assert moved == pytest.approx(family.distribution(eta, link, extras).ppf(0.9))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_probability_is_not_clamped_in_its_tail(link):
    family, eta = FAMILIES["bernoulli"], np.array([-30.0])
    kind, arguments = family.likelihood(eta, family.link(link), {})
    expected = stats.norm.logcdf(-30) if link == "probit" else -30
    assert pm.logp(kind.dist(**arguments), 1).eval(mode="FAST_COMPILE") == pytest.approx(expected)
