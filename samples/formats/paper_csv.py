"""The CSV files of the authors of arXiv:2605.19754.

Leptons are numbered by pT, separately at truth and detector level. The files have no jets and no
usable flavours: lepton 1 is taken as the electron.
"""

from functools import partial

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array, Columns, concatenated
from hwwbell.physics.detector import delta_phi
from hwwbell.samples import record
from hwwbell.samples.formats import flat
from hwwbell.samples.formats.columns import Batch, Header, InputTable, Layout
from hwwbell.samples.formats.settings import Momentum, Reading
from hwwbell.samples.formats.values import RowView


def _columns(name: str, suffix: str = "") -> Momentum:
    return Momentum.model_validate({f"p{axis}": f"p_{name}_{axis}{suffix}" for axis in "xyz"})


def _mismatch(measured: list[Columns], true: list[Columns]) -> Array:
    """Return the sum of the distances in delta R between measured leptons and `true` partners."""
    distances = [
        np.hypot(seen["eta"] - partner["eta"], delta_phi(seen["phi"], partner["phi"]))
        for seen, partner in zip(measured, true, strict=True)
    ]
    return np.nansum(distances, axis=0)


def _truth(batch: Batch, measured: list[Columns], first_is_positive: Array) -> Columns:
    """Return the record's truth fields, with the true leptons ordered by their charge."""
    if "p_l_1_x_truth" not in batch.table:
        return {}
    suffix = "_truth" if "p_v_1_x_truth" in batch.table else ""
    first, second = ((_columns(f"l_{n}", "_truth"), _columns(f"v_{n}", suffix)) for n in (1, 2))
    true = [RowView.of_events(batch).optional_momenta(lepton, 1) for lepton, _ in (first, second)]

    # The charge is given for the measured leptons, so the true ones are matched to them in angle.
    same_order = _mismatch(measured, true) <= _mismatch(measured, true[::-1])
    true_first_is_positive = first_is_positive == same_order
    straight, swapped = (
        flat.true_leptons(batch, dict(zip(record.TRUTH_LEPTONS, order, strict=True)), 1)
        for order in ((*first, *second), (*second, *first))
    )
    return {x: np.where(true_first_is_positive, straight[x], swapped[x]) for x in straight}


def _convert(batch: Batch, reading: Reading) -> ak.Array:
    """Return a batch as the event record, with the weight 1 for every event."""
    events = RowView.of_events(batch)
    first_is_positive = np.isin(events.values("Event.Type"), reading.first_lepton_positive or ())
    first_charge = np.where(first_is_positive, 1, -1)
    measured = [events.optional_momenta(_columns(f"l_{n}"), 1) for n in (1, 2)]
    leptons = concatenated(measured)
    leptons["event"] = np.tile(np.arange(len(batch)), 2)
    leptons["pdg"] = np.concatenate([-11 * first_charge, 13 * first_charge]).astype(np.int8)
    met = events.momenta(Momentum(px="mpx", py="mpy"), 1)
    fields = {
        "event_id": batch.entries,
        "weight": np.ones(len(batch)),
        "met_pt": met["pt"],
        "met_phi": met["phi"],
        **_truth(batch, measured, first_is_positive),
    }
    return record.assemble(record.rows(leptons, leptons["pt"] > 0), record.no_jets(), fields)


def recognise(table: InputTable, reading: Reading) -> Layout | None:
    """Recognise a table by the authors' lepton columns."""
    if "p_l_1_x" not in table:
        return None
    charges_known = reading.first_lepton_positive is not None
    fix = "'reading: first_lepton_positive' must say for which Event.Type lepton 1 is positive"
    header = Header(
        "paper_csv",
        unusable=None if charges_known else fix,
        numbered=False,
        has_event_numbers=False,
        metadata={"charges_known": charges_known},
    )
    momenta = ["mpx", "mpy", *(f"p_l_{n}_{axis}" for n in (1, 2) for axis in "exyz")]
    convert = partial(_convert, reading=reading)
    return Layout(lambda: header, convert, ["first_lepton_positive"], momentum_columns=momenta)
