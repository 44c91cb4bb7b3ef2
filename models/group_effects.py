"""Group effects, in coordinates that sample well whether a group has much data or little.

The effects of group j are u = L z, with LL' their covariance and z standard normal. Let exp(r'u - u'Wu / 2)
approximate the group's likelihood, and MM' = I + L'WL. The free variables are e = M'z - M^-1 L'r. Their posterior is
then close to standard normal whatever L and the fixed effects are: this is centred where the data are strong and non-
centred where they are weak (after Tan, JRSS B 2021). Their prior is the one that leaves z standard normal, so the
model is exact for any r and W.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayescope.models.formula.design import Grouping, matrix_of
from bayescope.models.group_pilot import Piece, fill_in
from bayescope.models.pilot import Pilot
from bayescope.models.prior_variables import free_vector
from bayescope.models.priors import Prior
from bayescope.models.regression_priors import RegressionPriors
from bayescope.models.table_model import TableModel

_TERMS_PER_PIECE = 3  # M is written out entry by entry, so the graph grows with the cube of this


@dataclass(frozen=True)
class _Effects:
    """The effects of one group term, for one class if the outcome is categorical. `suffix` names that class."""

    grouping: Grouping
    sds: dict[str, Prior]
    corr: Prior
    category: int
    suffix: str
    pieces: list[Piece]


def add_group_effects(
    coded: TableModel,
    priors: RegressionPriors,
    table: pd.DataFrame,
    pilots: Sequence[Pilot],
    fixed: list[TensorVariable | None],
    sigma: TensorVariable | None,
) -> tuple[list[TensorVariable], list[str]]:
    """Add `sd`, `corr` and `effect` to the model, ordered by class, then group term, then term, then group.

    Args:
        pilots: One for each linear predictor.
        fixed: The intercept at the centres, and the slopes. Either may be None.

    Returns:
        What the effects add to the linear predictor, and the names of their free variables.
    """
    model, scope = pm.modelcontext(None), coded.design.scope(table)
    suffixes = [f", {name}" for name in coded.logit_classes] or [""]
    blocks = [
        _Effects(grouping, sds, corr, category, suffix, _pieces(grouping, scope))
        for category, suffix in enumerate(suffixes)
        for grouping, sds, corr in zip(coded.design.groupings, priors.sds, priors.corrs, strict=True)
    ]
    sd_priors = {name + block.suffix: prior for block in blocks for name, prior in block.sds.items()}
    stated = any(prior.name != "HalfNormal" for prior in sd_priors.values())
    sd = free_vector("sd", sd_priors, ("group_term",), np.full(len(sd_priors), priors.unit) if stated else None)
    factors = _covariance_factors(blocks, sd)

    before = len(model.free_RVs)
    effects: dict[Piece, list[TensorVariable]] = {}
    contributions = []
    for category, pilot in enumerate(pilots):
        own = sorted(
            (i for i, b in enumerate(blocks) if b.category == category), key=lambda i: blocks[i].pieces[0].groups
        )
        pieces = [piece for i in own for piece in blocks[i].pieces]
        fill_in(pieces, pilot)
        coefficients = [part if part is None or not coded.logit_classes else part[..., category] for part in fixed]
        precision = None if sigma is None else (pilot.extras["sigma"] / sigma) ** 2
        for i in own:
            _add_block(blocks[i], factors[i], coefficients, precision, effects)
        contributions.append(
            [
                u[p.index] if (z == 1).all() else u[p.index] * z
                for p in pieces
                for u, z in zip(effects[p], p.z.T, strict=True)
            ]
        )

    labels = [f"{name}[{level}]{b.suffix}" for b in blocks for name in b.grouping.names for level in b.grouping.levels]
    model.add_coord("group_effect", labels)
    gathered = [u for block in blocks for piece in block.pieces for u in effects[piece]]
    pm.Deterministic("effect", pt.concatenate(gathered), dims="group_effect")
    added = [pt.stack([pt.add(*parts) for parts in contributions], axis=1)] if coded.logit_classes else contributions[0]
    return added, [rv.name for rv in model.free_RVs[before:]]


def _pieces(grouping: Grouping, scope: Any) -> list[Piece]:
    z, index = matrix_of(grouping.blocks, scope), grouping.index(scope)
    starts = range(0, z.shape[1], _TERMS_PER_PIECE)
    return [Piece(z[:, start : start + _TERMS_PER_PIECE], index, len(grouping.cells)) for start in starts]


def _covariance_factors(blocks: Sequence[_Effects], sd: TensorVariable) -> list[list[list[Any]]]:
    """Add `corr`, and return each block's L by rows, with None for an entry that is always 0.

    Partial correlations with these Beta priors give a correlation matrix the LKJ prior (Lewandowski, Kurowicka and Joe,
    2009, section 2.4).
    """
    shapes = {
        f"{b.grouping.terms[j]}, {b.grouping.names[i]}{b.suffix}": b.corr.values[0] + (len(b.sds) - 2 - j) / 2
        for b in blocks
        for j, i in b.grouping.pairs
    }
    if shapes:
        shares = free_vector("corr_share", {pair: Prior("Beta", (a, a)) for pair, a in shapes.items()}, ("pair",))
        partial, remainder = 2 * shares - 1, 2 * pt.sqrt(shares * (1 - shares))
    correlations: list[TensorVariable] = []
    factors, first = [], 0
    for block in blocks:
        size = len(block.sds)
        rows: list[list[Any]] = [[None] * i + [1.0] for i in range(size)]
        for j, i in block.grouping.pairs:
            pair = len(correlations)
            rows[i][j], rows[i][i] = _times(rows[i][i], partial[pair]), _times(rows[i][i], remainder[pair])
            correlations.append(_total(_times(rows[j][k], rows[i][k]) for k in range(j + 1)))
        factors.append([[_times(entry, sd[first + i]) for entry in row] for i, row in enumerate(rows)])
        first += size
    if shapes:
        pm.Deterministic("corr", pt.stack(correlations), dims="pair")
    return factors


def _add_block(
    block: _Effects,
    factor: list[list[Any]],
    fixed: list[Any],
    precision: Any,
    effects: dict[Piece, list[TensorVariable]],
) -> None:
    """Add the block's free variables, and put each piece's effects in `effects`, one vector over groups per term."""
    z: list[TensorVariable] = []
    for piece in block.pieces:
        terms, rows = range(piece.z.shape[1]), factor[len(z) : len(z) + piece.z.shape[1]]
        given = [_total(map(_times, row, z)) for row in rows]  # the prior mean, given the block's earlier pieces
        lower = [[row[len(z) + k] if k <= i else None for k in terms] for i, row in enumerate(rows)]
        w = [[np.ascontiguousarray(piece.information[:, i, k]) for k in terms] for i in terms]
        r = [_less(_score(piece, i, fixed, effects), map(_times, w[i], given)) for i in terms]
        scale = precision if piece.innermost and precision is not None else 1.0
        wl = [[_total(_times(w[i][a], lower[a][k]) for a in terms) for k in terms] for i in terms]
        lwl = [
            [_times(scale, _total(_times(lower[a][i], wl[a][k]) for a in terms)) for k in range(i + 1)] for i in terms
        ]
        z += _standard_normals(
            lwl, [_times(scale, _total(_times(lower[a][i], r[a]) for a in terms)) for i in terms], piece
        )
        effects[piece] = [_total(map(_times, row, z)) for row in rows]


def _score(piece: Piece, term: int, fixed: list[Any], effects: dict[Piece, list[TensorVariable]]) -> Any:
    """One term's r, given the fixed effects and the effects of the groups that this piece's groups lie in."""
    falls = [by[:, term, k] * u[within] for other, within, by in piece.outer for k, u in enumerate(effects[other])]
    if piece.by_fixed is not None:
        (intercept, slopes), by = fixed, piece.by_fixed[:, term]
        falls += [] if intercept is None else [by[:, 0] * intercept]
        falls += [] if slopes is None else [pt.dot(np.ascontiguousarray(by[:, intercept is not None :]), slopes)]
    return _less(pt.as_tensor(piece.score[:, term]), falls)


def _standard_normals(lwl: list[list[Any]], lr: list[Any], piece: Piece) -> list[TensorVariable]:
    """Add the variables e of one piece and return its z, from the lower triangle of L'WL and from L'r."""
    m: list[list[Any]] = []
    mean: list[Any] = []
    for i, entries in enumerate(lwl):
        row: list[Any] = []
        for k in range(i):
            row.append(_less(entries[k], map(_times, row, m[k])) / m[k][k])
        # The true value is at least 1, and rounding must not take it below.
        row.append(pt.sqrt(1 + (pt.maximum(_less(entries[i], (v * v for v in row)), 0) if row else entries[i])))
        mean.append(_less(lr[i], map(_times, row, mean)) / row[i])
        m.append(row)
    model = pm.modelcontext(None)
    z: dict[int, TensorVariable] = {}
    for i in reversed(range(len(m))):
        centre = -_less(mean[i], (m[k][i] * z[k] for k in z))
        name = f"effect_whitened_{sum(rv.name.startswith('effect_') for rv in model.free_RVs)}"
        e = pm.Normal(name, centre, m[i][i], shape=piece.groups, initval=np.zeros(piece.groups))
        z[i] = (e - centre) / m[i][i]
    return [z[i] for i in range(len(m))]


# Arithmetic in which None is 0, so that the zeros and ones of a triangular matrix add nothing to the graph.


def _times(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return None
    return b if type(a) is float and a == 1 else a * b


def _total(parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return sum(present[1:], present[0]) if present else None


def _less(whole: Any, parts: Any) -> Any:
    total = _total(parts)
    return whole if total is None else whole - total
