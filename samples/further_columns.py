"""The further columns of a file that the user's own features are made of."""

import re

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.features import BUILT_IN
from hwwbell.samples.formats.columns import Batch, Layout
from hwwbell.samples.formats.values import event_values, split_index
from hwwbell.settings import suggestion

TRUTH_WORDS = {"true", "truth", "gen", "generator", "mc", "lhe", "htxs", "trueflav"}
TRUTH_COLUMNS = re.compile(
    r"gen(weight|part|jet|met|missinget|dressed|vis|isolated|vtx|proton|ttbar).*|lhe(part|pdf|scale"
    r"|reweighting|weight).*|psweight|mcweight|weight|particle\..*|(event|weight|weightlhef|rwgt)\..*"
    r"|pileup_(npu|ntrueint|sum.oot|gpudensity|pudensity|pthatmax)"
    r"|.*(hadron|parton)flavour|jet_flavour|jet.*\.flavor.*|p_v_[12]_.*",
    re.IGNORECASE,
)
"""Matches the truth columns of NanoAOD, Delphes, ATLAS Open Data, the paper authors' CSV and
hwwbell's own tables."""
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def is_truth(name: str) -> bool:
    """Say whether a column's name marks it as truth, as `GenMET_pt` and `met_true` do."""
    column = name.partition("[")[0]
    words = {word.lower() for word in WORD.findall(column)}
    return bool(words & TRUTH_WORDS or TRUTH_COLUMNS.fullmatch(column))


def measured_column(name: str, batch: Batch, layout: Layout, *, momenta_move: bool) -> Array:
    """Return each event's value in a column that data have too.

    With `momenta_move`, the dataset's momenta are corrected or shifted, and a column that holds one
    of them is refused, because it would not follow.
    """
    column, _ = split_index(batch.table, name)
    if column not in batch.table and (hint := suggestion(name, BUILT_IN)).endswith("?"):
        raise HwwbellError(f"has no column '{column}', nor is it a feature; {hint}")
    spelling = batch.table.column(column).lower()
    if is_truth(batch.table.column(column)) or spelling in layout.truth_columns:
        raise HwwbellError(f"its column '{column}' is truth, which data do not have")
    if momenta_move and spelling in layout.momentum_columns:
        raise HwwbellError(
            f"its column '{column}' would not follow the variations and corrections of that "
            "momentum; use a built-in name, such as leading_pt, leading_jet_pt or met"
        )
    return event_values(batch, name).astype(np.float64)
