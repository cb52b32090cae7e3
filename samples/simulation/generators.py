"""Find and run Pythia and Delphes, which live in a conda environment of their own."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hwwbell.errors import HwwbellError

__all__ = ["Generators", "find_generators"]

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Generators:
    """A conda environment with conda-forge's `delphes` and `pythia8`."""

    prefix: Path

    def versions(self) -> list[str]:
        """The package name and version of each generator."""
        records = (self.prefix / "conda-meta").glob("*.json")
        names = (record.name.rsplit("-", 1)[0] for record in records)
        return sorted(name for name in names if name.startswith(("delphes-", "pythia8-")))

    def _run(self, program: str, *arguments: str | Path, folder: Path) -> str:
        data = {"PYTHIA8DATA": str(self.prefix / "share/Pythia8/xmldoc"), "PYTHONPATH": ""}
        done = subprocess.run(
            [self.prefix / "bin" / program, *arguments],
            cwd=folder,
            env=os.environ | data,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
            raise HwwbellError(f"the generator failed: {cause}")
        return done.stdout

    def hard_process(self, job: dict[str, Any], folder: Path) -> dict[str, float]:
        """Run `hard_process.py` on a job, and return its summary."""
        output = self._run("python", HERE / "hard_process.py", json.dumps(job), folder=folder)
        return json.loads(next(line for line in output.splitlines() if line.startswith("{")))

    def shower(
        self, folder: Path, settings: list[str], *, events: int, seeds: tuple[int, int]
    ) -> Path:
        """Shower `hard.lhe` in `folder`, simulate the ATLAS detector, and return the ROOT file."""
        cards = self.prefix / "cards/delphes_card_ATLAS.tcl", HERE / "card.tcl"
        card = [f"set RandomSeed {seeds[0]}", *(path.read_text() for path in cards)]
        (folder / "card.tcl").write_text("\n".join(card))
        commands = [
            "Check:event = off",
            "Print:quiet = on",
            "JetMatching:setMad = off",
            *settings,
            "Beams:frameType = 4",
            "Beams:LHEF = hard.lhe",
            f"Main:numberOfEvents = {events}",
            f"Main:timesAllowErrors = {events}",
            "Random:setSeed = on",
            f"Random:seed = {seeds[1]}",
        ]
        (folder / "shower.cmnd").write_text("\n".join(commands) + "\n")
        self._run("DelphesPythia8", "card.tcl", "shower.cmnd", "delphes.root", folder=folder)
        return folder / "delphes.root"


def find_generators(prefix: Path | None = None) -> Generators:
    """The environment at `prefix`, or else the one whose `DelphesPythia8` is on the path."""
    program = shutil.which("DelphesPythia8", path=prefix and prefix / "bin")
    if program is None:
        raise HwwbellError(
            f"Pythia and Delphes were not found {f'in {prefix}' if prefix else 'on the path'}. "
            "Install them with\n"
            f"  micromamba create -y -p .generators -f {HERE / 'environment.yml'}\n"
            "(or with conda env create), then pass --generators .generators"
        )
    return Generators(Path(program).resolve().parents[1])
