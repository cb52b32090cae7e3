"""The releases of open data in releases.yaml, and which of their datasets some files belong to."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from hwwbell.analysis.commands.file_names import DATA, era_of
from hwwbell.analysis.config import load_config
from hwwbell.errors import naming
from hwwbell.samples.formats.opening import open_table
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.locations import open_bytes
from hwwbell.settings import Settings
from hwwbell.yaml_files import read_yaml


class Known(Settings):
    """A public dataset, or several that each store their own normalisation."""

    sample: str | None = None
    """The sample that the dataset is part of. Without a sample, the dataset is left out."""
    matches: str | None = None
    """A regular expression for the dataset's name or number; by default its key in the table."""
    cross_section: float | None = None
    """The cross section in pb, unless the files store it."""
    luminosity: float | None = None
    """The luminosity of a period of data, per fb, if it is published."""
    instead_of: str | None = None
    """Another dataset of the same process, which is preferred if both are given."""
    left_out: str = "another dataset has the same process"
    """The reason that `init` gives if it leaves the dataset out."""


class Release(Settings):
    """A release of open data."""

    title: str
    extends: str
    """The shipped configuration that has the release's selection."""
    signature: str
    """A regular expression that the path of at least one file must contain."""
    column: str
    """A column that the release's files have, and those of the other releases lack."""
    eras: list[str] | None = None
    """If set, a file whose path names any other era shows that the files are not the open data."""
    form: str
    """A regular expression for a path, in which {} stands for what a dataset `matches`."""
    dataset_name: str
    """A regular expression for the part of a path by which an unknown dataset is named."""
    collections: list[str] = []
    """The skims, named in each file's name, that keep every event with two leptons."""
    is_beside_bundled: bool = False
    """Whether the signal, and each background without files, is the bundled one."""
    luminosity: float
    """The luminosity of all of the release's data, per fb."""
    luminosity_error: float
    """The relative uncertainty of the luminosity."""
    data_files: int | None = None
    """The number of files of data, if a period has several."""
    samples: dict[str, dict[str, object]]
    """The keys of each sample in a configuration, but for its `datasets`."""
    measured_pt: list[str] = []
    """The samples whose datasets get `true_pt: measured`."""
    datasets: dict[str, Known]

    def dataset_of(self, path: str) -> str | None:
        """Return the key of the dataset that a path names. The innermost name counts."""
        forms = {x: self.form.format(known.matches or x) for x, known in self.datasets.items()}
        matches = {name: re.search(form, path, re.IGNORECASE) for name, form in forms.items()}
        starts = {name: match.start() for name, match in matches.items() if match}
        return max(starts, key=starts.__getitem__, default=None)

    def has_file(self, path: str, stated: Reading) -> bool:
        """Say whether a file has the release's `column`. Its name alone may be a coincidence."""
        reading = stated.over(load_config(self.extends).reading)
        with naming(path):
            if reading.delimiter == " ":  # a table with commas would not even open
                with open_bytes(path) as text:
                    return self.column.encode() in text.readline().split()
            with open_table(path, reading) as table:
                return self.column in table


RELEASES = [Release(**x) for x in read_yaml(Path(__file__).with_name("releases.yaml")).values()]


@dataclass(frozen=True)
class SortedFiles:
    """Files of one release, by dataset."""

    release: Release
    known: dict[str, list[str]]
    """The paths of each dataset that is in the release's table, by its key there."""
    unknown: dict[str, list[str]]
    """The paths of each other dataset, by the name in its paths."""

    @property
    def used(self) -> dict[str, Known]:
        """The datasets that have files, but for those that are left out."""
        given = {name: x for name, x in self.release.datasets.items() if name in self.known}
        return {name: x for name, x in given.items() if x.sample and x.instead_of not in given}

    @property
    def missing(self) -> dict[str, Known]:
        """The datasets that the analysis needs, and for which no file was given."""
        covered = {*self.known, *(known.instead_of for known in self.used.values())}
        needed = {name: x for name, x in self.release.datasets.items() if not x.instead_of}
        return {name: x for name, x in needed.items() if x.sample and name not in covered}

    @property
    def data(self) -> list[str]:
        """The paths of all recorded data."""
        periods = [name for name, known in self.used.items() if known.sample == DATA]
        return [path for name in periods for path in self.known[name]]

    @property
    def luminosity(self) -> float | None:
        """The luminosity of the given periods per fb, if it is known. Without data it is all."""
        periods = [known.luminosity or 0 for known in self.used.values() if known.sample == DATA]
        if not periods or all(known.sample != DATA for known in self.missing.values()):
            return self.release.luminosity
        return round(sum(periods), 3) or None

    def notes(self) -> Iterator[str]:
        """Yield a sentence for each way in which the files differ from the whole release."""
        release = self.release
        for name in self.unknown:
            yield f"Unknown dataset {name}: fill in or delete its sample."
        for name in sorted(self.known.keys() - self.used.keys()):
            yield f"Left out {self.known[name][0]} and its like: {release.datasets[name].left_out}."
        if self.missing:
            yield f"No files were given of {', '.join(self.missing)}."
        if release.data_files and len(self.data) not in (0, release.data_files):
            yield f"Check 'luminosity': all data together have {release.data_files} files."
        names = [PurePath(path).name for name in self.used for path in self.known[name]]
        wanted = "|".join(rf"\.{collection}\." for collection in release.collections)
        if other := next((name for name in names if not re.search(wanted, name)), None):
            yield f"{other} may lack dilepton events: use {' or '.join(release.collections)}."


def sorted_files(paths: list[str], reading: Reading) -> SortedFiles | None:
    """Sort files into the datasets of their release, or return None if they are no open data."""
    for release in RELEASES:
        if not any(re.search(release.signature, path, re.IGNORECASE) for path in paths):
            continue
        eras = {era_of(path.lower().split("/")[::-1]) for path in paths} - {None}
        known, unknown = defaultdict(list), defaultdict(list)
        for path in paths:
            if dataset := release.dataset_of(path):
                known[dataset].append(path)
            else:
                name = re.search(release.dataset_name, path)
                unknown[name[0] if name else str(PurePath(path).parent)].append(path)
        is_of_its_time = not release.eras or eras <= set(release.eras)
        if known and is_of_its_time and release.has_file(next(iter(known.values()))[0], reading):
            return SortedFiles(release, dict(known), dict(unknown))
    return None
