"""A meta-analysis of simulated studies: the MLE of their spread is 0, and the posterior shows how little that means."""

import numpy as np
import pymc as pm

import bayescope as bs

rng = np.random.default_rng(3)
errors = rng.uniform(0.15, 0.4, 7)
effects = rng.normal(0.3, 0.05, 7) + rng.normal(0, errors)

with pm.Model(coords={"study": list("ABCDEFG")}) as model:
    true = pm.Normal("true_effect", pm.Normal("mean", 0, 1), pm.HalfNormal("spread", 0.5), dims="study")
    pm.Normal("effect", true, errors, observed=effects, dims="study")

if __name__ == "__main__":
    result = bs.compare(model, ["mle", "map", "nuts"], seed=1)
    print(result.table().loc[["mean", "spread"]])
    print(*(finding.message for finding in result["mle"].findings), sep="\n")
    bs.report(result, "meta-analysis.html")
