"""One step of a fit: the minimum, within bounds, of a quadratic approximation to the likelihood.

For a step s of the parameters, -ln L changes by about g.s + s.H.s / 2, with

    H = J^T W J + D.

J holds the derivatives of the yields, and the diagonal matrices W and D the curvatures of the bins'
terms and of the constraints. H is never formed: its structure makes a far smaller system of it.
"""

from dataclasses import dataclass

import numpy as np

from hwwbell.analysis.stats.jacobian import Jacobian
from hwwbell.physics.arrays import Array

__all__ = ["RIDGE", "Quadratic"]

RIDGE = 1e-12
"""Added to a diagonal, both relatively and absolutely, so that flat directions stay finite."""
NEGLIGIBLE_GAIN = 1e-14
"""A parameter leaves its bound only to gain more than this, or rounding would cause cycles."""


def _diagonal(matrices: Array) -> Array:
    """A writable view of the diagonal of each matrix."""
    return np.einsum("fii->fi", matrices)


def _solve(matrices: Array, vectors: Array) -> Array:
    return np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _transposed_times(matrices: Array, vectors: Array) -> Array:
    return (vectors[:, None] @ matrices)[:, 0]


@dataclass(frozen=True)
class _SharedSystem:
    """The equations (J^T W J + D) s = force of the shared parameters alone."""

    slopes: Array
    """J^T: (fits, parameters, bins)"""
    weight: Array
    prior: Array
    force: Array
    floating: Array
    """The mask of the parameters that take part. The step of the others is zero."""

    def solve_by_parameter(self) -> Array:
        """Solve them as they stand."""
        scaled = self.slopes * np.sqrt(self.weight)[:, None] * self.floating[:, :, None]
        hessian = scaled @ scaled.swapaxes(1, 2)
        diagonal = _diagonal(hessian)
        diagonal += self.prior + RIDGE * (diagonal + 1)
        return _solve(hessian, self.force * self.floating)

    def solve_by_bin(self, split: int) -> Array:
        """Solve them where bins are fewer than parameters. The first `split` have a constraint.

        With A = sqrt(W) J and the unknown y = A s, the step of the constrained parameters is
        s_c = (force_c - A_c^T y) / D. That leaves one equation per bin and one per free parameter:

            (1 + A_c A_c^T / D) y - A_f s_f = A_c force_c / D
            A_f^T y = force_f
        """
        fits, parameters, bins = self.slopes.shape
        root_weight = np.sqrt(self.weight)
        width = self.floating[:, :split] / np.sqrt(self.prior[:, :split])
        scale = np.hstack([width, self.floating[:, split:]])
        scaled = np.einsum("fpb,fp,fb->fpb", self.slopes, scale, root_weight)
        constrained, free = np.split(scaled, [split], axis=1)
        constrained_force, free_force = np.split(self.force * scale, [split], axis=1)

        size = bins + parameters - split
        system = np.zeros((fits, size, size))
        system[:, :bins, :bins] = constrained.swapaxes(1, 2) @ constrained
        system[:, :bins, bins:] = -free.swapaxes(1, 2)
        system[:, bins:, :bins] = free
        diagonal = _diagonal(system)
        # Rounding must not lose the 1 beside a huge weight, or the system could be singular.
        diagonal[:, :bins] += 1 + np.finfo(float).eps * bins * diagonal[:, :bins]
        diagonal[:, bins:] = RIDGE * (np.einsum("fpb,fpb->fp", free, free) + 1)

        known = np.hstack([_transposed_times(constrained, constrained_force), free_force])
        response, free_step = np.split(_solve(system, known), [bins], axis=1)
        constrained_step = constrained_force - _times(constrained, response)
        return np.hstack([constrained_step, free_step]) * scale


