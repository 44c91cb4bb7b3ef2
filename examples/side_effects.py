"""Does the treatment in the simulated trial cause dizziness, and does that depend on age?"""

from pathlib import Path

import bayescope as bs

table = Path(__file__).with_name("trial.csv")
formulas = {"additive": "dizzy ~ arm + age", "interaction": "dizzy ~ arm * age"}
results = {name: bs.compare(bs.regression(text, table, family="bernoulli"), seed=1) for name, text in formulas.items()}

ranking = bs.rank(results)
print(ranking.attrs["verdict"])
print(bs.marginal_effects(results["additive"]))
bs.report(ranking, "side-effects-ranking.html")
bs.report(results["additive"], "side-effects.html")
