"""The simulated events that models learn from, and new decays of the signal's Higgs bosons.

New decays give a network more examples than there are events. The W masses, a scalar's decay axis
and isotropic W decays can be drawn afresh while the Higgs boson, the jets and the event's own
measurement errors stay as they are. The copies are only trained on. No template is made of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hwwbell.models.store import Card
from hwwbell.physics.angular import event_i3
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Detector, Objects
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.physics.features import Dileptons
from hwwbell.physics.frames import Decay, decay_of, invariant_mass, polar, seen_from
from hwwbell.physics.states import HIGGS_MASS, mass_spectrum, spin_components, template_weight
from hwwbell.settings import Settings


def _two_body(parent: Array, masses: Array, random: np.random.Generator) -> list[Array]:
    """Return the two daughters of an isotropic decay, with these two `masses` in GeV.

    The `parent` and each daughter are E, px, py and pz in the laboratory, in GeV: (4, event).
    """
    mass, axis = invariant_mass(parent), random.normal(size=(parent.shape[1], 3)).T
    energy = (mass**2 + masses[0] ** 2 - masses[1] ** 2) / (2 * mass)
    size = np.sqrt(np.maximum(energy**2 - masses[0] ** 2, 0)) / np.linalg.norm(axis, axis=0)
    laboratory = np.vstack([parent[0], -parent[1:]])  # as the parent sees it
    daughter = seen_from(laboratory, np.vstack([energy, axis * size]))
    return [daughter, parent - daughter]


def redecay(
    events: Dileptons, truth: Array, preselection: Preselection, random: np.random.Generator
) -> tuple[Array, Dileptons, Array]:
    """Decay each event's Higgs boson once more, and keep the copies that pass the `preselection`.

    `truth` is E, px, py and pz in GeV: (event, parent + or -, lepton or neutrino, 4). A new lepton
    keeps the old one's ratio of measured to true pT, and the MET moves with the neutrinos. The
    result is the index of each kept copy's event, the copies as measured, and their `truth`.
    """
    higgs, size = truth.sum(axis=(1, 2)).T.astype(float), len(events)
    heavy, light, probability = mass_spectrum()
    drawn = random.choice(len(heavy), size, p=probability)
    shares = random.permuted([heavy[drawn], light[drawn]], axis=0) / HIGGS_MASS
    bosons = _two_body(higgs, shares * invariant_mass(higgs), random)
    decays = np.array([_two_body(boson, np.zeros(2), random) for boson in bosons])
    new = np.moveaxis(decays, -1, 0)

    pt, eta, phi = (part.T for part in polar(*new[:, :, 0, 1:].T))
    pt *= (np.hypot(*events.lepton_momenta().T[1:3]) / np.hypot(*truth[:, :, 0].T[1:3])).T
    pdg = np.sort(np.stack([events.leading.label, events.subleading.label], axis=1), axis=1)
    order = np.argsort(-pt, axis=1)
    columns = [*(x.astype(np.float32) for x in (pt, eta, phi)), pdg]
    pt, eta, phi, pdg = (np.take_along_axis(x, order, 1).ravel() for x in columns)
    leptons = Objects(np.repeat(np.arange(size), 2), pt, eta, phi, pdg)
    shift = (new[:, :, 1] - truth[:, :, 1]).sum(axis=1).astype(np.float32)
    met = events.met_x + shift[:, 1], events.met_y + shift[:, 2]
    selected = preselection.apply(Detector(leptons, events.all_jets, *met))
    return np.flatnonzero(selected.mask), selected.events, new[selected.mask]


MAX_ATTEMPTS = 100
RANGE_FEATURES = ("leading_pt", "met", "mll")


@dataclass(frozen=True)
class TrainingEvents:
    """The preselected simulated events of all processes, with their generator-level truth."""

    processes: tuple[str, ...]
    """The names of the processes, with the signal first."""
    preselection: Preselection
    process: Array
    """Each event's index in `processes`."""
    events: Dileptons
    event_id: Array
    generated_weight: Array
    """Each event's weight in expected events, with the signal's decays as generated."""
    spin: Array
    """The weights of `states.COMPONENTS`: (event, component). A background is `unknown`."""
    decay: Decay
    truth: Array
    """The true E, px, py and pz in GeV: (event, parent + or -, lepton or neutrino, 4)."""

    @property
    def weight(self) -> Array:
        """Each event's weight in expected events, with the signal in the Standard Model's state."""
        return self.weight_if("entangled")

    @property
    def true_i3(self) -> Array:
        """Each event's true I3, which is NaN in events without four decay leptons."""
        return event_i3(self.decay.plus, self.decay.minus)

    def __len__(self) -> int:
        return len(self.process)

    def __getitem__(self, keep: Array) -> "TrainingEvents":
        shared = ("processes", "preselection")
        return replace(self, **{k: x[keep] for k, x in vars(self).items() if k not in shared})

    def has_truth(self, process: int = 0) -> Array:
        """Return the mask of one process's events with four decay leptons; 0 is the signal."""
        return (self.process == process) & np.isfinite(self.true_i3)

    def weight_if(self, template: str) -> Array:
        """Return the weights in expected events, with the signal in one of `states.TEMPLATES`."""
        return self.generated_weight * template_weight(self.spin, template)

    def at_most(self, counts: Array | int) -> "TrainingEvents":
        """Return about `counts` events of each process, drawn by event id, with the same yields."""
        sizes = np.bincount(self.process, minlength=len(self.processes))
        share = np.minimum(counts / np.maximum(sizes, 1), 1)[self.process]
        drawn = uniform(self.event_id, Stream.SUBSAMPLE, 2)[:, 1] < share
        return replace(self, generated_weight=self.generated_weight / share)[drawn]

    def balanced(self, weight: Array) -> Array:
        """Return `weight` scaled to a sum of one in each process that has any."""
        totals = np.bincount(self.process, weight, len(self.processes))
        return weight / np.where(totals > 0, totals, np.inf)[self.process]

    def signal_copies(self, total: int, seed: int) -> Iterator["TrainingEvents"]:
        """Yield the signal's events and then new decays of them, until there are about `total`.

        The copies of an event have its id, and share its weight equally. They are isotropic
        whatever the sample is, so the weight that they share is the one that takes the event to
        isotropic decays.
        """
        chosen = (self.process == 0) & np.isfinite(self.truth).all(axis=(1, 2, 3))
        events, truth, random = self.events[chosen], self.truth[chosen], np.random.default_rng(seed)
        own = spin_components(self.decay[chosen], "isotropic")
        weight = self.weight[chosen] / template_weight(own, "entangled")
        copies = [(np.arange(len(events)), events, truth)]
        while len(copies) <= MAX_ATTEMPTS and sum(len(parent) for parent, *_ in copies) < total:
            copies.append(redecay(events, truth, self.preselection, random))
        shared = weight / np.bincount(np.concatenate([parent for parent, *_ in copies]))
        for parent, measured, momenta in copies:
            decay = decay_of(momenta[:, :, 0], momenta[:, :, 1])
            yield replace(
                self,
                process=np.zeros(len(parent), int),
                events=measured,
                event_id=self.event_id[chosen][parent],
                generated_weight=shared[parent],
                spin=spin_components(decay, "isotropic"),
                decay=decay,
                truth=momenta,
            )

    def summary(self) -> dict[str, int]:
        """Return the number of simulated events of each process, for a model's card."""
        counts = np.bincount(self.process, minlength=len(self.processes)).tolist()
        return dict(zip(self.processes, counts, strict=True))

    def card(self, settings: Settings, seed: int) -> Card:
        """Return what the card of a network says about its training on these events."""
        return {
            "settings": settings.model_dump(),
            "ranges": {name: float(self.events.value(name).max()) for name in RANGE_FEATURES},
            "training_events": self.summary(),
            "seed": seed,
        }
