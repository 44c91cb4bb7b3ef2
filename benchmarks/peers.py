"""bayescope beside its peers, each in a fresh process: `python benchmarks/peers.py [CONTEST ...]`.

It prints Markdown. `gap` is the largest distance between the two sides' posterior means, in posterior sds; if that or
the ratio of their sds shows that one side is wrong, the row says so and the exit status is 1.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import problems

MAX_GAP, MAX_SD_FACTOR = 0.3, 1.25  # far beyond the Monte Carlo error of two healthy runs
LOOPED = 12  # of the 200 fits; the loop's time is scaled up from these


def run(job, name, cache, whole_process=False):
    environment = {**os.environ, "PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": f"{cache}/numba"}
    command = [sys.executable, Path(__file__).with_name("contestants.py").resolve(), job, name]
    began = time.time()
    done = subprocess.run(command, env=environment, cwd=cache, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{job} {name} failed:\n{done.stderr[-2000:]}")
    outcome = json.loads(done.stdout.splitlines()[-1])
    return outcome | ({"seconds": outcome["ended"] - began} if whole_process else {})


def cold_then_warm(job, name):
    with tempfile.TemporaryDirectory() as cache:
        return run(job, name, cache, whole_process=True), run(job, name, cache)


def warm(job, name, like=None):
    """The job after one that fills the compile cache. `like` is a quicker input of the same structure."""
    with tempfile.TemporaryDirectory() as cache:
        run(job, like or name, cache)
        return run(job, name, cache)


def distance(one, reference):
    count = min(len(one["mean"]), len(reference["mean"]))
    (mean, sd), (other_mean, other_sd) = (
        [np.array(side[key][:count]) for key in ("mean", "sd")] for side in (one, reference)
    )
    return np.max(np.abs(mean - other_mean) / other_sd), np.exp(np.abs(np.log(sd / other_sd)).max())


def show(title, pairs, per_draw=False):
    """Print one contest, and return whether both sides agreed throughout."""
    unit = "effective draws per second" if per_draw else "seconds"
    header = ["input", "bayescope", "peer", "ratio", "gap"]
    header += ["ADVI's gap: ours, the peer's"] * any("advi" in peer for _, peer in pairs.values())
    print(f"\n### {title}, in {unit}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    ratios, agreed = [], True
    for name, (ours, peer) in pairs.items():
        scores = [side["ess"] / side["seconds"] if per_draw else side["seconds"] for side in (ours, peer)]
        ratios.append(scores[0] / scores[1] if per_draw else scores[1] / scores[0])
        gap, factor = distance(ours["nuts"], peer["nuts"]) if "nuts" in ours else (0, 1)
        agreed &= (right := gap < MAX_GAP and factor < MAX_SD_FACTOR)
        cells = [name, *(f"{score:,.0f}" if per_draw else f"{score:.2f}" for score in scores), f"{ratios[-1]:.1f}"]
        cells.append(f"{gap:.2f}{'' if right else ' DISAGREE'}" if "nuts" in ours else "")
        if "advi" in peer:
            cells.append(", ".join(f"{distance(side['advi'], peer['nuts'])[0]:.2f}" for side in (ours, peer)))
        print(f"| {' | '.join(cells)} |")
    if len(ratios) > 1:
        print(f"| geometric mean | | | {np.exp(np.mean(np.log(ratios))):.1f} |{' |' * (len(header) - 4)}")
    sys.stdout.flush()
    return agreed


def compare():
    runs = {name: [cold_then_warm(job, name) for job in ("compare", "by_hand")] for name in problems.SMALL_AND_MEDIUM}
    titles = "The whole process with an empty compile cache", "`compare` against the four estimators by hand"
    agreed = [show(titles[i], {name: (ours[i], peer[i]) for name, (ours, peer) in runs.items()}) for i in (1, 0)]
    return all(agreed)


def nuts():
    pairs = {
        name: (warm("nuts", name, "small" if name in ("tall", "wide") else None), warm("low_rank", name))
        for name in problems.MODELS
    }
    return show("NUTS against nutpie's low-rank adaptation", pairs, per_draw=True)


def gaussian():
    pair = warm("formula", "200,000 rows"), warm("by_hand", "200,000 rows")
    return show("A Gaussian formula against the four estimators by hand", {"200,000 rows": pair})


def logistic():
    pair = warm("formula", "20,000 rows"), warm("bambi", "20,000 rows")
    return show("A logistic formula, all four estimators, against Bambi's NUTS", {"20,000 rows": pair})


def multilevel():
    pairs = {name: (warm("formula", name), warm("bambi", name)) for name in problems.MULTILEVEL_FORMULAS}
    return show("Multilevel formulas against Bambi", pairs, per_draw=True)


def loo():
    return show("LOO against PyMC and ArviZ", {"10,000 rows": (warm("loo", "bayescope"), warm("loo", "arviz"))})


def many():
    ours, peer = warm("many", "bayescope"), warm("many", str(LOOPED), like="2")
    return show(
        "`fit_many` against a loop by hand on the same cores",
        {"200 regressions": (ours, peer | {"seconds": peer["seconds"] * 200 / LOOPED})},
    )


def drawing():
    return show(
        "The report against seven stock ArviZ plots",
        {"5 parameters": (warm("drawing", "bayescope"), warm("drawing", "arviz"))},
    )


if __name__ == "__main__":
    contests = {
        contest.__name__: contest for contest in (compare, nuts, gaussian, logistic, multilevel, loo, many, drawing)
    }
    agreed = [contests[name]() for name in sys.argv[1:] or contests]
    sys.exit(not all(agreed))
