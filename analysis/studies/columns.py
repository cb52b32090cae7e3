"""Between a table's rows and its columns."""

from collections.abc import Iterable, Mapping

from hwwbell.analysis.records.study import Rows

__all__ = ["lookup", "rows_of"]


def rows_of(columns: Mapping[str, Iterable[object]], **fixed: object) -> Rows:
    """The rows of equally long `columns`. Each row begins with the `fixed` values."""
    return [
        {**fixed, **dict(zip(columns, values, strict=True))}
        for values in zip(*columns.values(), strict=True)
    ]


def lookup(rows: Rows, column: str, *, by: str) -> dict[str, float]:
    """The numbers in one `column`, by the text in another."""
    return {row[by]: row[column] for row in rows}
