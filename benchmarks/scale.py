"""Time and peak memory as inputs grow, from the command line and from Python: `python benchmarks/scale.py`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import problems

COMMAND = Path(sys.executable).with_name("bayescope")
# A child inherits its parent's peak memory, so each command is started from a small process.
WATCH = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], capture_output=True).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
STEPS = """
import json, sys, time
import bayescope as bs, bayescope.inference.comparison
seconds = {}
def timed(name, call):
    began = time.perf_counter()
    value = call()
    seconds[name] = time.perf_counter() - began
    return value
model = timed("regression", lambda: bs.regression(sys.argv[1], "data.csv", family=sys.argv[2]))
result = timed("compare", lambda: bs.compare(model, seed=1))
timed("evidence", lambda: bs.evidence(result))
timed("loo", lambda: bs.loo(result))
timed("report", lambda: bs.report(result, "report.html"))
timed("save", lambda: bs.save(result, "fit.nc"))
timed("load", lambda: bs.load("fit.nc"))
timed("predict", lambda: bs.predict(result, "new.csv"))
assert all(result[method].status == "ok" for method in ("mle", "map", "nuts")), result
print(json.dumps(seconds))
"""


def measured(*words):
    """A command's seconds and peak memory, as a table's cell."""
    began = time.perf_counter()
    status, kilobytes = map(int, subprocess.check_output([sys.executable, "-S", "-c", WATCH, COMMAND, *words]).split())
    assert status == 2 * ("nothing" in " ".join(words)), words
    return f"{time.perf_counter() - began:.1f} s, {kilobytes / 1000:,.0f} MB"


def inputs():
    for rows, family in [
        (200, "gaussian"),
        (100_000, "gaussian"),
        (1_000_000, "gaussian"),
        (10_000, "bernoulli"),
        (100_000, "bernoulli"),
    ]:
        data = problems.table(rows, family=family)
        yield f"{rows:,} × 10, {family}", "y ~ .", family, data
    for count in (500, 5000):
        yield f"{count:,} groups of 6", "y ~ x + (1 | g)", "gaussian", problems.groups(count, 6)


def show(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def main():
    commands, steps = [], []
    for name, formula, family, data in inputs():
        data.round(5).to_csv("data.csv", index=False)
        data.head(1000).round(5).to_csv("new.csv", index=False)
        fit = "fit", "data.csv", formula, "--family", family, "--seed", "1"
        measured(*fit, "--methods", "map", "--no-report")  # fills the compile cache
        seconds = json.loads(subprocess.check_output([sys.executable, "-W", "ignore", "-c", STEPS, formula, family]))
        steps.append([name, *(f"{value:.2f}" for value in seconds.values())])
        cells = measured(*fit), measured("report", "fit.nc"), measured("predict", "fit.nc", "new.csv")
        commands.append([name, *cells])
    show(["input", "`fit`, from CSV to report", "`report`", "`predict`"], commands)
    show(["input", *(f"`{step}`" for step in seconds)], steps)
    refusals = ["--help"], ["fit", "nothing.csv", "y ~ x"], ["fit", "new.csv", "y ~ nothing"]
    show(["`--help`", "a wrong file name", "a wrong column"], [[measured(*words) for words in refusals]])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
