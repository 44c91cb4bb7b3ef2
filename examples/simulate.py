"""Write the simulated tables in this folder. Run it from anywhere: python examples/simulate.py"""

from pathlib import Path

import numpy as np
import pandas as pd


def trial(rng: np.random.Generator, patients: int = 160) -> pd.DataFrame:
    """A trial of a blood-pressure drug, with a continuous and a binary outcome."""
    treated = rng.permutation(patients) % 2
    age = rng.normal(58, 10, patients).round()
    baseline = (150 + 0.3 * (age - 58) + rng.normal(0, 12, patients)).round()
    change = -2 - 8 * treated + 0.1 * (age - 58) - 0.25 * (baseline - 150) + rng.normal(0, 7, patients)
    log_odds = -1.5 + 1.0 * treated + 0.05 * (age - 58)
    return pd.DataFrame(
        {
            "patient": np.arange(1, patients + 1),
            "arm": np.where(treated, "treated", "control"),
            "age": age.astype(int),
            "baseline": baseline.astype(int),
            "change": change.round(1),
            "dizzy": np.where(rng.logistic(size=patients) < log_odds, "yes", "no"),
        }
    )


def schools(rng: np.random.Generator, count: int = 12) -> pd.DataFrame:
    """Pupils' test scores, in schools that differ in their level and in what an hour of study brings."""
    school = np.repeat(np.arange(count), rng.integers(15, 30, count))
    hours = rng.gamma(4, 1.25, len(school)).round(1)
    level, slope = rng.normal(50, 6, count), rng.normal(2, 0.8, count)
    score = level[school] + slope[school] * hours + rng.normal(0, 5, len(school))
    return pd.DataFrame({"school": [chr(ord("A") + at) for at in school], "hours": hours, "score": score.round(1)})


if __name__ == "__main__":
    for simulate in (trial, schools):
        table = simulate(np.random.default_rng(1))
        table.to_csv(Path(__file__).with_name(f"{simulate.__name__}.csv"), index=False, lineterminator="\n")
