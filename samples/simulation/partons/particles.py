"""Read Pythia's record of a hard process. Momenta are in GeV."""

from typing import Any

BOTTOM, TOP, ELECTRON, MUON, TAU = 5, 6, 11, 13, 15
GLUON, PHOTON, W_BOSON, CHARGED_HIGGS = 21, 22, 24, 37
CHARGED_LEPTONS, NEUTRINOS = (ELECTRON, MUON, TAU), (12, 14, 16)

INCOMING = (3, 4)
"""The places of the two colliding partons. Before them come the whole system and the beams."""


def outgoing(record: Any) -> list[Any]:
    """Return the particles that the collision made, decayed or not."""
    return [record[index] for index in range(INCOMING[1] + 1, record.size())]


def les_houches_event(record: Any, weight: float, scales: tuple[float, float, float]) -> str:
    """Return one `<event>` block, in the form of hep-ph/0609017.

    `scales` holds the scale of the process in GeV, and the electromagnetic and strong couplings.
    """
    left_out = INCOMING[0] - 1  # so that the first colliding parton is number 1
    count = record.size() - INCOMING[0]
    lines = [f"{count} 1 {weight:.8g} " + " ".join(f"{value:.8g}" for value in scales)]
    for index in range(INCOMING[0], record.size()):
        particle = record[index]
        status = -1 if index in INCOMING else 1 if particle.isFinal() else 2
        first_mother = max(particle.mother1() - left_out, 0)
        last_mother = max(particle.mother2() - left_out, first_mother)
        momentum = particle.px(), particle.py(), particle.pz(), particle.e(), particle.m()
        labels = particle.id(), status, first_mother, last_mother, particle.col(), particle.acol()
        numbers = [*map(str, labels), *(f"{value:.12e}" for value in momentum)]
        lines.append(" ".join(numbers) + " 0 9")  # no lifetime, and an unknown spin
    return "<event>\n" + "\n".join(lines) + "\n</event>\n"
