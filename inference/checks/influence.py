"""The MLE and the MAP as the weight of the data grows. For a ridge or lasso prior that is the regularisation path."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from pytensor.tensor.random.basic import LaplaceRV, NormalRV

from bayescope.inference import map as map_method
from bayescope.inference import mle as mle_method
from bayescope.inference.checks.draws import density_of, role_doubts
from bayescope.inference.checks.prior_curves import free_values_of_labels
from bayescope.inference.density.model import MAP, Density
from bayescope.inference.findings import Finding, NoAnswer, listed
from bayescope.inference.modes.objective import Objective
from bayescope.inference.modes.optimum import Optimum
from bayescope.inference.modes.search import search, summit
from bayescope.inference.modes.verdicts import no_estimate
from bayescope.inference.problem import Problem
from bayescope.inference.results import Comparison, Fit
from bayescope.models.errors import InputError

# The default weights are the first of these sets whose work (see `Kernel.work`) fits the budget: a few seconds.
_DEFAULTS = ((0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 1000), (0.01, 0.1, 1, 10, 100), (0.1, 1, 10), (1, 10))
_BUDGET = 2e9


def prior_influence(
    result: Comparison, rng: np.random.Generator, data_weights: Sequence[float] | None = None
) -> pd.DataFrame:
    """Raising the likelihood to a weight has the same peak as dividing the log prior by it.

    That form also holds with the group effects integrated out, where a weight stands for more groups like these.
    """
    density = density_of(result)
    problem = Problem(density.with_knobs(np.zeros(density.size)), int(rng.integers(2**31)))
    if data_weights is None and "map" not in result and problem.has_gradient:
        with suppress(NoAnswer):  # a model that is too large is refused before it is fitted
            _affordable(problem.objective(MAP))
    fits = {"map": _fit(result, "map", problem)}
    if not fits["map"].has_estimates:
        cause = next(finding.message for finding in fits["map"].findings if finding.status == fits["map"].status)
        raise InputError(f"The prior's influence is traced by the MAP, and there is none. {cause}")
    weights = _affordable(problem.objective(MAP)) if data_weights is None else data_weights
    fits["mle"] = _fit(result, "mle", problem)
    modes = {name: fit.source.mode for name, fit in fits.items() if fit.source and fit.source.mode is not None}
    if fits["mle"].diagnostics.get("certificate") != "regular":  # a climb from the edge of the support is slow
        modes.pop("mle", None)
    rough = fits["map"].diagnostics["peaks"] > 1 or fits["mle"].diagnostics.get("peaks", 1) > 1

    found = {1.0: (modes["map"], fits["map"].estimates["estimate"].to_numpy())}
    for side in (sorted(w for w in weights if w > 1), sorted((w for w in weights if w < 1), reverse=True)):
        previous = modes["map"]
        for weight in side:
            objective = problem.objective(MAP._replace(prior=1 / weight))
            starts = np.stack([previous, modes.get("mle", previous)])[:, objective.free]
            if peak := _peak(objective, starts, rng if rough else None):
                found[weight], previous = peak, peak[0]

    mle, nothing = fits["mle"].estimates, np.full(len(density.layout.labels), np.nan)
    tables = {}
    for weight in weights:
        table = pd.DataFrame({"mle": mle["estimate"], "map": found[weight][1] if weight in found else nothing})
        table["prior_pull"] = (table["map"] - table["mle"]) * np.sqrt(weight) / mle["sd"].where(mle["sd"] > 0)
        tables[weight] = table
    path = pd.concat(tables, names=["data_weight"])
    points = np.stack([found.get(weight, found[1.0])[0] for weight in weights])
    penalties, sentence = _penalties(problem.density, points)
    if sentence:
        path["penalty"] = (penalties / np.array(weights)[:, None]).ravel()
        path.attrs["penalty"] = sentence
    lost = [weight for weight in weights if weight not in found]
    path.attrs["findings"] = (*role_doubts(density, "The path of the prior's influence"), *_findings(fits, lost))
    return path


def _fit(result: Comparison, method: str, problem: Problem) -> Fit:
    if method in result:
        return result[method]
    try:
        return (map_method if method == "map" else mle_method).estimate(problem)
    except NoAnswer as stop:
        return problem.no_answer(method, stop.finding)


def _affordable(objective: Objective) -> list[float]:
    each = objective.work * (10 + 4 * objective.size) + 2 * objective.size**3
    if not (sets := [weights for weights in _DEFAULTS if each * (len(weights) - 1) <= _BUDGET]):
        raise InputError("The model is too large to refit by default. Call bs.prior_influence with data_weights.")
    return [float(weight) for weight in sets[0]]


def _peak(
    objective: Objective, starts: np.ndarray, rng: np.random.Generator | None
) -> tuple[np.ndarray, np.ndarray] | None:
    """The mode and the parameters there, if they are certified. With `rng`, other peaks are searched for too."""
    if rng is None:
        best = summit(objective, starts[objective(starts)[0].argmax()])
    else:
        found = [*(summit(objective, start) for start in starts), search(objective, rng, with_find_map=False).best]
        best = max(found, key=lambda one: (one.kind in ("regular", "boundary"), one.peak.value))
    optimum = Optimum(objective, best)
    if best.kind == "uncertified" or no_estimate(optimum, "posterior density"):
        return None
    values = np.where(optimum.pinned, optimum.limits, objective.density.parameters(optimum.mode[None])[0])
    return optimum.mode, np.where(optimum.undetermined, np.nan, values)


def _penalties(density: Density, points: np.ndarray) -> tuple[np.ndarray, str]:
    """Each parameter's penalty at these points for a data weight of 1, NaN if it has none, and what that means."""
    roles, layout = density.roles, density.layout
    # Under one normal noise scale, the penalty can be stated for the sum of squares, as scikit-learn does.
    noise, rows = None, density.description.observations
    if len(roles.observed) == 1 and not (roles.likelihood or roles.latent):
        node = roles.observed[0].owner
        if isinstance(node.op, NormalRV) and all(node.inputs[-1].type.broadcastable):
            noise = density.compute([node.inputs[-1]], points)[0].reshape(-1, 1) ** 2
    penalties, kinds = np.full((len(points), len(layout.labels)), np.nan), set()
    for rv, (columns, cells) in free_values_of_labels(density, points[0]).items():
        lasso = isinstance(rv.owner.op, LaplaceRV)
        if rv in roles.latent or not (lasso or (isinstance(rv.owner.op, NormalRV) and rv.ndim)):
            continue
        centre, scale = (
            np.broadcast_to(value, (len(points), *layout.shapes[rv.name])).reshape(len(points), -1)[:, cells]
            for value in density.compute(rv.owner.inputs[-2:], points)
        )
        strength = 1 / scale if lasso else 1 / scale.astype(float) ** 2
        strength = strength if noise is None else strength * noise / (rows if lasso else 1)
        penalties[:, columns] = np.where(centre == 0, strength, np.nan)
        kinds |= {lasso} if (centre == 0).any() else set()
    if noise is None:
        words = {
            False: "-log-likelihood + penalty × beta² / 2 (ridge)",
            True: "-log-likelihood + penalty × |beta| (lasso)",
        }
    else:
        words = {
            False: "RSS + penalty × beta², as alpha does in scikit-learn's Ridge",
            True: "RSS / (2 × rows) + penalty × |beta|, as alpha does in scikit-learn's Lasso",
        }
    stated = "; or ".join(words[kind] for kind in sorted(kinds))
    return (
        penalties,
        stated and f"The penalty of a coefficient beta, in the data's units, makes the MAP minimise {stated}.",
    )


def _findings(fits: dict[str, Fit], lost: list[float]) -> Iterator[Finding]:
    if lost:
        message = f"No single peak was found at a data weight of {listed([f'{weight:g}' for weight in lost])}."
        yield Finding("path_lost", (), message, "Read the path at the other weights.", "suspect")
    if doubted := [method.upper() for method, fit in fits.items() if fit.status == "suspect"]:
        message = f"The path of the prior's influence starts from a suspect {listed(doubted)}."
        yield Finding("path_suspect", (), message, "See that fit's findings.", "suspect")
