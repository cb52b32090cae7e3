"""The one fitter, held to pyhf and to closed forms."""

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings, strategies as st
from scipy.optimize import minimize
from scipy.stats import norm, poisson

import hwwbell
from hwwbell import HwwbellError
from hwwbell.analysis.stats import fitter
from hwwbell.analysis.stats.model import Data, read_model
from hwwbell.analysis.stats.significance import (
    discovery,
    expected_significance,
    null_fit,
)
from hwwbell.analysis.stats.toys import Ensemble, toy_q0

seeded = settings(derandomize=True, max_examples=10, deadline=None)


def factor(name):
    return {"name": name, "type": "normfactor", "data": None}


def normsys(name, high, low):
    return {"name": name, "type": "normsys", "data": {"hi": high, "lo": low}}


def workspace(channels, observed=None, bounds=(-5, 5)):
    counts = observed or [
        np.sum([x["data"] for x in samples], axis=0).tolist() for samples in channels
    ]
    parameters = [{"name": "alpha", "bounds": [list(bounds)]}]
    return {
        "version": "1.0.0",
        "channels": [{"name": f"r{i}", "samples": samples} for i, samples in enumerate(channels)],
        "observations": [{"name": f"r{i}", "data": x} for i, x in enumerate(counts)],
        "measurements": [{"name": "m", "config": {"poi": "alpha", "parameters": parameters}}],
    }


def counting_workspace(signal, background, modifiers=(), **options):
    samples = [
        {"name": "s", "data": signal, "modifiers": [factor("alpha")]},
        {"name": "b", "data": background, "modifiers": list(modifiers)},
    ]
    return workspace([samples], **options)


def counting(*arguments, **options):
    return read_model(counting_workspace(*arguments, **options))


def random_workspace(seed, bounds=(-5, 5)):
    """Two channels with every modifier that hwwbell emits, all asymmetric."""
    random, channels = np.random.default_rng(seed), []
    for region, bins in enumerate((5, 3)):
        samples = []
        for name, size, factors in (("s", 15, ["alpha"]), ("b", 150, ["rate"]), ("c", 60, [])):
            data = size * random.uniform(0.3, 1.7, bins)
            high, low = (data * random.uniform(0.9, 1.1, (2, bins))).tolist()
            modifiers = [
                *map(factor, factors),
                normsys(f"norm_{name}", *random.uniform([1.02, 0.7], [1.3, 0.98])),
                normsys("shape", *random.uniform(0.95, 1.05, 2)),
                {"name": "shape", "type": "histosys", "data": {"hi_data": high, "lo_data": low}},
            ]
            if name != "s":
                modifiers.append(
                    {"name": f"stat{region}", "type": "staterror", "data": (0.04 * data).tolist()}
                )
            samples.append({"name": name, "data": data.tolist(), "modifiers": modifiers})
        channels.append(samples)
    return workspace(channels, bounds=bounds)


class Reference:
    """pyhf's likelihood of the same workspace, in our order of parameters."""

    def __init__(self, spec, model):
        self.pdf, self.model = pyhf.Workspace(spec).model(), model
        config = self.pdf.config
        self.order = [model.names.index(name) for name in config.par_names]
        self.measured = np.concatenate(
            [self.order[config.par_slice(x)] for x in config.auxdata_order]
        )
        self.regions = [
            [x["name"] for x in spec["channels"]].index(name) for name in config.channels
        ]

    def data(self, toy):
        parts = [toy.counts[span] for span in self.model.predictor.spans]
        return np.concatenate([*(parts[i] for i in self.regions), toy.auxiliary[self.measured]])

    def q0(self, toy):
        def best(start, bounds):
            def cost(x):
                return -2 * self.pdf.logpdf(x, self.data(toy))[0]

            return minimize(
                cost, start, method="SLSQP", bounds=bounds, options={"ftol": 1e-11, "maxiter": 500}
            )

        config = self.pdf.config
        bounds = config.suggested_bounds()
        start, poi = config.suggested_init(), config.poi_index
        for i in np.flatnonzero(config.suggested_fixed()):
            bounds[i] = (start[i], start[i])
        free = best(start, bounds)
        bounds[poi], start[poi] = (0, 0), 0
        return (best(start, bounds).fun - free.fun) * (free.x[poi] > 0)


@seeded
@given(st.integers(0, 10**6))
def test_likelihood_and_gradient_match_pyhf(seed):
    spec, random = random_workspace(seed), np.random.default_rng(seed)
    model = read_model(spec)
    reference, data = Reference(spec, model), model.observed()
    points = model.initial + random.normal(size=(2, len(model.names))) * np.minimum(
        1.3 * model.width, 1.3
    )
    points[:, [model.poi, model.names.index("rate")]] = [[0, 1.1], [1.4, 0.8]]
    jacobian = np.array([model.slopes(point) for point in points])
    expected = model.expected(points)
    ours = model.deviance(expected, points, data)
    theirs = [
        -2 * reference.pdf.logpdf(x[reference.order], reference.data(data[0]))[0] for x in points
    ]
    assert ours[0] - ours[1] == pytest.approx(theirs[0] - theirs[1], abs=1e-7)
    for i, step in enumerate(1e-6 * np.eye(len(model.names))):
        numerical = (model.expected(points + step) - model.expected(points - step)) / 2e-6
        assert jacobian[:, :, i] == pytest.approx(numerical, abs=1e-5)


