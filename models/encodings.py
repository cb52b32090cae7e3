"""What a reconstruction network is given, and in what form it predicts the decay."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.features import Dileptons
from hwwbell.physics.frames import Decay, decay_of, direction, polar_angles
from hwwbell.physics.orientation import standard_orientation

__all__ = ["ENCODINGS", "Encoding", "oriented_features"]

MAX_COSINE = 1 - 1e-5
SOFT_SCALE = 30.0  # GeV: momenta are linear below this and logarithmic above
DECODED_AT_ONCE = 50_000  # draws, whose arrays then fit the cache


def laboratory_features(events: Dileptons) -> Columns:
    """Return the paper's inputs in GeV: both lepton four-momenta, and MET as (pT, px, py, 0)."""
    momenta = events.lepton_momenta()
    columns = {
        f"{charge}_{part}": momenta[:, i, j]
        for i, charge in enumerate(("plus", "minus"))
        for j, part in enumerate(("e", "px", "py", "pz"))
    }
    met = {"met": events.met, "met_x": events.met_x, "met_y": events.met_y}
    return columns | met | {"met_z": np.zeros(len(events))}


def oriented_features(events: Dileptons) -> Columns:
    """Return features of the leptons and MET in the standard orientation, without the charges.

    A momentum or mass x enters as arsinh(x / 30 GeV), and angles are in radians.
    """
    frame, first, second = standard_orientation(events), events.leading, events.subleading
    met_x, met_y = frame.transverse(events.met_x, events.met_y)
    momenta = {
        "leading_pt": first.pt,
        "subleading_pt": second.pt,
        "leading_py": frame.momentum(first)[2],
        "met_x": met_x,
        "met_y": met_y,
        "met": events.met,
        "mll": events.mll,
        "ptll": events.ptll,
        "mt": events.mt,
        "pt_total": events.pt_total,
        "leading_mt": events.leading_mt,
        "subleading_mt": events.subleading_mt,
    }
    return {name: np.arcsinh(values / SOFT_SCALE) for name, values in momenta.items()} | {
        "dphi_ll": events.dphi_ll,
        "deta_ll": events.deta_ll,
        "mean_eta": frame.flip_z * (first.eta + second.eta) / 2,
        "leading_is_electron": np.abs(first.label) == 11,
    }


def _oriented_with_charge(events: Dileptons) -> Columns:
    return oriented_features(events) | {"leading_is_positive": events.leading_is_positive()}


def _as_they_are(events: Dileptons, plus: Array, minus: Array) -> tuple[Array, Array]:
    return plus, minus


def _harder_first(events: Dileptons, plus: Array, minus: Array) -> tuple[Array, Array]:
    """Convert helicity directions to or from the standard orientation: each is (..., event, 3).

    In that orientation, k points along the harder lepton's W. The function is its own inverse.
    """
    frame, keep = standard_orientation(events), events.leading_is_positive()[:, None]
    plus, minus = frame.helicity(plus), frame.helicity(minus)
    turn = np.array([-1, 1, -1], np.float32)
    return np.where(keep, plus, turn * minus), np.where(keep, minus, turn * plus)


@dataclass(frozen=True)
class Encoding:
    """A choice of a reconstruction network's inputs and targets."""

    features: Callable[[Dileptons], Columns]
    tag: Literal["one_hot", "moments", "none"]
    """How the inputs name the event's process."""
    angles: Callable[[Dileptons, Array, Array], tuple[Array, Array]] | None
    """The frame of the six angular targets; None if the targets are the neutrinos' momenta."""
    signal_only: bool = False
    """Whether the network is trained on the signal alone."""
    relative: bool = False
    """Whether one azimuth is measured from the other. I3 depends on their difference alone."""

    def encode(self, events: Dileptons, decay: Decay, neutrinos: Array) -> Array:
        """Return the network's targets for a known decay: (event, target).

        The six angular targets are artanh(cos theta), sin phi and cos phi of each lepton. Without
        `angles`, the eight targets are the `neutrinos`' four-momenta in GeV.
        """
        if self.angles is None:
            return neutrinos.reshape(-1, 8).astype(np.float32)
        columns, origin = [], np.zeros(len(events))
        for unit in self.angles(events, decay.plus, decay.minus)[::-1]:
            cosine, phi = polar_angles(unit)
            height = np.arctanh(cosine.clip(-MAX_COSINE, MAX_COSINE))
            columns += [height, np.sin(phi - origin), np.cos(phi - origin)]
            origin = phi * self.relative
        return np.stack(columns, axis=1, dtype=np.float32)

    def decode(self, events: Dileptons, targets: Array) -> tuple[Array, Array]:
        """Return the helicity directions of the positive and the negative lepton, each (..., 3).

        `targets` has the shape (event, target). Angular targets may also be (sample, event,
        target).
        """
        if self.angles is None:
            decay = decay_of(events.lepton_momenta(), targets.reshape(-1, 2, 4))
            return decay.plus, decay.minus
        columns = np.ascontiguousarray(np.moveaxis(targets, -1, 0))
        height, sine, cosine = columns[0::3], columns[1::3], columns[2::3]
        phi = np.arctan2(sine, cosine)
        if self.relative:
            phi[1] += phi[0]
        minus, plus = direction(np.tanh(height), phi)
        return self.angles(events, plus, minus)

    def decode_samples(self, events: Dileptons, targets: Array) -> tuple[Array, Array]:
        """Decode `targets`, (event, sample, target), into two arrays (sample, event, 3)."""
        by_sample = targets.swapaxes(0, 1)
        if self.angles is None:
            plus, minus = zip(*(self.decode(events, one) for one in by_sample), strict=True)
            return np.stack(plus), np.stack(minus)
        together = max(DECODED_AT_ONCE // max(len(events), 1), 1)
        groups = np.split(by_sample, range(together, len(by_sample), together))
        plus, minus = zip(*(self.decode(events, group) for group in groups), strict=True)
        return np.concatenate(plus), np.concatenate(minus)


ENCODINGS = {
    "relative": Encoding(_oriented_with_charge, "one_hot", _harder_first, relative=True),
    "oriented": Encoding(_oriented_with_charge, "one_hot", _harder_first),
    "v3": Encoding(laboratory_features, "one_hot", _as_they_are),
    "v2": Encoding(laboratory_features, "moments", None),
    "v1": Encoding(laboratory_features, "moments", None, signal_only=True),
    "momenta": Encoding(laboratory_features, "none", None, signal_only=True),
}
