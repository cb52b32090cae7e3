"""cabinetry's workspace builder, given the templates as arrays in place of files.

Importing this module imports cabinetry, which only the workers need.
"""

from cabinetry.workspace import WorkspaceBuilder

from hwwbell.analysis.fit.fit_model import Entry, FitModel
from hwwbell.physics.arrays import Array


class FromMemory(WorkspaceBuilder):
    """A builder whose `templates` are yields and errors, under the stems of cabinetry's files."""

    def __init__(self, configuration: FitModel, templates: dict[str, Array]) -> None:
        super().__init__(configuration)
        self.templates = templates

    def _template(self, *entries: Entry, ending: str = "") -> Array:
        return self.templates["_".join(entry["Name"] for entry in entries) + ending]

    def normplusshape_modifiers(
        self, region: Entry, sample: Entry, systematic: Entry
    ) -> list[Entry]:
        """Return the change of the total as a `normsys`, and what is left as a `histosys`."""
        name, (nominal, _) = systematic["ModifierName"], self._template(region, sample)
        up, down = (
            self._template(region, sample, systematic, ending=side)[0] for side in ("_Up", "_Down")
        )
        high, low = float(sum(up) / sum(nominal)), float(sum(down) / sum(nominal))
        rate = {"name": name, "type": "normsys", "data": {"hi": high, "lo": low}}
        shapes = {"hi_data": (up / high).tolist(), "lo_data": (down / low).tolist()}
        shape = {"name": name, "type": "histosys", "data": shapes}
        return [rate, shape] if len(nominal) > 1 else [rate]

    def _sample(self, region: Entry, sample: Entry) -> Entry:
        yields, errors = self._template(region, sample).tolist()
        modifiers = self.normfactor_modifiers(region, sample) + self.sys_modifiers(region, sample)
        if not sample["DisableStaterror"]:
            name = f"staterror_{region['Name']}"
            modifiers.insert(0, {"name": name, "type": "staterror", "data": errors})
        return {"name": sample["Name"], "data": yields, "modifiers": modifiers}

    def channels(self) -> list[Entry]:
        """Return each region's samples with their modifiers."""
        channels = []
        for region in self.config["Regions"]:
            present = [x for x in self.config["Samples"] if region["Name"] in x.get("Regions", ())]
            samples = [self._sample(region, sample) for sample in present]
            channels.append({"name": region["Name"], "samples": samples})
        return channels

    def observations(self) -> list[Entry]:
        """Return each region's counts."""
        regions, data = self.config["Regions"], self._data_sample()
        return [{"name": x["Name"], "data": self._template(x, data)[0].tolist()} for x in regions]
