"""A run as a HEPData submission: its tables, and the likelihood of each test."""

import contextlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import hepdata_lib
from hepdata_lib import Submission, Uncertainty, Variable

from hwwbell.analysis.records.comparisons import Comparison
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.records.tests import TestResult
from hwwbell.analysis.report import tables, wording
from hwwbell.analysis.report.labels import DATA_NAMES, WORDS, Labels, has_math
from hwwbell.analysis.report.tables import Number, NumberTable
from hwwbell.analysis.results import Results
from hwwbell.errors import HwwbellError
from hwwbell.physics.labels import axis_label, symbol, unit

SUBMISSION = "submission.yaml"
CHECKSUMS = "hwwbell-export.json"
"""The export's list of its files. HEPData refuses a file that the submission does not name."""
MISSING = "-"
"""HEPData's mark for a cell without a value."""
MAX_NAME_LENGTH = 64
DIGITS = 7

MAX_CORRELATED = 100
"""The most parameters in the table of correlations, which has a row for each pair. HEPData refuses
a table of over 10 MB."""
CORRELATIONS = "correlations.json"
DESCRIPTIONS = WORDS["hepdata"]

Sheet = tuple[str, str, list[Variable]]
"""One table of the submission: its name, description and variables."""


def _text(text: str) -> str:
    """Escape dollar signs that enclose no valid formula, since HEPData typesets LaTeX."""
    return text if has_math(text) else text.replace("$", r"\$")


def _rows(name: str, values: Iterable, *, binned: bool = False, units: str = "") -> Variable:
    """Return an independent variable, which says what each row of a table is."""
    return Variable(name, is_binned=binned, units=units, values=list(values))


def _column(name: str, numbers: Iterable[Number | float | None]) -> Variable:
    """Return a dependent variable: one column of a table, with its errors."""
    cells = [x if x is None or isinstance(x, Number) else Number(x) for x in numbers]
    variable = Variable(_text(name), is_independent=False, is_binned=False)
    variable.values = [cell.value if cell else MISSING for cell in cells]
    if any(cell and cell.error for cell in cells):
        uncertainty = Uncertainty("total")
        uncertainty.values = [cell.error or 0 if cell else 0 for cell in cells]
        variable.add_uncertainty(uncertainty)
    return variable


def _sheet(name: str, kind: str, table: NumberTable | list[Variable], **facts: object) -> Sheet:
    """Return a table with the description of its `kind`, into which `facts` are filled."""
    if isinstance(table, NumberTable):
        (first, *titles), columns = table.header, zip(*(x for _, x in table.rows), strict=True)
        labels = _rows(first, [_text(label) for label, _ in table.rows])
        table = [labels, *map(_column, titles, columns)]
    return name, DESCRIPTIONS[kind].format(**facts), table


def _significances(tests: Sequence[TestResult], labels: Labels) -> Sheet:
    """Return the table of each test's significances. A withheld one is left out."""
    columns: dict[str, list[Number | float | None]] = {
        "Expected Z": [test.expected_z for test in tests],
        "Projected Z": [Number(test.projected_z, test.projected_z_error) for test in tests],
        "Luminosity for 3 sigma [1/fb]": [test.luminosity_3sigma for test in tests],
        "Luminosity for 5 sigma [1/fb]": [test.luminosity_5sigma for test in tests],
    }
    if seen := [test.observed for test in tests if test.observed]:
        columns["Observed Z"] = [observed.z for observed in seen]
        columns["Observed alpha"] = [Number(x.alpha, x.alpha_error) for x in seen]
        columns["Goodness of fit"] = [observed.goodness_of_fit for observed in seen]
    known = [_column(name, own) for name, own in columns.items() if set(own) != {None}]
    names = _rows("Test", map(labels.test, tests))
    return _sheet("Significances", "significances", [names, *known])


def _distribution(name: str, stage: str, shown: Comparison, labels: Labels) -> Sheet:
    """Return the table of one distribution. Asimov data are no measurement, and are left out."""
    edges, observable = shown.edges, shown.observable
    if observable == "score":
        variables = [_rows(axis_label(observable), range(len(edges) - 1))]
    else:
        name_of_rows = symbol(observable) if unit(observable) else labels.axis(observable)
        variables = [_rows(name_of_rows, pairwise(edges), binned=True, units=unit(observable))]
    if shown.data and shown.data_kind == "observed":
        variables.append(_column("Data", shown.data))
    predictions = [(labels.samples[sample], own) for sample, own in shown.samples.items()]
    for title, own in [("Total", shown.total), *predictions]:
        variables.append(_column(title, map(Number, own.values, own.errors)))
    if shown.null:
        variables.append(_column("Total under the null", shown.null))
    name = f"{name} {shown.region} {observable}"
    return _sheet(name, "distribution", variables, region=labels.region(shown.region), stage=stage)


