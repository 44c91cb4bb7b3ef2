"""The Gaussians that approximate a posterior: full rank, mean-field, and what lies between."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg


@dataclass(frozen=True, eq=False)
class Gaussian:
    """`mean + L z` for standard normal z.

    The first k values of z move every coordinate, through `columns`. Each of the others moves one coordinate, by its
    entry in `scales`. So k = size is full rank and k = 0 is mean-field. With the parameters dense and the group effects
    not, the effects follow the parameters and no matrix over the groups is needed.

    Attributes:
        order: The coordinates, the k dense ones first. Parameters come before group effects, and move with the
            leading columns alone.
        columns: Shape (k, size), a column of L per row.
    """

    mean: np.ndarray
    order: np.ndarray
    columns: np.ndarray
    scales: np.ndarray

    @property
    def rank(self) -> int:
        return len(self.columns)

    @property
    def log_determinant(self) -> float:
        return float(np.linalg.slogdet(self.columns[:, self.order[: self.rank]])[1] + np.log(self.scales).sum())

    def times(self, z: np.ndarray) -> np.ndarray:
        """L times each row."""
        moves = z[:, : self.rank] @ self.columns
        if len(self.scales):  # gathering columns is several times faster than scattering them
            moves += np.take(z * np.append(np.zeros(self.rank), self.scales), np.argsort(self.order), axis=1)
        return moves

    def pull(self, gradients: np.ndarray) -> np.ndarray:
        """L' times each row: gradients in the coordinates, as gradients in z."""
        return np.hstack([gradients @ self.columns.T, gradients[:, self.order[self.rank :]] * self.scales])

    def at(self, z: np.ndarray) -> np.ndarray:
        return self.mean + self.times(z)

    def with_rank(self, rank: int) -> Gaussian:
        """A Gaussian like this one with only `rank` dense coordinates. The others keep their conditional sds."""
        if rank == self.rank:
            return self
        if rank > self.rank:
            extra = np.zeros((rank - self.rank, len(self.mean)))
            extra[np.arange(len(extra)), self.order[self.rank : rank]] = self.scales[: len(extra)]
            return Gaussian(self.mean, self.order, np.vstack([self.columns, extra]), self.scales[len(extra) :])
        block = self.columns[rank:, self.order[rank : self.rank]]
        sizes = np.linalg.norm(block, axis=0)
        conditional = sizes / np.linalg.norm(np.linalg.inv(block / sizes), axis=1)
        return Gaussian(self.mean, self.order, self.columns[:rank], np.concatenate([conditional, self.scales]))


def matched_normals(rng: np.random.Generator, pairs: int, size: int, dense: int) -> np.ndarray:
    """Antithetic pairs of standard normal rows whose sample variances are exactly 1.

    Their sample covariances are exactly 0 as well: all of them if there are enough pairs, or else those with the first
    `dense` columns. Averages of quadratics over such draws have no Monte Carlo error.
    """
    z = rng.standard_normal((pairs, size))
    exact = size if size <= pairs else dense if dense < pairs else 0
    if exact:
        z[:, :exact] = lead = linalg.qr(z[:, :exact], mode="economic")[0]
        z[:, exact:] -= lead @ (lead.T @ z[:, exact:])
    z *= np.sqrt(pairs) / np.linalg.norm(z, axis=0)
    return np.concatenate([z, -z])
