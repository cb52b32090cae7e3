"""Read Pythia's record of a hard process. Momenta are in GeV."""

import math
from typing import Any

__all__ = ["les_houches_event", "outgoing", "thinning_quantities"]

BOTTOM, TOP, ELECTRON, MUON, TAU = 5, 6, 11, 13, 15
GLUON, PHOTON, W_BOSON, CHARGED_HIGGS = 21, 22, 24, 37
NEUTRINOS = (12, 14, 16)

INCOMING = (3, 4)
"""The places of the two colliding partons. Before them come the whole system and the beams."""
TRACKER_ETA = 2.5


def outgoing(record: Any) -> list[Any]:
    """The particles that the collision made, decayed or not."""
    return [record[index] for index in range(INCOMING[1] + 1, record.size())]


def thinning_quantities(record: Any) -> dict[str, float]:
    """The quantities that thinning rules can name, before any shower.

    Of more than two charged leptons, the pair is the two hardest that a tracker would see. With
    fewer, the hardest other particles stand in, since they may be mistaken for leptons.
    """
    leptons: list[Any] = []
    others: list[Any] = []
    b_pts = [0.0, 0.0]
    met_x = met_y = 0.0
    for particle in outgoing(record):
        if not particle.isFinal():
            continue
        kind = particle.idAbs()
        if kind in NEUTRINOS:
            met_x, met_y = met_x + particle.px(), met_y + particle.py()
        else:
            (leptons if kind in (ELECTRON, MUON, TAU) else others).append(particle.p())
        if kind == BOTTOM:
            b_pts.append(particle.pT())

    def visible_pt(momentum: Any) -> float:
        return momentum.pT() if abs(momentum.eta()) < TRACKER_ETA else 0.0

    if len(leptons) < 2:
        leptons += sorted(others, key=visible_pt, reverse=True)[: 2 - len(leptons)]
    elif len(leptons) > 2:
        leptons.sort(key=visible_pt, reverse=True)
    if len(leptons) < 2:
        raise SystemExit("'hard_thinning' needs two visible particles in each hard process")
    first, second, *further = leptons
    pair = first + second
    total_pt = math.hypot(pair.px() + met_x, pair.py() + met_y)
    transverse_energy = math.hypot(pair.mCalc(), pair.pT()) + math.hypot(met_x, met_y)
    b_pts.sort(reverse=True)
    return {
        "leading_pt": max(first.pT(), second.pT()),
        "subleading_pt": min(first.pT(), second.pT()),
        "third_pt": visible_pt(further[0]) if further else 0.0,
        "max_abs_eta": max(abs(first.eta()), abs(second.eta())),
        "mll": pair.mCalc(),
        "ptll": pair.pT(),
        "pt_total": total_pt,
        "mt": math.sqrt(max(transverse_energy**2 - total_pt**2, 0.0)),
        "leading_b_pt": b_pts[0],
        "subleading_b_pt": b_pts[1],
    }


def les_houches_event(record: Any, info: Any, weight: float, scale: float) -> str:
    """One `<event>` block, in the form of hep-ph/0609017."""
    left_out = INCOMING[0] - 1  # so that the first colliding parton is number 1
    count = record.size() - INCOMING[0]
    lines = [f"{count} 1 {weight:.8g} {scale:.8g} {info.alphaEM():.8g} {info.alphaS():.8g}"]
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