def _fit_sheets(results: RunRecord, test: TestResult, labels: Labels) -> Iterator[Sheet]:
    """Yield a test's yields and distributions, and after unblinding the fitted ones too."""
    stages, label = [("Pre-fit", "before the fit", test.prefit)], labels.test(test)
    if test.observed:
        stages.append(("Post-fit", "after the fit", test.postfit))
        yield _sheet(f"Result {test.name}", "result", tables.difference_table(test), test=label)
    for name, stage, regions in (x for x in stages if x[2]):
        table = tables.yield_table(results, regions, asimov=False)
        yield _sheet(f"{name} yields {test.name}", "yields", table, test=label, stage=stage)
        for region in (x for x in regions if x.observable != "count"):
            of_test = f"{stage} of the test {test.name}"
            yield _distribution(f"{name} {test.name}", of_test, region, labels)


def _headline_sheets(results: RunRecord, test: TestResult, labels: Labels) -> Iterator[Sheet]:
    """Yield the impacts, the likelihood scan and the correlations of the first test."""
    fitted = f"in the test {test.name}, fitted to {DATA_NAMES[test.data_kind]}"
    sheet = partial(_sheet, fitted=fitted)
    yield sheet("Impacts", "impacts", tables.impact_table(results))
    yield sheet("Impacts by group", "groups", tables.group_table(results))
    if scan := test.alpha_scan:
        variables = [_rows("alpha", scan.alpha), _column("-2 Delta ln L", scan.deviance)]
        yield sheet("Likelihood scan", "scan", variables)
    if test.correlations:
        correlations = test.correlations.strongest(MAX_CORRELATED)
        names = [_text(labels.parameter(name)) for name in correlations.names]
        variables = [
            _rows("First parameter", [first for first in names for _ in names]),
            _rows("Second parameter", names * len(names)),
            _column("Correlation", [x for row in correlations.matrix for x in row]),
        ]
        counts = {"shown": len(names), "all": len(test.correlations.names)}
        yield sheet("Correlations", "correlations", variables, **counts)


def _sheets(results: RunRecord) -> Iterator[Sheet]:
    """Yield all tables of the submission. A table has no rows if the run lacks its numbers."""
    labels = Labels(results, str)
    yield _significances(results.tests, labels)
    yield _sheet("Fitted rates", "rates", tables.rate_table(results))
    yield from _headline_sheets(results, results.headline, labels)
    yield _sheet("Expected events", "expected", tables.region_table(results))
    for test in results.tests:
        yield from _fit_sheets(results, test, labels)
    for shown in results.data_mc:
        yield _distribution("Distribution", "before any fit", shown, labels)
    if (fit := results.control_fit) and fit.regions[0].data_kind == "observed":
        fitted = tables.yield_table(results, fit.regions + fit.validation, asimov=False)
        yield _sheet("Control-region fit", "control_fit", fitted)


def _table(number: int, sheet: Sheet, results: RunRecord) -> hepdata_lib.Table:
    name, description, variables = sheet
    # The number keeps names apart that were cut short, or that differ in case alone.
    table = hepdata_lib.Table(f"{number} {name}"[:MAX_NAME_LENGTH])
    table.description, table.location = _text(description), "results.json of hwwbell"
    table.keywords["reactions"] = ["P P --> HIGGS X", "HIGGS --> W+ W-"]
    if energy := results.provenance.configuration.plots.energy:
        table.keywords["cmenergies"] = [1000 * energy]
    for variable in variables:
        variable.digits, variable.zero_uncertainties_warning = DIGITS, False
        if not variable.is_independent:
            variable.add_qualifier("Luminosity", results.luminosity, "1/fb")
        table.add_variable(variable)
    return table


def hepdata_files(results: Results) -> dict[str, bytes]:
    """Return the content of the submission's files, by their names."""
    record, submission, files = results.record, Submission(), {}
    if record.headline.data_kind == "injected":
        raise HwwbellError(f"{results.folder}: is an injection test, which is not for HEPData")
    submission.comment = _text(" ".join(wording.headline(record)))
    for number, sheet in enumerate((x for x in _sheets(record) if x[2][0].values), start=1):
        submission.add_table(_table(number, sheet, record))
    for test in record.tests:
        name = f"workspace_{test.name}.json"
        files[name] = json.dumps(results.read_workspace(test.name)).encode()
        observations = DATA_NAMES[test.data_kind]
        description = f"The pyhf likelihood of the test {test.name}, with {observations}."
        if any(min(channel.workspace_scale or [1]) < 1 for channel in test.channels):
            description += " Its largest bins are scaled down, at the same total error."
        submission.add_additional_resource(description, name, file_type="HistFactory")
    if correlations := record.headline.correlations:
        files[CORRELATIONS] = correlations.model_dump_json().encode()
        submission.add_additional_resource("The whole correlation matrix.", CORRELATIONS)
    submission.add_additional_resource("The checksums of these files.", CHECKSUMS)

    # hepdata_lib also writes an archive into the working directory, where it may replace a user's.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        submission.create_files("tables", validate=False)
        return files | {path.name: path.read_bytes() for path in Path("tables").iterdir()}
