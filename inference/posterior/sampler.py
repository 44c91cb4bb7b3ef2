"""nutpie's NUTS on the compiled density, in the coordinates that a Gaussian whitens."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import nutpie
import pyarrow
from nutpie.compile_pymc import CompiledPyMCModel

from bayescope.inference.density.model import Target
from bayescope.inference.density.native import sampler_callbacks
from bayescope.inference.posterior.gaussian import Gaussian

_OVERDISPERSION = 1.5
# nutpie's statistics under the names that ArviZ expects.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
    "logp": "lp",
}


@dataclass(frozen=True)
class Effort:
    tune: int
    draws: int
    target_accept: float


@dataclass(frozen=True, eq=False)
class Chains:
    """Draws of shape (chain, draw, size) in the density's space, and the sampler's statistics by (chain, draw)."""

    points: np.ndarray
    statistics: dict[str, np.ndarray]

    def __add__(self, other: Chains) -> Chains:
        statistics = {name: np.concatenate([own, other.statistics[name]]) for name, own in self.statistics.items()}
        return Chains(np.concatenate([self.points, other.points]), statistics)


def sample(target: Target, gaussian: Gaussian, chains: int, effort: Effort, rng: np.random.Generator) -> Chains:
    size = len(gaussian.mean)
    parts = gaussian.mean, gaussian.columns, gaussian.scales, gaussian.order[gaussian.rank :]
    arrays = [np.ascontiguousarray(part, dtype=float) for part in parts]
    frame = np.array(
        [target.entry, target.table.ctypes.data, gaussian.rank, *(a.ctypes.data for a in arrays)], np.int64
    )

    def initial_point(seed: int) -> np.ndarray:
        z = _OVERDISPERSION * np.random.default_rng(seed).standard_normal(size)
        candidates = np.outer(0.5 ** np.arange(6), z)
        values = target(gaussian.at(candidates))[0]
        # A start far down a cliff of the density would leave its chain stuck.
        return candidates[np.argmax(values >= values.max() - 10 * size - 20)]

    density, store = sampler_callbacks()
    # `nutpie.compile_pymc_model` makes this same object, but compiles the model anew on every call.
    model = CompiledPyMCModel(
        dims={},
        compiled_logp_func=density,
        compiled_expand_func=store,
        initial_point_func=initial_point,
        shared_data={},
        shared_var_keys={},
        user_data=frame,
        n_expanded=size,
        shape_info=(["z"], [slice(0, size)], [(size,)]),
        logp_func=(target, arrays),  # kept alive for as long as the sampler is
        expand_func=None,
        _n_dim=size,
        _shapes={"z": (size,)},
        _coords={},
    )
    running = nutpie.sample(
        model,
        draws=effort.draws,
        tune=effort.tune,
        chains=chains,
        cores=min(chains, target.cores),
        seed=int(rng.integers(2**63)),
        target_accept=effort.target_accept,
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,  # its blocking mode swallows Ctrl-C and pads the chains with NaN
    )
    try:
        draws, statistics = running.wait().get_arrow_trace()
    except KeyboardInterrupt:
        running.cancel()
        raise

    def column(batch: object, name: str) -> np.ndarray:
        values = pyarrow.array(batch.column(name))[effort.tune :]  # type: ignore[attr-defined]
        return (values.flatten() if name == "z" else values).to_numpy(zero_copy_only=False)

    points = np.empty((chains, effort.draws, size))
    for chain, batch in zip(points, draws, strict=True):
        chain[:] = gaussian.at(column(batch, "z").reshape(effort.draws, size))
    named = {ours: np.stack([column(batch, name) for batch in statistics]) for name, ours in _STATISTICS.items()}
    # nutpie also counts a step into zero density as a divergence. It has no energy error, and is a plain rejection.
    no_error = np.isnan(np.stack([column(batch, "divergence_energy_error") for batch in statistics]))
    if no_error[named["diverging"]].all():
        named["hit_edge"], named["diverging"] = named["diverging"], np.zeros_like(no_error)
    return Chains(points, {"hit_edge": np.zeros_like(no_error), **named})
