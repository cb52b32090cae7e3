"""A run's yield and impact tables as LaTeX and CSV. A label cannot run a command in either."""

import csv
import io
import re
import unicodedata

from pylatexenc.latexencode import unicode_to_latex

from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report import tables
from hwwbell.analysis.report.labels import MATH, has_math
from hwwbell.analysis.report.tables import Number, NumberTable

FORMULA_STARTS = ("=", "+", "-", "@")
"""A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first."""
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
NOT_IN_MATH = re.compile(r"(?P<base>[^ -~]|(?<!\\)[&%#])(?P<accent>(?!))?")
"""The characters that matplotlib takes in a formula, and LaTeX does not."""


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
    found |= {f"result_{test.name}": tables.difference_table(test) for test in results.tests}
    found["rates"] = tables.rate_table(results)
    found["impacts"] = tables.impact_table(results)
    found["impacts_by_group"] = tables.group_table(results)
    return {name: table for name, table in found.items() if table.rows}


def _latex_character(found: re.Match[str]) -> str:
    """Return a character's command; without one, that of its plainer form, or else '?'."""
    base, plainer = found["base"], unicodedata.normalize("NFKD", found["base"])
    latex = unicode_to_latex(base, unknown_char_warning=False)
    if not (PLAIN_LATEX.fullmatch(base) and latex.isascii()):
        latex = "?" if plainer == base else _latex_text(plainer)
    return rf"{{\{ACCENTS[found['accent']]}{{{latex}}}}}" if found["accent"] else latex


def _latex_text(text: str) -> str:
    return CHARACTER.sub(_latex_character, re.sub(r"\s+", " ", text))


def _latex_label(label: str) -> str:
    """Return a label with its valid formulas as they were typed, and all else escaped."""
    parts = MATH.split(label) if has_math(label) else [label]
    parts[::2] = map(_latex_text, parts[::2])
    parts[1::2] = (NOT_IN_MATH.sub(_latex_character, formula) for formula in parts[1::2])
    return "$".join(parts)


def _latex_number(cell: Number | None) -> str:
    return "$" + r" \pm ".join(cell.rounded()) + "$" if cell else "--"


def as_latex(table: NumberTable) -> str:
    """Return the table as a `tabular` that needs no package."""

    def line(label: str, cells: list[str]) -> str:
        # Without its braces, a label that starts with [ or * would belong to the \\ before it.
        return " & ".join([f"{{{_latex_label(label)}}}", *cells]) + " \\\\\n"

    first, *titles = table.header
    heading = line(first, [_latex_label(title) for title in titles])
    body = "".join(line(label, [_latex_number(x) for x in cells]) for label, cells in table.rows)
    start, end = f"\\begin{{tabular}}{{l{'r' * len(titles)}}}\n", "\\end{tabular}\n"
    return "\\hline\n".join([start, heading, body, end])


def _csv_text(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def as_csv(table: NumberTable) -> str:
    """Return the table as CSV, with all digits. A column's errors follow it in another."""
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
    """Return the content of each table's two files, by their names."""
    found = _tables(results).items()
    latex = {f"{name}.tex": as_latex(table).encode() for name, table in found}
    return latex | {f"{name}.csv": as_csv(table).encode() for name, table in found}
