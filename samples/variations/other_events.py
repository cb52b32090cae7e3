"""Variations for which other events are read: from other files, or from other trees."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import pydantic

from hwwbell.samples.datasets import Dataset, Datasets
from hwwbell.samples.variations.kinds import OtherEvents
from hwwbell.settings import Name


class OtherFiles(OtherEvents):
    """A systematic variation given by other files for one sample."""

    kind: Literal["files"]
    sample: Name
    """The sample that the files stand for."""
    up: Datasets
    """The datasets that replace all of the sample's own."""
    down: tuple[Dataset, ...] = ()
    """The datasets downwards; the mirror image of `up` by default."""
    shape_of: tuple[Name, ...] = ()
    """The samples that the files simulate together, in the Standard Model. With these, the files
    need no truth and their rate does not count. In each region, `sample` is multiplied in every
    spin state by the files' shape over the shape of these samples, but by 2 at most."""

    default_group = "theory"

    @property
    def compared_samples(self) -> tuple[str, ...]:
        """The samples with whose shape the files are compared."""
        return self.shape_of

    @pydantic.model_validator(mode="before")
    @classmethod
    def _of_one_sample(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "sample" not in given:
            return given
        if given.get("periods") or list(given.get("samples") or ()) not in ([], [given["sample"]]):
            raise ValueError("'files' takes one 'sample', and each dataset names its 'period'")
        return given | {"samples": [given["sample"]]}

    @property
    def changes_data(self) -> bool:
        """True, because other files can stand for a sample of any kind."""
        return True

    def other_datasets(self, nominal: Sequence[Dataset]) -> list[Sequence[Dataset]]:
        """Return the datasets of each side that has any."""
        return [side for side in (self.up, self.down) if side]

    def in_period(self, period: str, nominal: Mapping[str, Sequence[Dataset]]) -> Self:
        """Return the variation with the sample's nominal datasets in all other periods."""
        others = [each for each in nominal.get(self.sample, ()) if each.period != period]
        sides = {
            name: (*(each for each in datasets if each.period == period), *others)
            for name, datasets in {"up": self.up, "down": self.down}.items()
            if datasets
        }
        return self.model_copy(update=sides)


class OtherTrees(OtherEvents):
    """A shift for which every simulated file has further trees, as ATLAS's ntuples do."""

    kind: Literal["trees"]
    up: Annotated[str, pydantic.Field(min_length=1)]
    """The tree that is read in the place of the nominal one."""
    down: Annotated[str, pydantic.Field(min_length=1)] | None = None
    """The tree of the shift downwards; the mirror image of `up` by default."""

    keeps_normalisation = True  # so a tree with fewer or more events changes the rate

    def other_datasets(self, nominal: Sequence[Dataset]) -> list[Sequence[Dataset]]:
        """Return the sample's datasets with each side's tree in those that the shift changes."""

        def with_tree(dataset: Dataset, tree: str) -> Dataset:
            reading = dataset.reading.model_copy(update={"tree": tree})
            return dataset.model_copy(update={"reading": reading})

        return [
            [with_tree(each, tree) if self.changes(each, {}) else each for each in nominal]
            for tree in filter(None, (self.up, self.down))
        ]