@dataclass(frozen=True)
class Quadratic:
    """The approximation to -ln L around one point, for each of a batch of fits."""

    gradient: Array
    """g: (fits, parameters)"""
    jacobian: Jacobian
    weight: Array
    """W: (fits, bins)"""
    prior: Array
    """D: (fits, parameters). It is positive for every parameter with a constraint."""

    def __getitem__(self, fits: Array) -> "Quadratic":
        return Quadratic(
            self.gradient[fits], self.jacobian[fits], self.weight[fits], self.prior[fits]
        )

    def slope_after(self, step: Array) -> Array:
        """The gradient g + H step at the end of a step."""
        from_bins = self.jacobian.to_parameters(self.weight * self.jacobian.to_bins(step))
        return self.gradient + from_bins + self.prior * step

    def solve(self, force: Array, held: Array) -> Array:
        """Solve H s = force for the parameters that are not `held`; s is zero for those that are.

        The local parameters are eliminated first, bin by bin (a Schur complement). All that they
        do to the others is to add their variance to the bin's, which is 1 / W.
        """
        layout, local_slope = self.jacobian.layout, self.jacobian.local
        local_variance = ~held[:, layout.local] / self.prior[:, layout.local]
        unopposed_step = local_variance * force[:, layout.local]
        unopposed_shift = layout.sum_by_bin(local_slope * unopposed_step)
        added_variance = layout.sum_by_bin(local_slope**2 * local_variance)
        weight = self.weight / (1 + self.weight * added_variance)

        slopes = self.jacobian.shared
        system = _SharedSystem(
            slopes,
            weight,
            prior=self.prior[:, layout.shared],
            force=force[:, layout.shared] - _times(slopes, weight * unopposed_shift),
            floating=~held[:, layout.shared],
        )
        if layout.bins < layout.shared_with_constraint:
            shared_step = system.solve_by_bin(layout.shared_with_constraint)
        else:
            shared_step = system.solve_by_parameter()

        resistance = weight * (_transposed_times(slopes, shared_step) + unopposed_shift)
        push_back = local_variance * local_slope * resistance[:, layout.bin_of_local]
        step = np.empty_like(force)
        step[:, layout.shared] = shared_step
        step[:, layout.local] = unopposed_step - push_back
        return step

    def best_step(self, below: Array, above: Array) -> Array:
        """The minimum over below <= s <= above, by the primal active-set method.

        Each round heads for the minimum with some parameters held on their bounds. If it meets
        another bound, it stops and holds that parameter too. If it arrives, it releases the held
        parameter that would gain most by moving inwards, and is done if there is none. See Nocedal
        and Wright, Numerical Optimization, section 16.5.
        """
        best = np.zeros_like(self.gradient)
        quadratic, fits, slope = self, np.arange(len(best)), self.gradient
        held = ((below == 0) & (slope > 0)) | ((above == 0) & (slope < 0)) | (below == above)
        for _ in range(4 * best.shape[1]):
            move = quadratic.solve(-slope, held)
            step, reached = _advance(best[fits], move, below, above)
            best[fits] = step
            held = held | reached
            on_a_bound = (held & (below < above)).any(axis=1)
            if not on_a_bound.any():
                break
            slope = quadratic.slope_after(step)
            blocked = reached.any(axis=1, keepdims=True)
            inwards = held & np.where(slope < 0, step < above, step > below) & ~blocked
            released = quadratic._most_promising(slope, inwards)
            again = np.flatnonzero((reached | released).any(axis=1))
            if not len(again):
                break
            quadratic, fits, slope = quadratic[again], fits[again], slope[again]
            below, above, held = below[again], above[again], (held & ~released)[again]
        return best

    def _most_promising(self, slope: Array, candidates: Array) -> Array:
        """The mask of each fit's candidate that gains most by moving alone, if any gains."""
        if not candidates.any():
            return candidates
        curvature = self.jacobian.squared().to_parameters(self.weight) + self.prior + RIDGE
        gain = np.where(candidates, slope**2 / curvature, 0)
        is_largest = np.arange(gain.shape[1]) == gain.argmax(axis=1)[:, None]
        return is_largest & (gain > NEGLIGIBLE_GAIN)


def _advance(step: Array, move: Array, below: Array, above: Array) -> tuple[Array, Array]:
    """Add as much of `move` to `step` as the bounds allow. Also give the mask of those reached."""
    bound = np.where(move < 0, below, above)
    room = np.divide(bound - step, move, out=np.full_like(move, np.inf), where=move != 0)
    share = room.min(axis=1, keepdims=True)
    reached = (room == share) & (share < 1)
    moved = (step + share.clip(0, 1) * move).clip(below, above)
    return np.where(reached, bound, moved), reached
