"""A hand-written curve on simulated data: how potent is a compound, and do the four estimators agree?"""

import numpy as np
import pymc as pm

import bayescope as bs

rng = np.random.default_rng(1)
doses = np.repeat([1, 3, 10, 30, 100, 300], 4)
responses = 80 * doses / (25 + doses) + rng.normal(0, 5, len(doses))

with pm.Model() as model:
    dose = pm.Data("dose", doses.astype(float))
    top, half = pm.HalfNormal("top", 100), pm.LogNormal("half_dose", np.log(20), 1.5)
    pm.Deterministic("dose_for_90_percent", 9 * half)
    pm.Normal("response", top * dose / (half + dose), pm.HalfNormal("sigma", 10), observed=responses)

if __name__ == "__main__":
    result = bs.compare(model, seed=1)
    print(result.table())
    print(bs.predict(result, {"dose": [50.0]}))
    bs.report(result, "dose-response.html")