@pytest.mark.parametrize("bounds", [(-5, 5), (0, 1)])
def test_q0_matches_pyhf_toy_by_toy(bounds):
    spec = random_workspace(3, bounds)
    model = read_model(spec)
    truth = model.at(alpha=0.5)
    beyond_bounds = model.asimov(np.array([model.at(alpha=x) for x in (-0.3, 1.3)]), np.ones(2))
    toys = Data.joined([Ensemble.of(model, truth).draw(model, 10, (1,)), beyond_bounds])
    result, reference = discovery(model, toys), Reference(spec, model)
    assert result.converged.all()
    assert result.q0 == pytest.approx([reference.q0(toys[i]) for i in range(12)], abs=1e-3)
    if bounds == (0, 1):
        assert {0, 1} <= set(result.free.parameters[:, model.poi])


@pytest.mark.parametrize("scale", [1, 1e5])
def test_counting_experiment_even_where_a_p_value_would_overflow(scale):
    s, b = 10 * scale, 100 * scale
    closed_form = np.sqrt(2 * ((s + b) * np.log(1 + s / b) - s))
    model = counting([s], [b])
    assert expected_significance(model)[0] == pytest.approx(closed_form)
    assert discovery(model, model.observed()).significance()[0] == pytest.approx(closed_form)
    assert expected_significance(model, 9 / closed_form**2)[0] == pytest.approx(3)


def test_a_composite_null_is_fitted_to_its_global_minimum():
    # Either rate can mimic the signal with the help of the shared term, one of them more cheaply.
    def rated(name, data, shifted):
        sides = {"hi_data": shifted, "lo_data": (2 * np.array(data) - shifted).tolist()}
        return {
            "name": name,
            "data": data,
            "modifiers": [factor(name), {"name": "t", "type": "histosys", "data": sides}],
        }

    samples = [
        {"name": "s", "data": [0.0, 60.0], "modifiers": [factor("alpha")]},
        rated("rate_a", [30.0, 1.0], [30.0, 13.0]),
        rated("rate_b", [70.0, 1.0], [70.0, -29.0]),
        {"name": "b", "data": [5.0, 100.0], "modifiers": []},
    ]
    model = read_model(workspace([samples]))
    starts = np.array(
        [model.at(alpha=0, rate_a=3, rate_b=0, t=1), model.at(alpha=0, rate_a=0, rate_b=1.4, t=-1)]
    )
    minima = null_fit(model, model.asimov(exposure=np.ones(2)), starts).deviance
    assert abs(minima[0] - minima[1]) > 0.05
    assert expected_significance(model)[0] ** 2 == pytest.approx(minima.min())


def test_a_systematic_makes_the_significance_level_off():
    model = counting([40.0], [100.0], [normsys("norm", 1.1, 1 / 1.1)])
    assert expected_significance(model, 1e6)[0] == pytest.approx(np.log(1.4) / np.log(1.1), 1e-3)


def test_no_sensitivity_gives_zero():
    for model in (
        counting([0.0, 0.0], [50.0, 80.0]),
        counting([5.0, 8.0], [50.0, 80.0], [factor("rate")]),
    ):
        assert expected_significance(model)[0] == 0
        assert discovery(model, model.observed()).significance()[0] == 0


@pytest.mark.parametrize("background", [0.0, -7.0])
def test_a_bin_without_expected_events_is_named(background):
    with pytest.raises(HwwbellError, match="region 'r0', bin 1"):
        expected_significance(counting([5.0, 0.0], [50.0, background]))


def test_a_fit_that_does_not_converge_is_not_a_result(monkeypatch):
    model = read_model(random_workspace(1))
    monkeypatch.setattr(fitter, "MAX_STEPS", 1)
    with pytest.raises(HwwbellError, match="did not converge"):
        expected_significance(model)
    toys = Ensemble(model.observed_counts, model.initial).draw(model, 5, (0,))
    assert np.isnan(toy_q0(model, toys, model.initial)).all()


def test_toys_give_the_exact_poisson_tail():
    spec = counting_workspace([5.0], [10.0], observed=[[15]], bounds=(-1, 9))
    found = hwwbell.toys(spec, 45_000, workers=1)
    assert found["failed"] == 0
    assert found["p_value"] == pytest.approx(poisson.sf(14, 10), abs=4.5 * found["p_value_error"])


def test_toys_give_the_same_q0_as_two_whole_fits():
    model = read_model(random_workspace(4))
    truth = model.at(alpha=0)
    toys = Ensemble.of(model, truth).draw(model, 50, (0,))
    whole = discovery(model, toys, truth)
    assert 0 < np.mean(whole.free.parameters[:, model.poi] < 0) < 1
    assert toy_q0(model, toys, truth) == pytest.approx(whole.q0, abs=1e-5)


def test_toys_depend_on_the_seed_and_not_on_the_workers(client):
    spec = random_workspace(2)
    alone = hwwbell.toys(spec, 1100, seed=4)
    assert hwwbell.toys(spec, 1100, seed=4, cluster=client)["p_value"] == alone["p_value"]
    assert len({hwwbell.toys(spec, 250, seed=seed)["p_value"] for seed in range(7)}) > 1


def test_toys_give_the_gaussian_p_value_of_a_linear_model_with_many_events():
    # Asymptotics need such a model: the asymmetric shapes of `random_workspace` break them.
    signal, background = np.array([600, 200]), np.array([100_000, 100_000])
    shift = np.array([400, 100])
    sides = {"hi_data": (background + shift).tolist(), "lo_data": (background - shift).tolist()}
    shape = {"name": "shape", "type": "histosys", "data": sides}
    found = hwwbell.toys(counting_workspace(signal.tolist(), background.tolist(), [shape]), 4000)
    covariance = np.diag(background) + np.outer(shift, shift)
    p_value = norm.sf(np.sqrt(signal @ np.linalg.solve(covariance, signal)))
    assert found["asymptotic_p_value"] == pytest.approx(p_value, rel=0.01)
    assert found["p_value"] == pytest.approx(p_value, abs=4.5 * found["p_value_error"])
