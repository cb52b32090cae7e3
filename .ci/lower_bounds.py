"""Print the dependencies of pyproject.toml, each pinned to its lower bound, but for torch."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
for requirement in project["dependencies"]:
    if not requirement.startswith("torch"):
        print(requirement.replace(">=", "==", 1))
