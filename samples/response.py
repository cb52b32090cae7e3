"""What a real detector with pile-up does to events that Delphes simulated without it.

`Response.apply` is a pure function of the event record. Its random numbers come from the event id,
so an event gets the same response in every file, chunk and run, and changes smoothly with the
settings. Momenta are in GeV.

The response is meant for the output of Delphes' ATLAS card, and comes on top of that card's own.
Values marked TUNED make the bundle match ATLAS's full simulation at a pile-up of 23, as
the study `open_data` shows. The others are assumed, and so is every dependence on the pile-up.
"""

from typing import Annotated

import awkward as ak
import numpy as np
import pydantic
import scipy  # its slow submodules load on first use, which most commands never reach

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Objects
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.physics.features import B_JET_PT
from hwwbell.physics.simulated import tag_factor
from hwwbell.samples import record
from hwwbell.settings import Positive, Settings

Probability = Annotated[float, pydantic.Field(ge=0, le=1)]
NotNegative = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]

REFERENCE_PILE_UP = 23.0
"""The pile-up at which the settings are given: about the mean of 2016, as in ATLAS's open data."""
TRACKER_ETA = 2.5
CALORIMETER_ETA = 4.5
SOFTEST_JET = 15.0
SEED_STEP = 0xD1342543DE82EF95
"""The seed times this number is mixed into each event id. All bits change, so that no event gets
the random numbers of another."""
MOST_TAGGED = 0.4
"""No jet is tagged in more than this share of the simulated events; see `Tagging.drawn`."""
ELECTRON, CHARM, BOTTOM = 11, 4, 5


def _draw(event_id: Array, event: Array, stream: Stream, count: int) -> Array:
    """Return `count` uniform numbers for each object, (count, object), from its event's `stream`.

    `event` holds each object's event, in rising order.
    """
    rank = np.arange(len(event)) - np.searchsorted(event, event)
    numbers = np.empty((len(event), count))
    for place in range(rank.max(initial=-1) + 1):
        here = rank == place
        numbers[here] = uniform(event_id[event[here]], stream, count, start=place * count)
    return numbers.T


class LeptonResponse(Settings):
    """The leptons' identification and isolation beyond Delphes' own, and their trigger.

    A lepton is found with the chance `efficiency` x (1 - `loss_at_15_gev` x (pile-up / 23) x
    (15 GeV / pT)). An event triggers if any of its leptons does.
    """

    efficiency: Probability = 1.0
    """The chance to find a lepton of high pT. TUNED: Delphes already loses as many as ATLAS."""
    loss_at_15_gev: Probability = 0.06
    """The further share of 15 GeV leptons that is lost at a pile-up of 23. The loss is
    proportional to pile-up / pT."""
    trigger_pt: Positive = 26.0
    """The pT in GeV above which a lepton can fire the trigger."""
    electron_trigger: Probability = 0.90
    """The chance that an electron above `trigger_pt` fires the trigger."""
    muon_trigger: Probability = 0.80
    """The chance that a muon above `trigger_pt` fires the trigger."""

    def chance_to_find(self, leptons: Objects, crowding: float) -> Array:
        """Return each lepton's chance to be found. `crowding` is the pile-up over the reference."""
        loss = self.loss_at_15_gev * crowding * 15.0 / leptons.pt
        return self.efficiency * np.maximum(1 - loss, 0)

    def chance_to_trigger(self, leptons: Objects, events: int) -> Array:
        """Return each event's chance to trigger: one minus the chance that all its leptons fail."""
        fires = np.where(abs(leptons.label) == ELECTRON, self.electron_trigger, self.muon_trigger)
        fires = fires * (leptons.pt > self.trigger_pt) * (abs(leptons.eta) < TRACKER_ETA)
        all_fail = np.ones(events)
        np.multiply.at(all_fail, leptons.event, 1 - fires)
        return 1 - all_fail


