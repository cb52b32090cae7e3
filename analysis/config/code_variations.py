"""Find the variations of the user's `calibrate` functions, by trying them on their first events."""

from hwwbell.analysis.config.keys import Keys
from hwwbell.errors import HwwbellError
from hwwbell.files import checksum
from hwwbell.processors.user_code import run_code
from hwwbell.samples import record
from hwwbell.samples.datasets import Dataset
from hwwbell.samples.patterns import list_files
from hwwbell.samples.sources import opened


def _tried(config: Keys, sample: str, dataset: Dataset) -> dict[str, str]:
    """Try a dataset's function on its first events, and return each variation's kind by its name.

    The function's `Code` keeps the variations' names, and hashes of the momenta and weights.
    """
    if not (code := config.code_of(dataset)):
        return {}
    is_data = dataset.data or sample not in config.predicted
    for path in list_files(dataset.files):
        with opened(path, dataset.reading.over(config.reading_of(dataset.period))) as file:
            if not file.table.rows:
                continue
            batch, given = run_code(code, file, file.table.probe, sample, dataset, is_data)
            batches = [batch, *(side for sides in given.shifts.values() for side in sides)]
            values = [record.flat(x[key]) for x in batches for key in file.layout.momentum_columns]
            values += [x for sides in given.ratios.values() for x in sides]
        code.outcomes += [checksum(x.tobytes()) for x in (*values, given.weight) if x is not None]
        code.variations |= {*given.ratios, *given.shifts}
        kinds = dict.fromkeys(given.ratios, "calibrated_weights")
        kinds |= {} if is_data else dict.fromkeys(given.shifts, "calibrated_shift")
        return kinds if sample in config.predicted else {}
    return {}


def code_variations(config: Keys) -> dict[str, dict[str, object]]:
    """Return the settings of each variation of the user's code that the configuration lacks."""
    samples: dict[tuple[str, str], dict[str, None]] = {}
    for sample, settings in config.samples.items():
        for dataset in settings.datasets:
            for found in _tried(config, sample, dataset).items():
                samples.setdefault(found, {})[sample] = None
    stated: set[tuple[str, str]] = {
        (vars(x)["name"], x.kind) for x in config.variations.values() if "name" in vars(x)
    }
    for name, kind in stated - samples.keys():
        raise HwwbellError(f"variations: no 'calibrate' function gives a {kind} '{name}'")
    added: dict[str, dict[str, object]] = {}
    for (name, kind), own in samples.items():
        if (name, kind) not in stated:
            if name in config.variations or name in added:
                raise HwwbellError(f"calibrate: gives the variation '{name}', whose name is taken")
            added[name] = {"kind": kind, "name": name, "samples": list(own)}
    return added
