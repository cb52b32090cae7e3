"""A run's yield and impact tables as LaTeX and CSV. Users' labels stay text in both."""

import csv
import io
import re
import unicodedata

from pylatexenc.latexencode import unicode_to_latex

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report import tables
from hwwbell.analysis.report.tables import Number, NumberTable

__all__ = ["as_csv", "as_latex", "table_files"]

FORMULA_STARTS = ("=", "+", "-", "@")
"""A spreadsheet runs a cell that starts so, unless an apostrophe comes first."""
PLAIN_LATEX = re.compile(
    r"[ -~°±²³µ·¹×ßØøÆæŁłΑ-Ωα-ωϑϕϵℓħ⁰⁴-⁻₀-₋ₐ-ₜ→←↔⇒≤≥≈≃∼≠∓−–—′√∞∑∈⊥∥⊗⊕⟨⟩†‘’“”…]"
)
"""The characters that LaTeX can write without a package. pylatexenc's other commands need some."""
ACCENTS = {
    **{"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0305": "="},
    **{"\u0306": "u", "\u0308": '"', "\u030a": "r", "\u030c": "v", "\u0327": "c"},
}
"""LaTeX's command for each combining character, such as the bar of an antiquark."""
CHARACTER = re.compile(f"(?P<base>.)(?P<accent>[{''.join(ACCENTS)}])?")


def _tables(results: RunRecord) -> dict[str, NumberTable]:
    """Return the run's tables, by the stems of their files."""
    compared = {}
    for test in results.tests:
        compared[f"yields_prefit_{test.name}"] = test.prefit
        compared[f"yields_postfit_{test.name}"] = test.postfit
    if fit := results.control_fit:
        compared["yields_control_fit"] = fit.regions + fit.validation
    found = {name: tables.yield_table(results, x) for name, x in compared.items() if x}
    found["yields"] = tables.region_table(results)
    found["impacts"] = tables.impact_table(results)
    found["impacts_by_group"] = tables.group_table(results)
    return {name: table for name, table in found.items() if table.rows}


def _latex_character(found: re.Match[str]) -> str:
    """A character that has no command becomes its plainer form, or else '?'."""
    base, plainer = found["base"], unicodedata.normalize("NFKD", found["base"])
    latex = unicode_to_latex(base, unknown_char_warning=False)
    if not (PLAIN_LATEX.fullmatch(base) and latex.isascii()):
        latex = "?" if plainer == base else _latex_text(plainer)
    return rf"{{\{ACCENTS[found['accent']]}{{{latex}}}}}" if found["accent"] else latex


def _latex_text(text: str) -> str:
    return CHARACTER.sub(_latex_character, " ".join(text.split()))


def _latex_number(cell: Number | None) -> str:
    return "$" + r" \pm ".join(cell.rounded()) + "$" if cell else "--"


def as_latex(table: NumberTable) -> str:
    """A `tabular` that needs no package."""

    def line(label: str, cells: list[str]) -> str:
        # Without its braces, a label that starts with [ or * would belong to the \\ before it.
        return " & ".join([f"{{{_latex_text(label)}}}", *cells]) + r" \\"

    first, *titles = table.header
    lines = [
        rf"\begin{{tabular}}{{l{'r' * len(titles)}}}",
        r"\hline",
        line(first, [_latex_text(title) for title in titles]),
        r"\hline",
        *(line(label, [_latex_number(cell) for cell in cells]) for label, cells in table.rows),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _csv_text(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def as_csv(table: NumberTable) -> str:
    """Return the table as CSV, with all digits. A column with errors is followed by those
    errors."""
    first, *titles = table.header
    columns: list[list[str | float | None]] = [[first, *(_csv_text(x) for x, _ in table.rows)]]
    for position, title in enumerate(map(_csv_text, titles)):
        cells = [row[position] for _, row in table.rows]
        columns.append([title, *(cell.value if cell else None for cell in cells)])
        errors = [cell.error if cell else None for cell in cells]
        if any(error is not None for error in errors):
            columns.append([f"{title} (error)", *errors])
    text = io.StringIO()
    csv.writer(text).writerows(zip(*columns, strict=True))
    return text.getvalue()


def table_files(results: RunRecord) -> dict[str, bytes]:
    """The content of each table's two files, by their names."""
    return {
        f"{name}.{ending}": written(table).encode()
        for name, table in _tables(results).items()
        for ending, written in (("tex", as_latex), ("csv", as_csv))
    }
