"""A whole configuration, and the checks that need more than one of its keys."""

import itertools
import keyword
from typing import Self

import pydantic

from hwwbell.analysis.config.dataset_checks import check_datasets
from hwwbell.analysis.config.keys import STATE, Keys
from hwwbell.analysis.plot_settings import NOISE_LEVEL
from hwwbell.models.inputs import score_input_bins
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.cuts import features_in, overlap
from hwwbell.physics.expressions import CONSTANTS
from hwwbell.physics.features import BUILT_IN, FEATURES, columns_in, in_order
from hwwbell.physics.labels import RANGES
from hwwbell.samples.further_columns import is_truth
from hwwbell.settings import require_known, suggestion

RESERVED = (
    *("score", "count", "event_id", "entry", "weight", "regions", "shift", "factors", "ratios"),
    *("spin", "couplings", "true_i3", "tagged_i3", "true_star_mass", "true_heavy_mass"),
    *("is_scored", "scale_factors", "leptons", "jets", "met_vector", "input"),
    *("weight_dephased", "weight_longitudinal", "weight_product"),
)
"""The names of the other columns in the tables of events, which a user's feature cannot have."""


class Config(Keys):
    """An analysis: its samples, regions, tests and variations.

    The arguments are the top-level keys of a configuration file, each described below and in the
    reference. A `Config` cannot be changed; `load_config` makes one with some keys replaced. In a
    file, `extends: NAME` starts from another file and replaces whole top-level keys, and
    `change_samples` and `change_variations` add, replace or, with null, drop single ones.

    Examples:
        >>> config = hwwbell.load_config("paper")
        >>> isinstance(config, hwwbell.Config), config.signal, config.with_role("background")
        (True, 'hww', ['ww', 'ttbar', 'ztautau'])
        >>> config.regions["signal"].cuts["mll"]
        (0.0, 55.0)
    """

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        _check_samples(self)
        _check_features(self)
        _check_pairs(self, "same_sign", "same_sign", 1, "opposite charges")
        _check_pairs(self, "loose_leptons", "n_loose", 2, "identified leptons")
        check_datasets(self)
        _check_fitted_regions(self)
        _check_tests(self)
        _check_blinding(self)
        _check_plots(self)
        _check_templates(self)
        return self


def _check_samples(config: Keys) -> None:
    """Check the samples' roles, and the settings that depend on a signal's `nulls`."""
    if not config.signals or len(config.with_role("data")) > 1:
        raise ValueError("samples: need one with 'role: signal' and at most one with 'role: data'")
    if len(config.signals) > 1 and any(config.samples[name].nulls for name in config.signals):
        raise ValueError("samples: several signals are reweighted, so none can have 'nulls'")
    if config.samples[config.signal].nulls and config.state:
        raise ValueError("state: needs a signal that can be reweighted; write 'state: null'")
    if config.yields:
        require_known("yields.region", [config.yields.region], config.regions)
        require_known("yields.events", config.yields.events, config.predicted)


def _check_features(config: Keys) -> None:
    """Check the names and formulas of the user's features, and the features that regions use."""
    taken = {*BUILT_IN, *CONSTANTS, *ANGULAR, *RESERVED, f"score_{STATE}"}
    taken |= {f"in_{name}" for name in config.regions} | {f"score_{x.key}" for x in config.tests}
    for name in config.features:
        if name in taken or keyword.iskeyword(name) or not name.isidentifier():
            raise ValueError(f"features.{name}: the name is taken or is no word; use another")
    try:
        in_order(config.features)
    except ValueError as error:
        raise ValueError(f"features: {error}") from error
    for column, name in columns_in(config.features).items():
        if is_truth(column):
            raise ValueError(
                f"features.{name}: '{column}' is known in simulation only, and a feature must "
                "be the same function of data"
            )
        if column in (*ANGULAR, "score"):
            raise ValueError(f"features.{name}: '{column}' is worked out after the features")
    for name, region in config.regions.items():
        used = {f"cuts.{x}": x for x in features_in(region.cuts)} | {"feature": region.feature}
        for key, feature in used.items():
            if feature and feature not in config.feature_names:
                hint = suggestion(feature, config.feature_names)
                raise ValueError(f"regions.{name}.{key}: unknown feature; {hint}")


def _check_fitted_regions(config: Keys) -> None:
    """Fail unless each fit has a signal region, no validation region, and no overlap."""
    for key, regions in config.fitted_regions.items():
        require_known(key, regions, config.regions)
        for name in regions:
            if config.regions[name].role not in ("signal", "control"):
                raise ValueError(f"{key}: '{name}' is a validation region, which is not fitted")
        if all(config.regions[name].role == "control" for name in regions):
            raise ValueError(f"{key}: has no signal region")
        for first, second in itertools.combinations(regions, 2):
            if config.regions[first].overlaps(config.regions[second]):
                raise ValueError(f"{key}: '{first}' and '{second}' overlap")


