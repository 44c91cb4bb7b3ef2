"""The findings of a search for a point estimate."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bayescope.inference.findings import Finding, listed
from bayescope.inference.modes.optimum import Optimum
from bayescope.inference.modes.profile import CRITICAL
from bayescope.inference.modes.search import Search

# A peak this close in log density lies inside the 95% region. One up to _NOTABLE below is worth a remark.
_RIVAL, _NOTABLE = CRITICAL**2 / 2, 10


def no_estimate(optimum: Optimum, subject: str) -> Finding | None:
    """Why the `subject`, "likelihood" or "posterior density", has no single highest point, if it has none."""
    kind = optimum.certificate.kind
    if kind not in ("infinite", "ridge", "unbounded"):
        return None
    names = optimum.names(optimum.involved)
    who = listed(names) or "some parameters"
    if kind == "infinite":
        message = (
            f"The {subject} has no maximum: it keeps rising as {who} grow{'s' * (len(names) == 1)} without limit. "
            "With a binary, count or categorical outcome this is separation: some outcomes are predicted perfectly."
        )
        advice = "Give these parameters a proper prior and use the MAP or the posterior, or merge sparse levels."
        return Finding("separation", names, message, advice, "undefined")
    if kind == "ridge":
        message = (
            f"The {subject} has no single maximum: {who} can change without changing it. The data cannot tell "
            "these values apart, as with collinear columns or parameters that appear only as a sum or a product."
        )
        advice = "Drop or combine the redundant parameters, or give them informative priors and use the posterior."
        return Finding("ridge", names, message, advice, "undefined")
    message = f"The {subject} is unbounded: it grows without limit towards an edge of the support of {who}."
    advice = "Look for an exact fit or a scale that can shrink to 0. Use the posterior, or a prior that vanishes there."
    return Finding("unbounded", names, message, advice, "undefined")


def findings_of(optimum: Optimum, found: Search, subject: str) -> Iterator[Finding]:
    density, estimates = optimum.density, optimum.table()["estimate"]

    def stated(mask: np.ndarray) -> str:
        return listed([f"{label} = {value:.6g}" for label, value in estimates[mask].items()])

    if integrated := tuple(rv.name for rv in density.roles.latent if rv.name in density.layout.reported) or tuple(
        name for name, labels in density.layout.reported.items() if set(labels) & set(optimum.names(optimum.effects))
    ):
        message = f"Integrated out by Laplace's method, and shown as conditional modes: {listed(integrated)}."
        if density.roles.unnormalised:
            message += " PyMC leaves out the constant of an autoregressive prior, so no log-likelihood is given."
        yield Finding("integrated", integrated, message, "To choose other variables, or none, pass latent=.")
    if names := optimum.names(optimum.uninformed):
        message = f"The likelihood does not depend on {listed(names)}, which only the prior uses, so no MLE is given."
        yield Finding("uninformed", names, message, "Use the MAP or the posterior for these.")
    if names := optimum.names(optimum.zeros):
        message = (
            f"The Laplace prior holds {listed(names)} exactly at its centre. The kink there leaves no sd, "
            "and the other sds take these values as known."
        )
        yield Finding("exact_zero", names, message, "Use the posterior for the uncertainty.")
    if density.kinked:
        message = (
            "The likelihood has a kink at each observation, so its curvature gives no sds. Where its top is flat, as "
            "between the middle two of an even count, the estimate is one point of that stretch."
        )
        yield Finding("kinked_likelihood", (), message, "Use the MLE's intervals or the posterior for the uncertainty.")

    moving = optimum.walled & support_moves(optimum)
    if names := optimum.names(moving):
        message = (
            f"The support of the data moves with the parameter, and at {stated(moving)} an observation is on its "
            "boundary. The estimate is biased, and the usual standard error and interval do not hold."
        )
        yield Finding("moving_support", names, message, "Use the posterior for the uncertainty.", "suspect")
    infinite = np.isinf(optimum.limits)
    if names := optimum.names(edge := (optimum.pinned | optimum.walled) & ~moving & ~infinite):
        message = f"The optimum is on the boundary, at {stated(edge)}, so there is no sd and the interval is one-sided."
        if lost := optimum.names(optimum.undetermined):
            message += f" There, the data do not determine {listed(lost)}."
        if optimum.collapsed.any():
            message += " Group effects whose scale is 0 get no interval."
        advice = "The value itself may be far from the boundary: read the interval, or use the posterior."
        yield Finding("boundary", names + lost, message, advice)
    elif optimum.certificate.kind == "boundary" and not infinite.any() and (names := optimum.names(optimum.involved)):
        message = f"The optimum is on the boundary of a constraint on {listed(names)}, and the sds hold it there."
        yield Finding("boundary", names, message, "Use the MLE's intervals or the posterior for the uncertainty.")
    if names := optimum.names(infinite):
        message = (
            f"The {subject} rises all the way to the boundary {stated(infinite)}, so that interval is one-sided "
            "and the other estimates are those of the limiting model."
        )
        advice = "Fit the limiting model (a Normal for a t, a Poisson for a negative binomial), or use the posterior."
        yield Finding("infinite_boundary", names, message, advice, "suspect")
    if optimum.certificate.kind == "uncertified":
        names = optimum.names(optimum.involved)
        message = (
            f"The best point found is not shown to be a smooth peak of the {subject} in {listed(names)}, so no sds "
            "are given. The search may have stalled, or the density has a kink or a jump there."
        )
        advice = "Give the parameters an initval near the answer, or use the posterior."
        yield Finding("uncertified", names, message, advice, "suspect")
    yield from _rivals(optimum, found, subject)


def support_moves(optimum: Optimum) -> bool:
    """Whether the wall that stopped the climb is an observation falling out of its support."""
    if not optimum.walled.any():
        return False
    objective, density = optimum.objective, optimum.density
    point = optimum.mode[objective.free]
    gradient, beyond = objective.at(point)[1], optimum.mode.copy()
    beyond[optimum.held] += 1e-4 / gradient[np.isin(objective.free, optimum.held)]
    terms = density.evaluate([density.space.terms[rv] for rv in density.roles.observed], beyond[None])
    return any(np.isneginf(term).any() for term in terms)


def _rivals(optimum: Optimum, found: Search, subject: str) -> Iterator[Finding]:
    if found.unbounded is not None:
        spike = Optimum(optimum.objective, found.unbounded)
        names = spike.names(spike.involved)
        message = f"This is the highest proper peak, but elsewhere the {subject} is unbounded, in {listed(names)}."
        there, here = optimum.density.target().terms(np.stack([spike.mode, optimum.mode]))["likelihood"]
        if optimum.objective.weights.prior and there < here:
            advice = (
                "That is a pole of the prior, where the data are less likely. A prior that is finite there avoids it."
            )
            yield Finding("unbounded_elsewhere", names, message, advice)
        else:
            advice = "A mixture does this when a component shrinks onto one value. Use a prior that vanishes there."
            yield Finding("unbounded_elsewhere", names, message, advice, "suspect")
    if not found.others or (below := optimum.certificate.peak.value - found.others[0].peak.value) > _NOTABLE:
        return
    here, there = optimum.density.parameters(np.stack([optimum.mode, found.others[0].peak.full]))
    apart = ~optimum.effects & (np.abs(there - here) > 0.1 * optimum.sd + 1e-9 * np.abs(here))
    if apart.any():
        place = listed(
            [f"{name} = {value:.4g}" for name, value in zip(optimum.names(apart), there[apart], strict=True)]
        )
        height = "as high" if below < 0.005 else f"{below:.2f} lower on the log scale"
        message = f"The {subject} has a rival peak, {height}, at {place}. The intervals describe the best peak alone."
        advice = "If the peaks mirror each other, break the symmetry with an order or a sign. Otherwise weigh both."
        yield Finding("rival_peak", optimum.names(apart), message, advice, "suspect" if below < _RIVAL else "ok")
