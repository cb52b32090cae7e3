"""The wording and tables that the terminal and the page share."""

from html import escape
from typing import Any

__all__ = [
    "BUNDLE_LIMITS",
    "as_html",
    "cutflow_rows",
    "headline",
    "limits",
    "sample_labels",
    "significance_table",
    "study_table",
]

Results = dict[str, Any]
BUNDLE_LIMITS = (
    "The bundled events are a leading-order fast simulation of gluon fusion, with no pile-up, "
    "fake leptons, Wt or other dibosons."
)


def sample_labels(results: Results) -> dict[str, str]:
    """What each sample is called in figures and tables."""
    samples = results["provenance"]["configuration"]["samples"]
    return {name: sample["label"] or name for name, sample in samples.items()}


def cutflow_rows(results: Results, region: str) -> list[tuple[str, dict[str, float]]]:
    """Each step up to `region`, with the events of each sample."""
    steps = [*results["cutflow"][""].items(), *results["cutflow"].get(region, {}).items()]
    rows = [(name, {sample: pair[0] for sample, pair in counts.items()}) for name, counts in steps]
    if results["provenance"]["configuration"]["regions"][region]["bdt"]:
        rows.append(("BDT", results["yields"][region]))
    return rows


def _luminosity(value: float | None) -> str:
    return "never" if value is None else f"{float(f'{value:.3g}'):,g}"


def significance_table(results: Results) -> tuple[list[str], list[list[str]]]:
    """The header and a row for each test."""
    header = ["Test", "Projected Z", "With MC stats", "Noise floor", "3σ [fb⁻¹]", "5σ [fb⁻¹]"]
    rows = []
    for test in results["tests"]:
        versions = {test["name"]: test}
        if "calibrated" in test:
            versions = {test["name"]: test | test["calibrated"], "↳ asymptotic": test}
        for name, numbers in versions.items():
            z = [f"{numbers[key]:.2f}" for key in ("projected_z", "expected_z", "noise_floor")]
            rows.append([name, *z, *(_luminosity(numbers[f"luminosity_{n}sigma"]) for n in (3, 5))])
    return header, rows


def study_table(rows: list[dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """The header and the cells of a study's rows."""

    def cell(value: Any) -> str:
        return (
            "–"
            if value is None
            else f"{float(f'{value:.3g}'):g}"
            if isinstance(value, float)
            else str(value)
        )

    return list(rows[0]) if rows else [], [[cell(x) for x in row.values()] for row in rows]


def as_html(header: list[str], rows: list[list[str]]) -> str:
    """A table for a notebook."""
    lines = [("th", header), *(("td", row) for row in rows)]
    cells = ("".join(f"<{tag}>{escape(x)}</{tag}>" for x in line) for tag, line in lines)
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in cells) + "</table>"


def headline(results: Results) -> list[str]:
    """The answer, a sentence at a time."""
    test = results["tests"][0]
    z, how = test | test.get("calibrated", {}), ", calibrated with toys" * ("calibrated" in test)
    sentences = [
        f"At {results['luminosity']:g} fb⁻¹ the '{test['null']}' null is expected to be rejected "
        f"at {z['projected_z']:.1f}σ (projected{how}; {z['expected_z']:.1f}σ with the MC "
        f"statistics of these samples). Rejecting it shows {test['shows']}."
    ]
    reached = [
        f"{n}σ at {_luminosity(z[f'luminosity_{n}sigma'])} fb⁻¹"
        for n in (3, 5)
        if z[f"luminosity_{n}sigma"] is not None
    ]
    sentences.append(f"The projection reaches {' and '.join(reached) or '3σ at no luminosity'}.")
    if observed := test.get("observed"):
        fit = f"goodness of fit p = {observed['goodness_of_fit']:.2g}"
        sentences.append(
            f"No observed significance: the entangled model does not fit the data ({fit})."
            if observed["z"] is None
            else f"Observed: {observed['z']:.1f}σ ({fit})."
        )
    return sentences


def limits(results: Results) -> list[str]:
    """What the result rests on."""
    config = results["provenance"]["configuration"]
    patterns = [
        x for sample in config["samples"].values() for d in sample["datasets"] for x in d["files"]
    ]
    sentences = [
        "W decays are taken to follow the Standard Model: this is no loophole-free Bell test."
    ]
    if any(pattern.startswith("bundled:") for pattern in patterns):
        sentences.append(BUNDLE_LIMITS)
    preselected = list(results["cutflow"][""].values())[-1]
    for name in config["samples"]:
        if not preselected.get(name, [0])[0]:
            sentences.append(
                f"No event of '{name}' is preselected: check its triggers and identification."
            )
    for path, cause in results["provenance"]["skipped_files"].items():
        sentences.append(f"Skipped {path}: {cause}.")
    sentences += results["provenance"].get("model_warnings", [])
    if config["yields"]:
        sentences.append(
            "Yields are those stated in the configuration, not those of the cross sections."
        )
    return sentences