def _check_tests(config: Keys) -> None:
    """Fail unless each test has a name of its own, a binned observable and a possible null."""
    require_known("observables", config.observables, [*ANGULAR, *config.feature_names])
    taken, nulls = [STATE], config.samples[config.signal].nulls
    for number, test in enumerate(config.tests):
        key = f"tests.{number}"
        require_known(f"{key}.observable", [test.observable], ["score", *config.observables])
        if test.key in taken:
            raise ValueError(f"{key}: the name '{test.key}' is taken; give it another 'name'")
        if test.against == "separable" and config.equal_yields:
            raise ValueError(f"{key}: 'separable' has a free rate, so no 'equal_yields'")
        if nulls and test.against not in nulls:
            raise ValueError(f"{key}.against: the signal has no '{test.against}' in 'nulls'")
        taken.append(test.key)


def _check_plots(config: Keys) -> None:
    """Fail unless all that `plots` names exists, is drawn, and has bins."""
    plots, features = config.plots, [*ANGULAR, *config.feature_names]
    needs_inputs = plots.score_inputs or not {*plots.features, *plots.bins} <= {*features, "score"}
    inputs = [name for name in score_input_bins() if name not in FEATURES] if needs_inputs else []
    for name in set(inputs).intersection(features) if plots.score_inputs else ():
        raise ValueError(f"features.{name}: is also an input of the score to plot; rename it")
    inputs = [name for name in inputs if name not in features]
    require_known("plots.features", plots.features, [*features, "score", *inputs])
    require_known("plots.bins", plots.bins, [*features, *inputs])
    require_known("plots.regions", plots.regions or (), config.regions)
    require_known("plots.variations", plots.drawn(config.variations), config.variations)
    for name in plots.bins.keys() - set(plots.requested):
        raise ValueError(f"plots.bins: '{name}' is not under 'plots.features'")
    if "score" in plots.features and all(test.observable != "score" for test in config.tests):
        raise ValueError("plots.features: no test has the observable 'score'")
    for name in plots.features:
        if name not in (*RANGES, *plots.bins, *config.observables, "score", *inputs):
            raise ValueError(f"plots.bins: give the edges for '{name}'")
    require_known("plots.colours", plots.colours, config.predicted)


def _check_templates(config: Keys) -> None:
    """Fail on a setting under `templates` that could have no effect."""
    cleaning, variations = config.templates, config.variations
    require_known("templates.smooth", cleaning.smoothed(variations), variations)
    require_known("templates.noise", cleaning.judged(variations), variations)
    if cleaning.noise_level != NOISE_LEVEL and not cleaning.noise:
        raise ValueError("templates.noise_level: has no effect without 'noise'")
    if cleaning.is_on and not variations:
        raise ValueError("templates: there are no 'variations' to prune")
    fitted = [config.regions[x] for names in config.fitted_regions.values() for x in names]
    tests_only_score = all(test.observable == "score" for test in config.tests)
    if cleaning.smooth and tests_only_score and not any(region.feature for region in fitted):
        raise ValueError("templates.smooth: only the score is fitted, and it is not smoothed")


def _check_blinding(config: Keys) -> None:
    """Check `unblind` and `inject`, and that blinding takes no data from a control region."""
    if config.inject and config.unblind:
        raise ValueError("inject: replaces the data by pseudo-data, so it cannot go with 'unblind'")
    if not config.with_role("data"):
        if config.unblind:
            raise ValueError("unblind: no sample has 'role: data'")
        return
    if config.unblind and any(own.outside == "rescale" for own in config.observables.values()):
        raise ValueError("unblind: templates with 'outside: rescale' cannot describe data")
    # A fitted control region is compared with simulation, so it must keep all of its data.
    for key, regions in config.fitted_regions.items():
        controls = [name for name in regions if config.regions[name].role == "control"]
        for control, blind in itertools.product(controls, config.blind_regions):
            if config.regions[control].overlaps(config.regions[blind]):
                raise ValueError(
                    f"{key}: the control region '{control}' overlaps '{blind}', a signal "
                    "region of another fit, whose data are blind; keep the two apart with a cut"
                )


def _check_pairs(config: Keys, key: str, feature: str, highest: int, usual: str) -> None:
    """Fail if a region would take same-sign or loose pairs unasked, or a signal region any.

    The preselection keeps such pairs if its setting `key` is on. The `feature` is between 1 and
    `highest` for them, and 0 for ordinary pairs, which the messages describe as `usual`.
    """
    usual_cut = f"'{feature}: [0, 1]'"
    for name, region in config.regions.items():
        place = f"regions.{name}.cuts"
        takes_usual, *takes_extra = (
            overlap(region.cuts, {feature: (value, value + 1e-9)}) for value in range(highest + 1)
        )
        if not getattr(config.preselection, key):
            if not takes_usual:
                raise ValueError(f"{place}: is empty without 'preselection: {key}: true'")
        elif feature not in features_in(region.cuts):
            raise ValueError(
                f"{place}: with 'preselection: {key}', each region must say which pairs it "
                f"takes: {usual_cut} for {usual}, or '{feature}: [1, {highest + 1}]'"
            )
        elif any(takes_extra) and region.role == "signal":
            raise ValueError(f"{place}: a signal region needs {usual}: {usual_cut}")
