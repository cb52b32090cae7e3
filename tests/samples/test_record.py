"""The checksums of event tables."""

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest

import hwwbell
from hwwbell.samples import record


@pytest.mark.parametrize("compact", [False, True])
def test_a_flipped_bit_is_an_error_or_changes_nothing(tmp_path, compact):
    random, path = np.random.default_rng(0), tmp_path / "table.parquet"
    table = ak.Array(
        {"event_id": np.arange(30), "lepton_pt": record.as_lists(random.random((30, 2)))}
    )
    record.write_table(path, table, {"sum_of_weights": 1234.5}, compact=compact)
    whole, metadata, refused = path.read_bytes(), record.read_metadata(path), 0
    for position in random.choice(len(whole), 300, replace=False):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        try:
            found = record.read_table(str(path)).tolist(), record.read_metadata(path)
        except hwwbell.HwwbellError as error:
            assert "table.parquet" in str(error)
            refused += 1
        else:
            assert found == (table.tolist(), metadata)
    assert refused > 100  # the values alone are over a third of the file


def test_a_table_that_a_user_edits_with_pyarrow_is_not_called_damaged(tmp_path):
    path = tmp_path / "table.parquet"
    record.write_table(path, ak.Array({"weight": np.ones(5)}), {"cross_section": 2})
    pq.write_table(pq.read_table(path).slice(0, 3), path)
    assert len(record.read_table(str(path))) == 3
    assert record.read_metadata(path)["cross_section"] == 2