class JetResponse(Settings):
    """The change of the jets' momenta, and the further jets that pile-up adds."""

    offset: NotNegative = 2.5
    """The GeV that are subtracted from each jet's pT, because Delphes' jets are wider than
    ATLAS's: R = 0.6 against 0.4. TUNED."""
    noise: NotNegative = 3.0
    """The width in GeV of the Gaussian noise on a jet's pT, at a pile-up of 23. The width grows as
    the square root of the pile-up."""
    central_rate: NotNegative = 0.10
    """The mean number of pile-up jets above 15 GeV within |eta| < 2.5 that the tracker fails to
    reject, per event at a pile-up of 23. The number is proportional to the pile-up."""
    forward_rate: NotNegative = 0.30
    """The mean number of pile-up jets above 15 GeV at 2.5 < |eta| < 4.5, per event at a pile-up
    of 23. The number is proportional to the pile-up."""
    pile_up_slope: Positive = 7.0
    """The slope s in GeV of the pile-up jets' spectrum, which falls as exp(-pT / s)."""
    max_abs_eta: Positive | None = None
    """Jets beyond this pseudorapidity count in the MET and are then dropped, as in files that hold
    central jets only."""

    def from_collision(self, events: ak.Array, event_id: Array, crowding: float) -> Columns:
        """Return the events' own jets, with `own_pt`: the part of the pT not from pile-up."""
        jets = record.object_columns(events, "jet")
        for_pt, jets["for_tag"] = _draw(event_id, jets["event"], Stream.JET_RESPONSE, 2)
        jets["own_pt"] = jets["pt"] - self.offset
        jets["pt"] = jets["own_pt"] + self.noise * np.sqrt(crowding) * scipy.special.ndtri(for_pt)
        return jets

    def from_pile_up(self, event_id: Array, chance: Array, crowding: float) -> Columns:
        """Return the jets from pile-up. Each event's uniform number `chance` sets their count."""
        poisson = scipy.stats.poisson
        rate = self.central_rate + self.forward_rate
        most = poisson.isf(1e-9, rate * crowding) if rate * crowding else 0
        count = np.searchsorted(poisson.cdf(np.arange(most), rate * crowding), chance)
        event = np.repeat(np.arange(len(event_id)), count)
        for_pt, for_eta, for_phi, for_tag = _draw(event_id, event, Stream.PILE_UP_JETS, 4)

        # Flat in eta within the tracker, and flat at another level beyond it.
        edges = [-CALORIMETER_ETA, -TRACKER_ETA, TRACKER_ETA, CALORIMETER_ETA]
        jets_below = np.cumsum([0, self.forward_rate / 2, self.central_rate, self.forward_rate / 2])
        return {
            "event": event,
            "pt": SOFTEST_JET - self.pile_up_slope * np.log(for_pt),
            "eta": np.interp(for_eta * rate, jets_below, edges),
            "phi": np.pi * (2 * for_phi - 1),
            "flavour": np.zeros(len(event)),
            "own_pt": np.zeros(len(event)),
            "for_tag": for_tag,
        }


class Tagging(Settings):
    """A b-tagging working point: the chance to tag a jet within the tracker, by its flavour."""

    bottom: Probability = 0.85
    """The chance to tag a b jet of high pT."""
    turn_on: NotNegative = 28.0
    """The scale s in GeV with which the chance to tag a b or c jet rises, as tanh(pT / s).
    TUNED."""
    charm: Probability = 0.32
    """The chance to tag a c jet of high pT."""
    light: Probability = 0.03
    """The chance to tag any other jet, at a pile-up of 23. The chance grows as the square root of
    the pile-up."""

    def chance(self, jets: Columns, crowding: float) -> Array:
        """Return each jet's chance to be tagged."""
        flavour, rising = abs(jets["flavour"]), np.tanh(jets["pt"] / max(self.turn_on, 1e-9))
        by_flavour = np.select(
            [flavour == BOTTOM, flavour == CHARM],
            [self.bottom * rising, self.charm * rising],
            self.light * np.sqrt(crowding),
        )
        return by_flavour * (abs(jets["eta"]) < TRACKER_ETA)

    def drawn(self, jets: Columns, crowding: float) -> tuple[Array, Array]:
        """Return whether each jet is tagged, and the factor that this puts on its event's weight.

        Few top quarks escape tagging, and those are the ones that look like the signal. So a jet
        that would veto its event, with a chance p above q = `MOST_TAGGED`, is tagged with the
        chance q. The weight makes up for it: p / q if it is tagged, and else (1 - p) / (1 - q).
        """
        chance = np.minimum(self.chance(jets, crowding), 1)
        is_lowered = (chance > MOST_TAGGED) & (jets["pt"] > B_JET_PT)
        is_tagged = jets["for_tag"] < np.where(is_lowered, MOST_TAGGED, chance)
        return is_tagged, np.where(is_lowered, tag_factor(is_tagged, MOST_TAGGED, chance), 1)


class Met(Settings):
    """The missing momentum as ATLAS builds it: from leptons, jets, and the tracks of the rest."""

    jet_pt: Annotated[float, pydantic.Field(ge=SOFTEST_JET)] = 20.0
    """The pT in GeV above which a jet, even one from pile-up, enters the MET as measured."""
    soft_response: Probability = 0.7
    """The share of the remaining recoil that enters the MET. Tracks miss neutral particles.
    TUNED."""
    noise: NotNegative = 9.0
    """The width in GeV of the Gaussian noise on each component of the MET, at a pile-up of 23. The
    width grows as the square root of the pile-up. TUNED."""

    def rebuilt(self, before: Array, leptons: Columns, jets: Columns) -> Array:
        """Return each event's MET without the noise, from the MET `before`, both as px + i py.

        MET = -(leptons) - (jets above `jet_pt`) - `soft_response` x (soft recoil), where the soft
        recoil is what the leptons and those jets leave unbalanced of the MET `before`.
        """

        def total(objects: Columns, pt: Array) -> Array:
            event, phi, size = objects["event"], objects["phi"], len(before)
            px, py = (np.bincount(event, pt * part(phi), size) for part in (np.cos, np.sin))
            return px + 1j * py

        counted, of_leptons = jets["pt"] > self.jet_pt, total(leptons, leptons["pt"])
        soft_recoil = -before - of_leptons - total(jets, counted * jets["own_pt"])
        return -of_leptons - total(jets, counted * jets["pt"]) - self.soft_response * soft_recoil


