"""Columns by name from CSV files, as programs and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

from hwwbell.errors import HwwbellError
from hwwbell.samples.formats.columns import Batch, InputTable, Ranges

HEADER_BYTES, HEADER_LINES = 2**16, 100
USUAL_DELIMITERS = ",;\t"
NULLS = ConvertOptions().null_values
SCIENTIFIC = r"\.(?P<decimals>\d{2,})[eE]\+?(?P<exponent>\d+)$"
"""A number in scientific notation with two or more decimals, which may have lost digits. R writes
a round number with one decimal, as in 1.2e+07, and that is exact."""


def _words(cells: list[str]) -> int:
    """Return the number of cells that could be a column's name."""
    return sum(cell.strip()[:1].isalpha() for cell in cells)


def _header(head: bytes, delimiters: str) -> tuple[list[str], int, str]:
    """Return the header's names, its line number and its delimiter.

    The header is the first line with the most names in it. A title, a comment or a row has fewer.
    """
    lines = re.split(r"\r\n?|\n", head.decode("utf-8-sig", "replace"))[:HEADER_LINES]
    splits = (
        (next(csv.reader([line.lstrip("# ")], delimiter=delimiter)), number, delimiter)
        for number, line in enumerate(lines, start=1)  # NumPy writes its header as a comment
        for delimiter in delimiters
    )
    return max(splits, key=lambda split: _words(split[0]))


class Csv(InputTable):
    """A text table with a header line. It is streamed, and rows with no content are skipped."""

    is_sequential = True

    def __init__(self, from_start: Callable[[], Any], delimiter: str | None) -> None:
        self.from_start, head = from_start, from_start().read(HEADER_BYTES)
        self.names, self.header_line, self.delimiter = _header(head, delimiter or USUAL_DELIMITERS)
        if _words(self.names) < 2 or "\0" in "".join(self.names):
            split = f"'{delimiter}'" if delimiter else "commas, semicolons or tabs"
            raise HwwbellError(
                "is not ROOT, Parquet or LHE, and does not start with a UTF-8 header of names "
                f"split by {split}; for another separator, set 'reading: delimiter'"
            )
        for name, count in Counter(name.strip().lower() for name in self.names).items():
            if name and count > 1:
                raise HwwbellError(f"has two columns named '{name}'")
        self.schema = pa.schema((str(place), pa.string()) for place in range(len(self.names)))

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        """Yield blocks of rows as text, so that an unused column may hold anything."""
        reading = ReadOptions(column_names=self.schema.names, use_threads=False)
        reading.skip_rows = self.header_line
        parsing = ParseOptions(delimiter=self.delimiter, invalid_row_handler=self._skip_if_blank)
        as_text = ConvertOptions(
            column_types=self.schema, strings_can_be_null=True, check_utf8=False
        )
        for block in open_csv(self.from_start(), reading, parsing, as_text):
            filled = np.any([column.is_valid() for column in block.columns], axis=0)
            yield block if filled.all() else block.filter(filled)

    def _skip_if_blank(self, row: Any) -> str:
        return "error" if row.text.replace(self.delimiter, "").strip() else "skip"

    @cached_property
    def rows(self) -> int:
        """The number of entries, which takes a pass over the file."""
        return sum(len(block) for block in self._blocks())

    def batches(self, ranges: Ranges) -> Iterator[Batch]:
        """Yield a batch for each of the rising `ranges`, in one pass over the file."""
        blocks, held, first_held = self._blocks(), list[pa.RecordBatch](), 0
        for start, stop in ranges:
            while first_held + sum(map(len, held)) < stop:
                held.append(next(blocks))
                while held and first_held + len(held[0]) <= start:
                    first_held += len(held.pop(0))
            cells = pa.Table.from_batches(held, self.schema).slice(start - first_held, stop - start)
            read, exact = cache(partial(self._numbers, cells)), partial(self._whole_numbers, cells)
            yield Batch(self, start, stop, read, read_whole_numbers=exact)

    def _text(self, cells: pa.Table, name: str) -> pa.Array:
        text = pc.utf8_trim_whitespace(cells[self.names.index(name)]).combine_chunks()
        return pc.if_else(pc.is_in(text, pa.array(NULLS)), None, text)

    def _numbers(self, cells: pa.Table, name: str) -> ak.Array:
        """Return a column's numbers. An empty cell is NaN, and flags may be True and False."""
        text = self._text(cells, name)
        try:
            if len(text) and str(text[0]).lower() in ("true", "false"):
                text = text.cast(pa.bool_())
            return ak.Array(text.cast(pa.float64()).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid as error:
            raise HwwbellError(
                f"column '{name}': {error}; a number has a decimal point, and no commas or units"
            ) from error

    def _whole_numbers(self, cells: pa.Table, name: str) -> ak.Array:
        """Return a column of whole numbers exactly, or fail if digits were lost in saving it."""
        text = self._text(cells, name)
        if not text.null_count and pc.all(pc.ascii_is_decimal(text)).as_py():
            return ak.Array(text.cast(pa.uint64()).to_numpy())
        parts = pc.extract_regex(text, SCIENTIFIC)
        exponent = pc.struct_field(parts, "exponent").cast(pa.int64())
        rounded = text.filter(pc.less(pc.utf8_length(pc.struct_field(parts, "decimals")), exponent))
        if len(rounded):
            raise HwwbellError(
                f"column '{name}' has {rounded[0]}, a number whose last digits are lost, as a "
                "spreadsheet saves it; events can then not be told apart, so write all digits"
            )
        return self._numbers(cells, name)
