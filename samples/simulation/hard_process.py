"""Write thinned e-mu hard processes from Pythia to a Les Houches file.

A hard process costs a hundredth of a shower and detector simulation, so events that a fit has
little use for are thinned here, each survivor carrying the weight of those dropped.

This script runs under the Python of the generator environment, which has Pythia and not hwwbell.
Its one argument is a JSON job, which it answers with a JSON summary.
"""

import json
import math
import random
import sys
from pathlib import Path
from typing import Any

BEAM_ENERGY = 6500.0  # GeV, unless the recipe sets Beams:eCM
FIRST_PARTON = 3  # entries 0 to 2 of a Pythia record are the whole system and the two beams


def kinematics(record: Any) -> dict[str, float]:
    """The quantities that thinning rules can name, in GeV, before any shower."""
    leptons, b_pts = [], [0.0, 0.0]
    met_x = met_y = 0.0
    for index in range(FIRST_PARTON + 2, record.size()):
        particle = record[index]
        kind = particle.idAbs()
        if kind in (11, 13):
            leptons.append(particle.p())
        elif kind in (12, 14, 16):
            met_x, met_y = met_x + particle.px(), met_y + particle.py()
        elif kind == 5:
            b_pts.append(particle.pT())
    first, second = leptons
    pair = first + second
    mll, b_pts = pair.mCalc(), sorted(b_pts)
    energy = math.hypot(mll, pair.pT()) + math.hypot(met_x, met_y)
    mt_squared = energy**2 - (pair.px() + met_x) ** 2 - (pair.py() + met_y) ** 2
    return {
        "leading_pt": max(first.pT(), second.pT()),
        "subleading_pt": min(first.pT(), second.pT()),
        "max_abs_eta": max(abs(first.eta()), abs(second.eta())),
        "mll": mll,
        "ptll": pair.pT(),
        "mt": math.sqrt(max(mt_squared, 0.0)),
        "leading_b_pt": b_pts[-1],
        "subleading_b_pt": b_pts[-2],
    }


def les_houches_event(record: Any, info: Any, weight: int, scale: float) -> str:
    """One `<event>` block, with every resonance and tau already decayed."""
    count = record.size() - FIRST_PARTON
    lines = [f"{count} 1 {weight} {scale:.8g} {info.alphaEM():.8g} {info.alphaS():.8g}"]
    for index in range(FIRST_PARTON, record.size()):
        p = record[index]
        status = -1 if p.statusAbs() == 21 else 1 if p.isFinal() else 2
        first = max(p.mother1() - FIRST_PARTON + 1, 0)
        last = max(p.mother2() - FIRST_PARTON + 1, first)
        lines.append(
            f"{p.id()} {status} {first} {last} {p.col()} {p.acol()} "
            f"{p.px():.12e} {p.py():.12e} {p.pz():.12e} {p.e():.12e} {p.m():.12e} 0 9"
        )
    return "<event>\n" + "\n".join(lines) + "\n</event>\n"


def start_pythia(job: dict[str, Any], positive: int, negative: int, seed: int) -> Any:
    """Pythia set up for one charge assignment, with showers and hadronisation off."""
    import pythia8

    parent = job["lepton_parent"]
    # Taus decay after the parton level, so for them it must run, with nothing in it.
    stages = ["ISR", "FSR", "MPI", "Remnants"] if parent == 15 else ["all"]
    pythia = pythia8.Pythia("", False)
    for setting in [
        f"Beams:eCM = {2 * BEAM_ENERGY}",
        *job["pythia"],
        *(f"PartonLevel:{stage} = off" for stage in stages),
        "HadronLevel:Hadronize = off",
        "Check:event = off",
        "Print:quiet = on",
        f"{parent}:onMode = off",
        f"{parent}:onPosIfAny = {positive}",
        f"{parent}:onNegIfAny = {negative}",
        "Random:setSeed = on",
        f"Random:seed = {seed}",
    ]:
        if not pythia.readString(setting):
            sys.exit(f"Pythia does not know the setting '{setting}'")
    if not pythia.init():
        sys.exit("Pythia could not start with these settings")
    return pythia


def main(job: dict[str, Any]) -> None:
    """Try `trials` events, half of each charge assignment, and write those that are kept."""
    dice = random.Random(job["seeds"][0])
    blocks: list[str] = []
    tried = kept_weight = 0
    cross_section = 0.0
    for flavours, seed in zip([(11, 13), (13, 11)], job["seeds"][1:], strict=True):
        pythia = start_pythia(job, *flavours, seed)
        record = pythia.event if job["lepton_parent"] == 15 else pythia.process
        for _ in range(job["trials"] // 2):
            if not pythia.next():
                continue
            tried += 1
            values = kinematics(record)
            weight = math.prod(
                rule["one_in"]
                for rule in job["thinning"]
                if all(low < values[name] < high for name, (low, high) in rule["when"].items())
            )
            if dice.random() * weight < 1:
                kept_weight += weight
                scale = pythia.process.scale()
                blocks.append(les_houches_event(record, pythia.infoPython(), weight, scale))
        energies = pythia.infoPython().eA(), pythia.infoPython().eB()
        cross_section += pythia.infoPython().sigmaGen() * 1e9 / 2
    dice.shuffle(blocks)  # so that any part of a shard has both charge assignments
    Path(job["output"]).write_text(
        '<LesHouchesEvents version="1.0">\n<init>\n'
        f"2212 2212 {energies[0]:.1f} {energies[1]:.1f} 0 0 0 0 -4 1\n1 0 1 1\n</init>\n"
        + "".join(blocks)
        + "</LesHouchesEvents>\n"
    )
    summary = {"tried": tried, "events": len(blocks), "weight": kept_weight, "pb": cross_section}
    print(json.dumps(summary))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
