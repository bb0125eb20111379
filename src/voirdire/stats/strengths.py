"""Maximising the Bradley-Terry likelihood: once exactly, or for many sets of counts near a known fit.

Counts are edges × fits and strengths are systems × fits, so that all fits of a batch take each step together.
"""

from collections.abc import Callable

import numpy as np
import scipy

from voirdire.stats.estimate import Floats, Ints

# The last step, in log-odds. What is left after it is smaller again, and a draw needs no more than this.
_TOLERANCE = 1e-4
_NEWTON_STEPS = 200
# An iterative solve stops once its residual has shrunk to this share. The next Newton step takes up the rest.
_RESIDUAL = 0.1
_GRADIENT_STEPS = 40

# From the edges' weights and the gradient to the Newton step.
_Solve = Callable[[Floats, Floats], Floats]


class Schedule:
    """Who met whom: an edge from `first` to `second` for each pair that did. They must link all systems."""

    def __init__(self, first: Ints, second: Ints, systems: int) -> None:
        self.first, self.second, self.systems = first, second, systems
        ends = (np.concatenate([first, second]), np.tile(np.arange(len(first)), 2))
        self._signs = scipy.sparse.csr_array((np.repeat([1.0, -1.0], len(first)), ends))
        self._gaps, self._ends = self._signs.T.tocsr(), abs(self._signs)

    def by_system(self, values: Floats) -> Floats:
        """Sum the values of each system's edges."""
        return np.asarray(self._ends @ values)

    def fit(self, wins: Floats, games: Floats) -> Floats:
        """Return the strengths, with a mean of 0, under which `first` is likeliest to have those wins."""
        start = np.zeros((self.systems, 1))
        return self._newton(wins[:, None], games[:, None], start, self._solve_exactly)[:, 0]

    def refitter(self, games: Floats, strengths: Floats) -> Callable[[Floats, Floats], Floats]:
        """Return a function that fits other wins and games, given the `strengths` fitted to these `games`.

        An exact step costs systems³ for each fit. Here it is found by conjugate gradients, at a few passes
        over the edges, with the one known fit's information as the preconditioner.
        """
        weight = self._weights(games, self._chances(strengths))
        inverse, known = np.linalg.inv(self._information(weight)), 1 / self.by_system(weight)[:, None]

        def solve(weights: Floats, gradient: Floats) -> Floats:
            # A system with few games can have far less information than in the known fit. The inverse is at
            # least half of `known`, so this shift leaves the preconditioner positive.
            shift = np.maximum(1 / self.by_system(weights) - known, -0.4 * known)
            return self._solve_iteratively(weights, gradient, lambda left: inverse @ left + shift * left)

        def refit(wins: Floats, games: Floats) -> Floats:
            return self._newton(wins, games, np.repeat(strengths[:, None], wins.shape[1], axis=1), solve)

        return refit

    @np.errstate(over="ignore")
    def _chances(self, strengths: Floats) -> Floats:
        # Several times as fast as scipy's expit.
        odds = np.exp(self._gaps @ -strengths)
        odds += 1
        return np.asarray(np.reciprocal(odds, out=odds))

    @staticmethod
    def _weights(games: Floats, chances: Floats) -> Floats:
        weights = 1 - chances
        weights *= chances
        np.maximum(weights, 1e-12, out=weights)
        weights *= games
        return weights

    def _information(self, weight: Floats) -> Floats:
        matrix = np.diag(self.by_system(weight))
        matrix[self.first, self.second] = matrix[self.second, self.first] = -weight
        # Adding a constant fixes the mean strength, which the games leave free.
        return np.asarray(matrix + weight.sum() / self.systems**2)

    def _newton(self, wins: Floats, games: Floats, strengths: Floats, solve: _Solve) -> Floats:
        moving = np.arange(strengths.shape[1])
        for _ in range(_NEWTON_STEPS):
            chances = self._chances(strengths[:, moving])
            step = solve(self._weights(games, chances), self._signs @ (wins - games * chances))
            # A full step overshoots where a gap changes by much, and this damping always gains likelihood.
            reach = np.maximum(np.abs(self._gaps @ step).max(axis=0), 1e-300)
            strengths[:, moving] += step * (np.log1p(reach) / reach)
            unsettled = reach > _TOLERANCE
            if not unsettled.any():
                break
            if not unsettled.all():
                moving, wins, games = (each.compress(unsettled, axis=-1) for each in (moving, wins, games))
        return np.asarray(strengths - strengths.mean(axis=0))

    def _solve_exactly(self, weights: Floats, gradient: Floats) -> Floats:
        fits = zip(weights.T, gradient.T, strict=True)
        return np.column_stack([np.linalg.solve(self._information(weight), own) for weight, own in fits])

    def _solve_iteratively(
        self, weights: Floats, gradient: Floats, precondition: Callable[[Floats], Floats]
    ) -> Floats:
        """Solve by preconditioned conjugate gradients, and exactly for any fit on which they stall."""
        step, left = np.zeros_like(gradient), gradient.copy()
        direction = precondition(left)
        size = _dot(left, direction)
        enough = np.maximum(_RESIDUAL**2 * size, 1e-20)
        for _ in range(_GRADIENT_STEPS):
            unsolved = size > enough
            if not unsolved.any():
                return step
            gaps = self._gaps @ direction
            gaps *= weights
            change = self._signs @ gaps
            length = np.divide(size, _dot(direction, change), out=np.zeros_like(size), where=unsolved)
            step += length * direction
            left -= length * change
            towards, before = precondition(left), size
            size = _dot(left, towards)
            direction = towards + direction * np.divide(size, before, out=np.zeros_like(size), where=unsolved)
        if (stalled := size > enough).any():
            step[:, stalled] = self._solve_exactly(weights[:, stalled], gradient[:, stalled])
        return step


def _dot(a: Floats, b: Floats) -> Floats:
    """Return the inner product of each column of `a` with that of `b`."""
    return np.asarray(np.einsum("ij,ij->j", a, b))
