"""One step of a fit: the minimum, within bounds, of a quadratic approximation to the likelihood.

For a step s of the parameters, -ln L changes by about g.s + s.H.s / 2, with

    H = J^T W J + D.

J holds the derivatives of the yields, and the diagonal matrices W and D the curvatures of the bins'
terms and of the constraints. H is never formed: its structure makes a far smaller system of it.
"""

from dataclasses import dataclass

import numpy as np

from hwwbell.analysis.stats.prediction import Jacobian
from hwwbell.physics.arrays import Array

RIDGE = 1e-12
"""The amount added to a diagonal, relatively and absolutely, to keep flat directions finite."""
NEGLIGIBLE_GAIN = 1e-14
"""A parameter leaves its bound only to gain more than this."""


def _diagonal(matrices: Array) -> Array:
    """Return a writable view of the diagonal of each matrix."""
    return np.einsum("fii->fi", matrices)


def _solve(matrices: Array, vectors: Array) -> Array:
    return np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _transposed_times(matrices: Array, vectors: Array) -> Array:
    return (vectors[:, None] @ matrices)[:, 0]


def _solve_by_parameter(slopes: Array, weight: Array, prior: Array, force: Array) -> Array:
    """Solve (J^T W J + D) s = force as it stands. `slopes` is J^T, as (fits, parameters, bins)."""
    scaled = slopes * np.sqrt(weight)[:, None]
    hessian = scaled @ scaled.swapaxes(1, 2)
    diagonal = _diagonal(hessian)
    diagonal += prior + RIDGE * (diagonal + 1)
    return _solve(hessian, force)


def _solve_by_bin(slopes: Array, weight: Array, force: Array, split: int) -> Array:
    """Solve (J^T W J + D) s = force, where D is 1 for the first `split` parameters and else 0.

    This is the quicker way where bins are fewer than parameters. With A = sqrt(W) J and the unknown
    y = A s, the step of the constrained parameters is s_c = force_c - A_c^T y. That leaves one
    equation per bin and one per free parameter:

        (1 + A_c A_c^T) y - A_f s_f = A_c force_c
        A_f^T y = force_f
    """
    fits, parameters, bins = slopes.shape
    root = np.sqrt(weight)
    constrained, free = slopes[:, :split], slopes[:, split:] * root[:, None]
    system = np.zeros((fits, bins + parameters - split, bins + parameters - split))
    system[:, :bins, :bins] = constrained.swapaxes(1, 2) @ constrained
    system[:, :bins, :bins] *= np.einsum("fa,fb->fab", root, root)
    system[:, :bins, bins:] = -free.swapaxes(1, 2)
    system[:, bins:, :bins] = free
    diagonal = _diagonal(system)
    # Rounding must not lose the 1 beside a huge weight, or the system could be singular.
    diagonal[:, :bins] += 1 + np.finfo(float).eps * bins * diagonal[:, :bins]
    diagonal[:, bins:] = RIDGE * (np.einsum("fpb,fpb->fp", free, free) + 1)

    known = root * _transposed_times(constrained, force[:, :split])
    solution = _solve(system, np.hstack([known, force[:, split:]]))
    constrained_step = force[:, :split] - _times(constrained, root * solution[:, :bins])
    return np.hstack([constrained_step, solution[:, bins:]])


@dataclass(frozen=True)
class Quadratic:
    """The approximation to -ln L around one point, for each of a batch of fits."""

    gradient: Array
    """The gradient g, with the shape (fits, parameters)."""
    jacobian: Jacobian
    weight: Array
    """The curvature W of each bin's term, with the shape (fits, bins)."""
    prior: Array
    """The curvature D of each parameter's constraint, with the shape (fits, parameters)."""

    def __getitem__(self, fits: Array) -> "Quadratic":
        return Quadratic(
            self.gradient[fits], self.jacobian[fits], self.weight[fits], self.prior[fits]
        )

    def solve(self, force: Array, held: Array) -> Array:
        """Solve H s = force for the parameters that are not `held`; s is zero for those that are.

        The local parameters are eliminated first, bin by bin (a Schur complement). All that they
        do to the others is to add their variance to the bin's, which is 1 / W.
        """
        jacobian = self.jacobian
        local, shared = jacobian.local_index, jacobian.shared_index
        local_variance = ~held[:, local] / self.prior[:, local]
        unopposed_step = local_variance * force[:, local]
        unopposed_shift = jacobian.sum_by_bin(jacobian.local * unopposed_step)
        added_variance = jacobian.sum_by_bin(jacobian.local**2 * local_variance)
        weight = self.weight / (1 + self.weight * added_variance)

        # A held parameter gets the scale 0, and a constrained one that of its prior's width.
        split, scale = jacobian.shared_with_constraint, 1.0 - held[:, shared]
        scale[:, :split] /= np.sqrt(self.prior[:, shared[:split]])
        slopes = np.einsum("fpb,fp->fpb", jacobian.shared, scale)
        scaled_force = force[:, shared] * scale - _times(slopes, weight * unopposed_shift)
        if slopes.shape[2] < split:
            scaled_step = _solve_by_bin(slopes, weight, scaled_force, split)
        else:
            prior = np.arange(len(shared)) < split
            scaled_step = _solve_by_parameter(slopes, weight, prior, scaled_force)

        resistance = weight * (_transposed_times(slopes, scaled_step) + unopposed_shift)
        push_back = local_variance * jacobian.local * resistance[:, jacobian.bin_of_local]
        step = np.empty_like(force)
        step[:, shared], step[:, local] = scaled_step * scale, unopposed_step - push_back
        return step

    def best_step(self, below: Array, above: Array) -> Array:
        """Return the minimum over below <= s <= above, by the primal active-set method.

        Each round heads for the minimum with some parameters held on their bounds. If it meets
        another bound, it stops and holds that parameter too. If it arrives, it releases the held
        parameter that would gain most by moving inwards, and is done if there is none. See Nocedal
        and Wright, Numerical Optimization, section 16.5. No parameter is released twice, since
        rounding would then cause cycles.
        """
        best = np.zeros_like(self.gradient)
        quadratic, fits, slope = self, np.arange(len(best)), self.gradient
        held = ((below == 0) & (slope > 0)) | ((above == 0) & (slope < 0)) | (below == above)
        was_released = np.zeros_like(held)
        for _ in range(4 * best.shape[1]):
            move = quadratic.solve(-slope, held)
            step, reached = _advance(best[fits], move, below, above)
            best[fits] = step
            held = held | reached
            on_a_bound = (held & (below < above)).any(axis=1)
            if not on_a_bound.any():
                break
            jacobian = quadratic.jacobian
            from_bins = jacobian.to_parameters(quadratic.weight * jacobian.to_bins(step))
            slope = quadratic.gradient + from_bins + quadratic.prior * step
            blocked = reached.any(axis=1, keepdims=True)
            inwards = held & np.where(slope < 0, step < above, step > below) & ~blocked
            released = quadratic._most_promising(slope, inwards & ~was_released[fits])
            was_released[fits] |= released
            again = np.flatnonzero((reached | released).any(axis=1))
            if not len(again):
                break
            quadratic, fits, slope = quadratic[again], fits[again], slope[again]
            below, above, held = below[again], above[again], (held & ~released)[again]
        return best

    def _most_promising(self, slope: Array, candidates: Array) -> Array:
        """Return the mask of each fit's candidate that gains most by moving alone, if any gains."""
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
