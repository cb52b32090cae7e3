"""Results as text, for the terminal."""

import json
from collections.abc import Iterable, Mapping, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column has names, and whose others have numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(header[0]), *(Column(title, justify="right") for title in header[1:])]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    # A number that is cut short or folded would be misread, so a wide table overflows.
    needed = console.measure(table, options=console.options.update(width=1000)).maximum
    console.width = max(console.width, needed)
    console.print(table)


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, float):
        return f"{value:.8g}"
    return "" if value is None else str(value)


def print_fields(content: Mapping[str, object], as_json: bool) -> None:
    """Print names and their values, a pair to a line, or else all as JSON."""
    if as_json:
        print(json.dumps(content))
        return
    for name, value in content.items():
        print(f"{name.replace('_', ' '):<21} {_as_text(value) or '–'}")
