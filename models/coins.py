"""The coin: the smallest model on which the MLE, the MAP and the posterior differ."""

from __future__ import annotations

from numbers import Real

import pymc as pm
from pytensor.tensor import TensorVariable

from bayescope.models.errors import InputError
from bayescope.models.notes import Notes, attach_notes


def coin(heads: int, tosses: int, prior: TensorVariable | None = None) -> pm.Model:
    """A model of the probability `p` of heads.

    Args:
        prior: An unnamed PyMC distribution such as `pm.Beta.dist(2, 2)`, which is cut to [0, 1] if it reaches further.
            The default is a Normal with mean 0.5 and sd 0.1.
    """
    for name, count in (("heads", heads), ("tosses", tosses)):
        if not isinstance(count, Real) or count < 0 or not float(count).is_integer():
            raise InputError(f"{name} must be a whole number, 0 or more, but is {count!r}.")
    if heads > tosses:
        raise InputError(f"heads ({heads}) cannot exceed tosses ({tosses}).")
    if prior is not None and not (isinstance(prior, TensorVariable) and prior.owner and prior.ndim == 0):
        raise InputError(f"prior must be a distribution of one number, such as pm.Beta.dist(2, 2), but is {prior!r}.")

    with pm.Model() as model:
        if prior is None:
            p = pm.TruncatedNormal("p", mu=0.5, sigma=0.1, lower=0, upper=1)
        else:
            p = pm.Truncated("p", prior, lower=0, upper=1)
        pm.Binomial("heads", n=tosses, p=p, observed=heads)
    call = f"bs.models.coin({heads}, {tosses})" if prior is None else None
    return attach_notes(model, Notes(title=f"A coin: {heads:,} heads in {tosses:,} tosses", call=call))
