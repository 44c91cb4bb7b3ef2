import arviz as az
import numpy as np
import pytest

import bayescope as bs


def fitted(formula, table):
    return bs.compare(bs.regression(formula, table), ["mle", "nuts"], seed=1)


@pytest.fixture(scope="module")
def noise(study):
    return fitted("y ~ z + I(z**2)", study)


def test_the_better_model_wins_by_every_measure(study_fit, noise):
    table = bs.rank({"noise": noise, "true": study_fit})
    assert list(table.index) == ["true", "noise"]
    worse, differences = table.loc["noise"], bs.loo(noise).elpd_i - bs.loo(study_fit).elpd_i
    assert worse["elpd_diff"] == pytest.approx(differences.sum())
    assert worse["diff_se"] == pytest.approx(np.sqrt(400) * differences.std(ddof=1))
    assert worse["log_bayes_factor"] == bs.evidence(noise).log_evidence - bs.evidence(study_fit).log_evidence
    assert worse["aic"] == pytest.approx(8 - 2 * noise["mle"].log_likelihood)
    assert table.attrs["verdict"].startswith("true predicts best: ")
    assert not table.attrs["findings"]


def test_close_models_are_called_close_and_stacked_as_arviz_does(study, study_fit, noise):
    results = {"a": study_fit, "b": fitted("y ~ x + I(x**2)", study), "noise": noise}
    table = bs.rank(results)
    theirs = az.compare({name: bs.loo(result) for name, result in results.items()}, round_to="none")
    pointwise = np.exp([bs.loo(results[name]).elpd_i for name in table.index])
    scores = [np.log(weights[table.index].to_numpy() @ pointwise).sum() for weights in (table.weight, theirs.weight)]
    assert scores[1] - 1e-6 <= scores[0] < scores[1] + 0.01
    assert "cannot tell it from" in table.attrs["verdict"]


def test_a_transformed_outcome_is_refused(study, study_fit):
    with pytest.raises(bs.InputError, match="transformed"):
        bs.rank({"plain": study_fit, "log": fitted("log(y) ~ x + z", study)})


def test_different_dropped_rows_are_refused_even_if_the_values_left_are_equal(study, study_fit):
    table = study.copy()
    table.loc[["case 5", "case 6"], "y"] = 11.0
    first, second = (fitted("y ~ x + z", table.assign(z=table.z.drop(row))) for row in ("case 5", "case 6"))
    assert first.description.fingerprint == second.description.fingerprint
    for other in (second, study_fit):
        with pytest.raises(bs.InputError, match="dropped for a missing value are case 5"):
            bs.rank({"first": first, "other": other})


def test_a_file_and_its_frame_are_the_same_data(study, tmp_path):
    table = study.round(3).reset_index(drop=True)
    table.loc[4, "z"] = np.nan
    table.to_csv(tmp_path / "study.csv", index=False)
    ranking = bs.rank({"file": fitted("y ~ x + z", tmp_path / "study.csv"), "frame": fitted("y ~ x + z", table)})
    assert ranking["elpd_diff"].abs().max() < 0.5


def test_what_cannot_be_ranked(study_fit):
    with pytest.raises(bs.InputError, match="two or more"):
        bs.rank(study_fit)
    with pytest.raises(bs.InputError, match=r"'mle' cannot be ranked.*NUTS"):
        bs.rank({"all": study_fit, "mle": study_fit["mle"]})