class Response(Settings):
    """The effects of pile-up, trigger and b-tagging that are added to events from Delphes.

    Values marked TUNED make the bundled events match ATLAS's full simulation. The others are
    assumed.
    """

    pile_up: Annotated[float, pydantic.Field(ge=0, le=250)] = REFERENCE_PILE_UP
    """The mean number of collisions in a bunch crossing."""
    seed: Annotated[int, pydantic.Field(ge=0, le=2**31)] = 0
    """The seed of the random numbers. Another seed gives each event other pile-up, noise and
    tags."""
    met: Met = Met()
    """How the missing momentum is built."""
    leptons: LeptonResponse = LeptonResponse()
    """The efficiency of the leptons' identification and of the trigger."""
    jets: JetResponse = JetResponse()
    """The change of the jets' momenta, and the jets from pile-up."""
    tagging: Tagging = Tagging()
    """The b-tagging working point, whose tags replace the events' own."""

    @property
    def crowding(self) -> float:
        """The pile-up divided by `REFERENCE_PILE_UP`."""
        return self.pile_up / REFERENCE_PILE_UP

    def _leptons(self, events: ak.Array, event_id: Array) -> tuple[Columns, Array]:
        """Return the leptons that are found, and the factor on each event's weight.

        An event that loses one of only two leptons is of no use, so that loss lowers its weight
        and costs no simulated events. Losing one of three can make an event pass, so it is drawn.
        """
        leptons = record.leptons(events)
        chance = self.leptons.chance_to_find(leptons, self.crowding)
        is_drawn = leptons.count(len(events))[leptons.event] > 2
        (for_loss,) = _draw(event_id, leptons.event, Stream.LEPTON_LOSS, 1)
        is_found = ~is_drawn | (for_loss < chance)

        factor = self.leptons.chance_to_trigger(leptons[is_found], len(events))
        np.multiply.at(factor, leptons.event[~is_drawn], chance[~is_drawn])
        return record.rows(record.object_columns(events, "lepton"), is_found), factor

    def _jets(self, events: ak.Array, event_id: Array, for_pile_up: Array) -> Columns:
        """Return the jets that are measured, with their new tags and those tags' `tag_weight`."""
        own = self.jets.from_collision(events, event_id, self.crowding)
        extra = self.jets.from_pile_up(event_id, for_pile_up, self.crowding)
        jets = {name: np.concatenate([own[name], extra[name]]) for name in extra}
        jets = record.rows(jets, jets["pt"] > SOFTEST_JET)
        jets["btag"], jets["tag_weight"] = self.tagging.drawn(jets, self.crowding)
        return jets

    def apply(self, events: ak.Array) -> ak.Array:
        """Return the simulated events, in the same order, as this detector would record them.

        `weight` gains the efficiencies, and `generator_weight` keeps what it was without them.
        The truth and any further columns stay as they are.
        """
        event_id = record.flat(events["event_id"]).astype(np.uint64)
        event_id = event_id ^ np.uint64(self.seed * SEED_STEP % 2**64)
        for_x, for_y, for_pile_up = uniform(event_id, Stream.PILE_UP, 3).T
        leptons, efficiency = self._leptons(events, event_id)
        jets = self._jets(events, event_id, for_pile_up)
        np.multiply.at(efficiency, jets["event"], jets["tag_weight"])

        met = record.flat(events["met_pt"]) * np.exp(1j * record.flat(events["met_phi"]))
        normal = scipy.special.ndtri(for_x) + 1j * scipy.special.ndtri(for_y)
        met = self.met.rebuilt(met, leptons, jets)
        met += self.met.noise * np.sqrt(self.crowding) * normal

        fields = {name: events[name] for name in events.fields} | {
            "generator_weight": record.generator_weight(events),
            "weight": record.flat(events["weight"]) * efficiency,
            "met_pt": np.abs(met).astype(np.float32),
            "met_phi": np.angle(met).astype(np.float32),
        }
        jets = record.rows(jets, np.abs(jets["eta"]) < (self.jets.max_abs_eta or np.inf))
        stored = {name: jets[name].astype(like.dtype) for name, like in record.no_jets().items()}
        return record.assemble(leptons, stored, fields)
