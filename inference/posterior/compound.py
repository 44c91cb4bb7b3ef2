"""PyMC's compound sampler, for the models that NUTS cannot sample alone."""

from __future__ import annotations

import numpy as np
import pymc as pm

from bayescope.inference.density.model import Density
from bayescope.inference.posterior.sampler import Chains, Effort


def sample(density: Density, start: np.ndarray, chains: int, effort: Effort, rng: np.random.Generator) -> Chains:
    """Draws as points of `density` with every group effect centred, which is how PyMC has them."""
    names = [rv.name for rv in density.roles.free]
    initial = {name: value[0] for name, value in density.values(start[None], names).items()}
    done = 0

    def count(**_: object) -> None:
        nonlocal done
        done += 1

    try:
        idata = pm.sample(
            effort.draws,
            tune=max(effort.tune, 500),
            chains=chains,
            cores=1,  # worker processes would need a main guard in the user's script
            model=density.model,
            initvals=initial,
            var_names=names,
            random_seed=rng,
            progressbar=False,
            compute_convergence_checks=False,
            callback=count,
        )
    except ValueError as error:
        if "Not enough samples" not in str(error):
            raise
    # PyMC answers Ctrl-C by returning what it has so far, or by failing if that is nothing.
    if done < chains * (effort.draws + max(effort.tune, 500)):
        raise KeyboardInterrupt
    values = {name: np.concatenate(idata["posterior"][name].to_numpy()) for name in names}
    wanted = {"diverging", "energy", "tree_depth", "reached_max_treedepth"}
    statistics = {
        name: own.to_numpy() for name, own in idata["sample_stats"].items() if name in wanted and own.ndim == 2
    }
    return Chains(density.space.points_of(values).reshape(chains, effort.draws, -1), statistics)
