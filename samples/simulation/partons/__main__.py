"""Try hard processes, keep some of them, and write those with their weights.

A hard process costs a hundredth of a shower and detector simulation, so events that a fit has
little use for are thinned here, each survivor carrying the weight of those dropped. hwwbell
evaluates the recipe's rules: this program prints each batch of trials, and reads their factors.
"""

import itertools
import json
import random
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .decays import convert_photon, decay_taus, radiate_electron
from .job import HARD_FILE, QUESTION, HardCounts, HardJob
from .particles import CHARGED_HIGGS, ELECTRON, MUON, TAU, les_houches_event, outgoing
from .single_top import replace_charged_higgs

COLLISION_ENERGY = 13_000.0  # GeV, unless the recipe sets Beams:eCM
CHARGE_ASSIGNMENTS = [(ELECTRON, MUON), (MUON, ELECTRON)]
"""The flavours of the positive and the negative lepton, in each half of the trials."""
TYPICAL_CORRECTION = 5.0
"""A matrix-element correction below this is a chance to be kept, and above it a weight."""
BATCH = 2000


@dataclass(frozen=True)
class Trial:
    """One hard process, with all its decays made."""

    record: Any
    weight: float
    """Pythia's weight, which is 1 unless the recipe biases its phase space."""
    scales: tuple[float, float, float]
    luck: float
    """A uniform random number. The trial survives a thinning of one in N if it is below 1 / N."""


def forced_decays(job: HardJob, positive: int, negative: int) -> list[str]:
    """Return the Pythia settings that give the final state with these flavours."""
    if job.final_state == "free":
        return []
    parents = [job.lepton_parent]
    if job.conversion == "charged_higgs_to_w":
        parents.append(CHARGED_HIGGS)
    choices = ["onMode = off", f"onPosIfAny = {positive}", f"onNegIfAny = {negative}"]
    if job.final_state == "e_mu_via_tau":
        choices.append(f"onIfAny = {TAU}")
    return [f"{parent}:{choice}" for parent in parents for choice in choices]


def start_pythia(job: HardJob, positive: int, negative: int, seed: int) -> Any:
    """Set up Pythia for one charge assignment, with showers and hadronisation off."""
    import pythia8

    # Pythia decays taus after the parton level, so for them it must run, with nothing in it.
    stages = ["ISR", "FSR", "MPI", "Remnants"] if job.lepton_parent == TAU else ["all"]
    pythia = pythia8.Pythia("", False)
    for setting in [
        f"Beams:eCM = {COLLISION_ENERGY}",
        "Check:event = off",
        "Print:quiet = on",
        *job.pythia,
        *(f"PartonLevel:{stage} = off" for stage in stages),
        "HadronLevel:Hadronize = off",
        *forced_decays(job, positive, negative),
        "Random:setSeed = on",
        f"Random:seed = {seed}",
    ]:
        if not pythia.readString(setting):
            sys.exit(f"Pythia does not know the setting '{setting}'")
    if not pythia.init():
        sys.exit("Pythia could not start with these settings")
    return pythia


def trials(
    job: HardJob, pythia: Any, positive: int, negative: int, dice: random.Random
) -> Iterator[Trial]:
    """Yield each hard process of one charge assignment."""
    record = pythia.event if job.lepton_parent == TAU else pythia.process
    for _ in range(job.trials // 2):
        if not pythia.next():
            continue
        if job.final_state == "e_mu_via_tau" and not decay_taus(record, positive, negative, dice):
            continue
        if job.conversion == "photon_to_leptons":
            convert_photon(record, dice)
        elif job.conversion == "radiated_electron":
            radiate_electron(record, dice)
        info = pythia.infoPython()
        scales = pythia.process.scale(), info.alphaEM(), info.alphaS()
        yield Trial(type(record)(record), info.weight(), scales, dice.random())


def with_factors(tried: Iterator[Trial]) -> Iterator[tuple[Trial, float]]:
    """Yield each trial with its thinning factor, which hwwbell is asked for."""
    while batch := list(itertools.islice(tried, BATCH)):
        particles = [
            (number, particle.pT(), particle.eta(), particle.phi(), particle.id())
            for number, trial in enumerate(batch)
            for particle in outgoing(trial.record)
            if particle.isFinal()
        ]
        question = json.dumps({"weights": [x.weight for x in batch], "particles": particles})
        yield from zip(batch, json.loads(input(f"\n{QUESTION}{question}\n")), strict=True)


def generate(job: HardJob) -> HardCounts:
    """Write the Les Houches file of a job."""
    dice, counts = random.Random(job.seeds[0]), HardCounts()
    blocks: list[str] = []
    tried = thinned = corrected = 0.0  # sums of weights: at first, after thinning, and corrected
    for flavours, seed in zip(CHARGE_ASSIGNMENTS, job.seeds[1:], strict=True):
        pythia = start_pythia(job, *flavours, seed)
        for trial, one_in in with_factors(trials(job, pythia, *flavours, dice)):
            tried += trial.weight
            if trial.luck * one_in >= 1:
                continue
            weight = one_in * trial.weight
            thinned += weight
            chance = 1.0
            if job.conversion == "charged_higgs_to_w":
                correction = replace_charged_higgs(trial.record, pythia) / TYPICAL_CORRECTION
                weight, chance = weight * correction, min(correction, 1.0)
            corrected += weight
            if chance == 1 or dice.random() < chance:
                counts.weight += weight / chance
                blocks.append(les_houches_event(trial.record, weight / chance, trial.scales))
    if not blocks:
        sys.exit("no hard process was kept; raise 'shard_size', or thin less")
    counts.events, counts.represented = len(blocks), tried * (corrected / thinned)

    dice.shuffle(blocks)  # so that any part of a shard has both charge assignments
    info = pythia.infoPython()
    beams = f"{info.idA()} {info.idB()} {info.eA():.1f} {info.eB():.1f}"
    header = f'<LesHouchesEvents version="1.0">\n<init>\n{beams} 0 0 0 0 -4 1\n1 0 1 1\n</init>\n'
    Path(HARD_FILE).write_text(header + "".join(blocks) + "</LesHouchesEvents>\n")
    return counts


if __name__ == "__main__":
    print(json.dumps(asdict(generate(HardJob(**json.loads(sys.argv[1]))))))
