"""The histograms of a ROOT file as correctionlib's corrections, through its own converter."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import uproot

__all__ = ["RootHistograms"]

SIGNS = {"nominal": 0, "up": 1, "down": -1}


class RootHistograms(dict[str, Any]):
    """Each histogram of a file by its path in the file, converted when it is first asked for.

    A histogram takes the inputs `x`, `y` and `z`, as far as it has those axes, and `variation`.
    With the variations `up` and `down`, each bin is moved by its error.
    """

    def __init__(self, path: Path) -> None:
        with uproot.open({str(path): None}) as file:
            names = file.keys(filter_classname="TH[123]*", cycle=False)
        super().__init__(dict.fromkeys(names))
        self.path = path

    def __getitem__(self, name: str) -> Any:
        from correctionlib import convert, schemav2

        if (converted := super().__getitem__(name)) is not None:
            return converted
        with uproot.open({str(self.path): None}) as file:
            histogram = file[name]
        axes, sides = [list(axis) for axis in histogram.axes], []
        for key, sign in SIGNS.items():
            values = histogram.values().astype(float) + sign * histogram.errors()
            side = convert.from_histogram(SimpleNamespace(axes=axes, values=values.copy), [*"xyz"])
            sides.append({"key": key, "value": side.data})
        inputs = [*side.inputs, {"name": "variation", "type": "string"}]
        data = {"nodetype": "category", "input": "variation", "content": sides}
        whole = side.model_dump(exclude_unset=True) | {"inputs": inputs, "data": data}
        self[name] = schemav2.Correction.model_validate(whole).to_evaluator()
        return super().__getitem__(name)
