"""Find and run Pythia and Delphes, which live in a conda environment of their own."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hwwbell.errors import HwwbellError
from hwwbell.samples.simulation.partons.job import QUESTION, HardCounts, HardJob
from hwwbell.samples.simulation.pythia_settings import PYTHIA
from hwwbell.samples.simulation.thinning import Thinning, hard_factors

HERE = Path(__file__).parent
CARD_LEPTON_PT = 10.0
"""The pT in GeV below which Delphes' ATLAS card finds no lepton."""
REFUSED_SETTING = re.compile(r"PYTHIA Error: [^\n]*:\n(.*)")
LEPTON_EFFICIENCY = re.compile(r"module Efficiency (Electron|Muon)Efficiency \{.*?\n\}", re.DOTALL)


@dataclass(frozen=True)
class Generators:
    """A conda environment with conda-forge's `delphes` and `pythia8`.

    Each method works in a scratch `folder`. Those that run Delphes need `write_card` first.
    """

    prefix: Path

    def versions(self) -> list[str]:
        """Return the package name and version of each generator."""
        records = (self.prefix / "conda-meta").glob("*.json")
        names = (record.name.rsplit("-", 1)[0] for record in records)
        return sorted(name for name in names if name.startswith(("delphes-", "pythia8-")))

    def _run(self, *command: str, folder: Path, rules: Sequence[Thinning] = ()) -> str:
        """Run one of the environment's programs, and return what it printed.

        If the program asks how to thin some hard processes, the `rules` give the answer.
        """
        variables = {
            "PYTHIA8DATA": str(self.prefix / "share/Pythia8/xmldoc"),
            "PYTHONPATH": str(HERE),  # for `partons`, and none of hwwbell's own libraries
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        printed, errors = "", folder / "errors.txt"
        with (
            errors.open("w") as error_file,
            subprocess.Popen(
                [self.prefix / "bin" / command[0], *command[1:]],
                cwd=folder,
                env=os.environ | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=error_file,
                errors="replace",
            ) as process,
        ):
            for line in process.stdout or ():
                if line.startswith(QUESTION):
                    factors = hard_factors(rules, **json.loads(line.removeprefix(QUESTION)))
                    print(factors.tolist(), file=process.stdin, flush=True)
                else:
                    printed += line
        if process.returncode:
            if refused := REFUSED_SETTING.search(printed):
                raise HwwbellError(f"Pythia does not know the setting '{refused[1].strip()}'")
            said = errors.read_text(errors="replace").strip() or f"exit status {process.returncode}"
            raise HwwbellError(f"the generator failed: {said.splitlines()[-1]}")
        return printed

    def hard_process(self, job: HardJob, rules: Sequence[Thinning], folder: Path) -> HardCounts:
        """Write a job's Les Houches file, with the hard processes that the `rules` keep."""
        request = json.dumps(asdict(job))
        printed = self._run("python", "-m", "partons", request, folder=folder, rules=rules)
        answer = next(line for line in printed.splitlines() if line.startswith("{"))
        return HardCounts(**json.loads(answer))

    def write_card(self, folder: Path, *, seed: int, lepton_pt: float) -> None:
        """Write Delphes' ATLAS card, with a lepton threshold of at most `lepton_pt` GeV."""
        lowest = min(lepton_pt, CARD_LEPTON_PT)
        atlas = LEPTON_EFFICIENCY.sub(
            lambda module: module[0].replace(str(CARD_LEPTON_PT), str(lowest)),
            (self.prefix / "cards/delphes_card_ATLAS.tcl").read_text(),
        )
        card = [f"set RandomSeed {seed}", atlas, (HERE / "card.tcl").read_text()]
        (folder / "card.tcl").write_text("\n".join(card))

    def shower(self, lhe: Path, settings: Sequence[str], *, events: int, seed: int) -> Path:
        """Shower a Les Houches file, simulate the detector, and return the ROOT file."""
        folder = lhe.parent
        commands = [
            *PYTHIA["every_shower"],
            *settings,
            "Beams:frameType = 4",
            f"Beams:LHEF = {lhe.name}",
            f"Main:numberOfEvents = {events}",
            f"Main:timesAllowErrors = {events}",
            "Random:setSeed = on",
            f"Random:seed = {seed}",
        ]
        (folder / "shower.cmnd").write_text("\n".join(commands) + "\n")
        self._run("DelphesPythia8", "card.tcl", "shower.cmnd", "delphes.root", folder=folder)
        return folder / "delphes.root"

    def detect(self, hepmc: Path, version: int) -> Path:
        """Simulate the detector for a HepMC file of this `version`, and return the ROOT file."""
        program = f"DelphesHepMC{version}"
        self._run(program, "card.tcl", "delphes.root", hepmc.name, folder=hepmc.parent)
        return hepmc.parent / "delphes.root"


def find_generators(prefix: Path | None = None) -> Generators:
    """Find the conda environment at `prefix`, or else that of the `DelphesPythia8` on the path."""
    program = shutil.which("DelphesPythia8", path=prefix and prefix / "bin")
    if program is None:
        raise HwwbellError(
            f"Pythia and Delphes were not found {f'in {prefix}' if prefix else 'on the path'}. "
            "Install them with\n"
            f"  micromamba create -y -p .generators -f {HERE / 'environment.yml'}\n"
            "(or with conda env create), then pass --generators .generators"
        )
    return Generators(Path(program).resolve().parents[1])
