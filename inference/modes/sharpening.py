"""The peak of a likelihood with a kink at each observation, reached by rounding the kinks less and less."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayescope.inference.modes.certificate import Certificate
from bayescope.inference.modes.corners import local_peak
from bayescope.inference.modes.frame import measure
from bayescope.inference.modes.objective import Objective

# In units of the likelihood's scale. The estimate is within about the last of these of the exact peak.
_WIDTHS = 10.0 ** -np.arange(1, 8)
# Profiles are walked with the kinks rounded to this many standard errors, which moves their ends by less than that.
_PROFILE_WIDTH = 0.005


def sharpened(objective: Objective, rounded: Certificate) -> Certificate:
    """The peak of `objective`, from the certified one of its rounded form, whose curvature it keeps."""
    if rounded.kind in ("infinite", "ridge", "unbounded"):
        return rounded
    peak = rounded.peak
    for width in _WIDTHS:
        peak = local_peak(objective.rounded(width), peak.full[objective.free])
    broad = peak.objective.rounded()
    peak = replace(
        peak,
        objective=peak.objective.rounded(_PROFILE_WIDTH / objective.density.description.observations**0.5),
        value=objective.at(peak.full[objective.free])[0],
        frame=measure(broad, peak.point, broad.at(peak.point)[1]),
    )
    sound = np.full(len(peak.point), rounded.kind == "regular")
    return Certificate(
        "regular" if rounded.kind == "regular" else "uncertified", peak, sound, ~sound, rounded.decrement
    )
