"""Periods of data taking, each with its own luminosity, reading and corrections."""

from collections.abc import Collection, Sequence
from typing import Annotated

import pydantic

from hwwbell.samples.corrections import AnyCorrection
from hwwbell.samples.datasets import Dataset
from hwwbell.samples.formats.settings import Reading
from hwwbell.settings import Luminosity, Name, Settings, suggestion

__all__ = ["Period", "check_periods"]


class Period(Settings):
    """A period of data taking. Its simulation is scaled to its luminosity."""

    luminosity: Luminosity
    """Per fb."""
    reading: Annotated[Reading, pydantic.AfterValidator(Reading.shared)] = Reading()
    """Its mask, triggers, tagger and so on. These replace single settings of the configuration's
    `reading`, and some file of the period must take each."""
    corrections: dict[Name, AnyCorrection] = {}
    """They add to the configuration's `corrections`, and replace those of the same name."""


def check_periods(key: str, datasets: Sequence[Dataset], periods: Collection[str]) -> None:
    """Fail unless the `datasets`, which add up to one sample, are of the periods and cover all."""
    for number, dataset in enumerate(datasets):
        if dataset.period is None and periods:
            raise ValueError(f"{key}.{number}: needs a 'period'; choose from {', '.join(periods)}")
        if dataset.period and dataset.period not in periods:
            hint = suggestion(dataset.period, periods) if periods else "there are no 'periods'"
            raise ValueError(f"{key}.{number}.period: unknown name '{dataset.period}'; {hint}")
    # A data-driven background needs its data, and the simulation that it subtracts, in each.
    kinds = {dataset.data for dataset in datasets}
    for is_data in sorted(kinds):
        covered = {dataset.period for dataset in datasets if dataset.data == is_data}
        what = "dataset" if len(kinds) == 1 else "data" if is_data else "simulation"
        for period in periods:
            if period not in covered:
                raise ValueError(f"{key}: has no {what} of the period '{period}'")
