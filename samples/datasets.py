"""A dataset as the configuration names it: some files, and what is true of their events."""

from typing import Annotated, Literal

import pydantic

from hwwbell.physics.expressions import NUMBER_AS_TEXT
from hwwbell.physics.simulated import PtWeights
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.response import Response
from hwwbell.samples.user_code import AllowedCode
from hwwbell.settings import Name, Positive, Settings

ONE_OR_MORE = pydantic.BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
"""Lets one text stand for a list of texts."""
Files = Annotated[tuple[str, ...], ONE_OR_MORE, pydantic.Field(min_length=1)]
PeriodName = Annotated[Name, NUMBER_AS_TEXT]


class Dataset(Settings):
    """Files that were generated together and share one cross section, or recorded data."""

    files: Files
    """Paths or globs relative to the configuration, URLs, `fileset.json:NAME` or `bundled:NAME`."""
    cross_section: Positive | None = None
    """In pb, with branching ratios and filter efficiencies; by default what the files store."""
    sum_of_weights: Literal["stored", "events"] | Positive | None = None
    """The sum of the generator's weights before any cut: what the files have `stored`, the sum
    over their `events` if they were not skimmed, or a number."""
    data: bool = False
    """In a background: these are data, which count with their weights and no cross section."""
    scale: Annotated[float, pydantic.Field(ge=-1e30, le=1e30)] = 1
    """A factor on every weight; -1 subtracts the dataset."""
    pt_weights: PtWeights | None = None
    """Corrects the simulated pT spectrum. The sum of weights stays, so the rate may change too."""
    true_pt: Literal["stored", "measured"] = "stored"
    """With `measured`, the pT of the leptons and the MET together stands in for the true pT of
    events that have none. That suits a W pair with a tau, and does not suit top quarks."""
    detector: Response | None = None
    """Pile-up, efficiencies and b-tagging, added to these events from Delphes. It replaces the
    configuration's `detector`, and null leaves the events as they are. The datasets of a null or a
    variation have their sample's by default."""
    reading: Reading = Reading()
    """Replaces single settings of the configuration's `reading`, and of its period's."""
    calibrate: AllowedCode | None = None
    """`FILE.py:FUNCTION`, your own code that corrects the events. It replaces the `calibrate` of
    the period and of the configuration, and null leaves the events as they are."""
    period: PeriodName | None = None
    """Which of the configuration's `periods` it was recorded in, or simulated for."""

    def check_role(self, role: str) -> None:
        """Fail on the keys that cannot apply in a sample with this role."""
        if self.data and role == "signal":
            raise ValueError("'data: true' is for a background; the signal is simulated")
        for key in ("cross_section", "sum_of_weights", "pt_weights", "detector"):
            if getattr(self, key) and (self.data or role == "data"):
                raise ValueError(f"'{key}' does not apply to data")
        if role == "data" and (self.scale != 1 or self.reading.scale_factors):
            raise ValueError("observed data have weight 1, so no 'scale' or 'scale_factors'")
        if role == "data" and self.true_pt != "stored":
            raise ValueError("'true_pt' does not apply to observed data")


Datasets = Annotated[tuple[Dataset, ...], pydantic.Field(min_length=1)]
