"""The fitter on workspaces that hwwbell would not write itself, against pyhf and scans."""

import json
from functools import partial

import numpy as np
import pyhf
import pytest
from scipy import stats
from scipy.optimize import minimize
from test_fitter import counting, factor, normsys, workspace

import hwwbell
from hwwbell import HwwbellError
from hwwbell.analysis.commands.workspace_file import observed_discovery
from hwwbell.analysis.stats import model as model_module
from hwwbell.analysis.stats.fitter import MAX_STEPS, covariance, fit
from hwwbell.analysis.stats.model import read_model
from hwwbell.analysis.stats.problem import Problem
from hwwbell.analysis.stats.significance import discovery, null_fit
from hwwbell.analysis.stats.toys import Ensemble, Tally

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": None if data is None else np.array(data).tolist()}


def histosys(name, high, low):
    sides = {"hi_data": np.array(high).tolist(), "lo_data": np.array(low).tolist()}
    return {"name": name, "type": "histosys", "data": sides}


def sample(name, data, *modifiers):
    return {"name": name, "data": np.array(data).tolist(), "modifiers": list(modifiers)}


def with_settings(spec, *settings):
    spec["measurements"][0]["config"]["parameters"] += settings
    return spec


def signal(*data):
    return sample("s", data, factor("alpha"))


def q0(spec):
    return hwwbell.toys(spec, 1)["q0"]


def every_modifier(seed, events=100.0, spread=0.15):
    """Three channels, not in alphabetical order, with every type of modifier and of setting."""
    random = np.random.default_rng(seed)
    bins, lumi = int(random.integers(1, 4)), modifier("lumi", "lumi")

    def yields(size):
        return events * size * random.uniform(0.3, 1.7, bins)

    def errors(name, kind, data):
        return modifier(name, kind, data * random.uniform(0.03, 0.2, bins))

    def shape(name, data):
        return histosys(name, *data * random.uniform(1 - spread, 1 + spread, (2, bins)))

    def rate(name):
        return normsys(name, *random.uniform([1.02, 0.75], [1.3, 0.98]))

    channels = []
    for region in range(3):
        s, a, b, c = map(yields, (0.4 if region < 2 else 0.02, 1, 0.5, 0.5 if region else 2))
        samples = [
            sample(
                "s", s, factor("alpha"), lumi, rate("both"), errors("everywhere", "staterror", s)
            ),
            sample(
                "a", a, lumi, shape("both", a), rate("both"), errors(f"a{region}", "staterror", a)
            ),
            sample("b", b, shape("shape", b), errors(f"b{region}", "shapesys", b), factor("rate")),
            sample("c", c, modifier("free", "shapefactor"), rate(f"norm{region}")),
        ]
        samples[2]["modifiers"].append(errors(f"a{region}", "staterror", b))
        channels.append(samples)
    spec = workspace(channels, bounds=(-2, 8) if seed % 2 else (0, 8))
    for channel, observation, name in zip(
        spec["channels"], spec["observations"], "zxy", strict=True
    ):
        channel["name"] = observation["name"] = name
        observation["data"] = random.poisson(observation["data"]).tolist()
    return with_settings(
        spec,
        {"name": "lumi", "auxdata": [1.1], "sigmas": [0.04], "inits": [1.0], "bounds": [[0.5, 2]]},
        {"name": "everywhere", "sigmas": random.uniform(0.05, 0.2, 3 * bins).tolist()},
        {"name": "b0", "factors": [30.0] * bins, "auxdata": random.poisson(30, bins).tolist()},
        {"name": "shape", "auxdata": [0.4], "bounds": [[-0.5, 0.6]]},
        {"name": "norm1", "inits": [-1.3], "fixed": True},
    )


class Pyhf:
    """pyhf's -2 ln L of a workspace's observations, as a function of our parameters."""

    def __init__(self, spec, model):
        theirs = pyhf.Workspace(spec, validate=False)
        self.pdf = theirs.model(validate=False)
        self.data = np.array(theirs.data(self.pdf), float)
        self.order = [model.names.index(name) for name in self.pdf.config.par_names]

    def __call__(self, parameters):
        return -2 * self.pdf.logpdf(parameters[self.order], self.data)[0]


def lowest(model, start, held):
    """SciPy's minimum of the deviance over yields that are not negative."""
    data = model.observed()

    def expected(x):
        return model.expected(x[None])[0]

    def cost(x):
        return model.deviance(expected(x).clip(1e-12)[None], x[None], data)[0]

    def gradient(x):
        pull = 1 - data.counts[0] / expected(x).clip(1e-12)
        return 2 * (pull @ model.slopes(x) + model.constraints(x[None], data)[1][0])

    found = minimize(
        cost,
        start,
        jac=gradient,
        method="SLSQP",
        bounds=np.where(held, start, [model.lower, model.upper]).T,
        constraints={"type": "ineq", "fun": expected, "jac": model.slopes},
        options={"ftol": 1e-10, "maxiter": 200},
    )
    return found.fun if expected(found.x).min() > -1e-7 else np.inf


@pytest.mark.parametrize("seed", range(6))
def test_every_modifier_and_setting_has_pyhfs_likelihood(seed):
    spec, random = every_modifier(seed), np.random.default_rng(seed)
    model = read_model(spec)
    reference, config = Pyhf(spec, model), Pyhf(spec, model).pdf.config
    assert model.initial[reference.order] == pytest.approx(config.suggested_init())
    assert list(model.fixed[reference.order]) == config.suggested_fixed()
    bounds = np.array([model.lower, model.upper]).T[reference.order]
    assert bounds == pytest.approx(np.array(config.suggested_bounds()))

    scatter = random.normal(size=(4, len(model.names))) * np.where(model.width == 1, 1.5, 0.1)
    points = np.where(model.fixed, model.initial, model.initial + scatter)
    points[0, [model.poi, model.names.index("free[0]")]] = 0
    jacobian = np.array([model.slopes(point) for point in points])
    ours = model.deviance(model.expected(points), points, model.observed())
    assert np.ptp(ours - [reference(point) for point in points]) < 1e-8
    for position, step in enumerate(1e-6 * np.eye(len(model.names))):
        numerical = (model.expected(points + step) - model.expected(points - step)) / 2e-6
        assert jacobian[:, :, position] == pytest.approx(numerical, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_q0_of_every_modifier_is_pyhfs_and_a_scans(seed):
    spec = every_modifier(6 + seed)
    model = read_model(spec)
    found, reference = observed_discovery(model), Pyhf(spec, model)
    options = {"return_fitted_val": True, "tolerance": 1e-10}

    def pyhfs_least(minimise, ours):
        """pyhf can stop in a local minimum, so it tries from its own start and from our result."""
        starts = None, ours.parameters[0, reference.order].tolist()
        return min(minimise(reference.data, reference.pdf, x, **options)[1] for x in starts)

    free = pyhfs_least(pyhf.infer.mle.fit, found.free)
    null = pyhfs_least(partial(pyhf.infer.mle.fixed_poi_fit, 0), found.null)
    assert found.q0[0] == pytest.approx(null - free, abs=1e-3)

    best = found.free.parameters[0, model.poi]
    values = np.r_[np.linspace(0, 4, 9), best]
    scan = [null_fit(model, model.observed(), model.initial, x).deviance[0] for x in values]
    assert min(scan) == pytest.approx(found.free.deviance[0], abs=1e-5)


def test_the_observations_are_fitted_to_the_lower_of_two_minima():
    # Each side of the variation raises another bin, and the slope at 0 leads to the worse side.
    background = sample("b", [1000, 1000], histosys("shape", [1150, 1000], [1000, 1060]))
    spec = workspace([[signal(50, 50), background]], observed=[[1070, 1130]])
    model = read_model(spec)
    reference = Pyhf(spec, model)
    least = min(reference(model.at(alpha=0, shape=x)) for x in np.linspace(-4, 4, 801))
    assert reference(null_fit(model, model.observed()).parameters[0]) > least + 1
    assert reference(observed_discovery(model).null.parameters[0]) == pytest.approx(least, abs=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_nearly_empty_bins_with_large_variations_reach_a_minimum(seed):
    model = read_model(every_modifier(seed, events=0.7, spread=2.5))
    found = discovery(model, model.observed(), model.initial)
    assert found.converged.all()
    is_poi = np.arange(len(model.names)) == model.poi
    for ours, held in ((found.null, model.fixed | is_poi), (found.free, model.fixed)):
        assert ours.deviance[0] < lowest(model, ours.parameters[0], held) + 1e-4


@pytest.mark.parametrize(
    ("signals", "nominal", "high", "low", "observed"),
    [
        ([6, 1], [40, 2], [46, 7], [34, -4], [52, 0]),
        ([4, 0.5], [30, 1], [28, 1.9], [32, 0.1], [50, 0]),
        ([4, 0.5], [30, -1], [28, 2], [32, -4], [45, 1]),
    ],
    ids=["negative variation", "positive variation", "negative nominal"],
)
def test_a_fit_at_the_wall_of_zero_yield_finds_a_grids_minimum(
    signals, nominal, high, low, observed
):
    background = sample("b", nominal, histosys("t", high, low))
    spec = workspace([[signal(*signals), background]], [observed], bounds=(0, 10))
    alpha, theta = np.meshgrid(np.linspace(0, 6, 121), np.linspace(-4, 4, 4001), indexing="ij")
    slope = np.subtract(high, nominal)  # the variations are symmetric, or nearly linear
    points = np.column_stack([alpha.ravel(), theta.ravel()])
    bend = np.where(abs(theta) < 1, (15 * theta**2 - 10 * theta**4 + 3 * theta**6) / 8, abs(theta))
    even = (np.add(high, low) / 2) - nominal
    expected = nominal + points @ [signals, slope - even] + bend.reshape(-1, 1) * even
    allowed = (expected > 0).all(axis=1)
    cost = np.full(len(points), np.inf)
    poisson = expected[allowed] - observed * np.log(expected[allowed])
    cost[allowed] = 2 * poisson.sum(axis=1) + points[allowed, 1] ** 2
    # On the wall the cost rises by up to 20 per unit of theta, whose grid has steps of 0.002.
    assert q0(spec) == pytest.approx(cost.reshape(alpha.shape)[0].min() - cost.min(), abs=0.04)
    assert hwwbell.toys(spec, 100)["failed"] == 0


def test_a_subtracted_sample_keeps_its_mc_error():
    subtracted = sample("minus", [-40], modifier("mc", "staterror", [12]))
    spec = workspace([[signal(50), sample("b", [400]), subtracted]], [[420]])
    shift = np.linspace(-60, 60, 12001)
    null = -2 * stats.poisson.logpmf(420, 360 + shift) + (shift / 12) ** 2
    assert q0(spec) == pytest.approx(null.min() + 2 * stats.poisson.logpmf(420, 420), abs=1e-5)


def test_a_bin_without_background():
    def spec(observed):
        return workspace([[signal(8, 2), sample("b", [40, 0])]], [observed])

    # With the second bin empty, the best alpha solves 50 * 8 / (40 + 8 alpha) = 8 + 2.
    assert q0(spec([50, 0])) == 0
    assert q0(spec([60, 0])) == pytest.approx(2 * (60 * np.log(48 / 40) - 10), abs=1e-5)
    assert hwwbell.toys(spec([60, 0]), 250)["failed"] == 0
    with pytest.raises(HwwbellError, match="region 'r0', bin 1: the expected yield is 0"):
        q0(spec([60, 1]))


@pytest.mark.parametrize("name", ["self", "bootstrap_mu", "rate_", "μ [1]"])
@pytest.mark.parametrize(
    "setting", [{}, {"fixed": True}, {"bounds": [[0.2, 0.9]]}, {"bounds": [[-np.inf, np.inf]]}]
)
def test_any_parameter_of_interest(name, setting):
    spec = workspace([[sample("s", [40], factor(name)), sample("b", [100])]], [[130]])
    spec["measurements"][0]["config"] = {"poi": name, "parameters": [{"name": name, **setting}]}
    assert q0(spec) == pytest.approx(2 * (130 * np.log(1.3) - 30))


def test_a_measurement_is_chosen_and_not_guessed():
    spec = workspace([[signal(30), sample("b", [100], normsys("n", 1.1, 0.9))]])
    loose = q0(spec)
    config = {"poi": "alpha", "parameters": [{"name": "n", "fixed": True}]}
    spec["measurements"].append({"name": "tight", "config": config})
    with pytest.raises(HwwbellError, match=r"choose a measurement .* 'm', 'tight'"):
        q0(spec)
    with pytest.raises(HwwbellError, match="no measurement is called 'other'"):
        hwwbell.toys(spec, 1, measurement="other")
    assert hwwbell.toys(spec, 1, measurement="m")["q0"] == loose
    tight = hwwbell.toys(spec, 1, measurement="tight")["q0"]
    assert tight == pytest.approx(2 * (130 * np.log(1.3) - 30))


def faulty(*modifiers, setting=None, observed=(9, 9)):
    background = sample("b", [8, 8], normsys("theory", 1.1, 0.9), *modifiers)
    spec = workspace([[signal(1, 2), background]], [list(observed)])
    return with_settings(spec, *[setting] if setting else [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "the top level"),
        (faulty(observed=[9]), "observation 'r0' has 1 values for 2 bins"),
        (faulty(observed=[9, -1]), "bin 1: the observed count is -1"),
        (faulty(observed=[9, np.nan]), "observations/0/data/1"),
        (faulty(observed=[9, True]), "observations/0/data/1"),
        (faulty(modifier("x", "staterror", [1])), "'x' has 1 values for 2 bins"),
        (faulty(modifier("x", "overallsys")), "overallsys"),
        (faulty(modifier("x", "normfactor", [1, 1])), "modifiers/1/data"),
        (faulty(modifier("x", "staterror")), "modifiers/1/data"),
        (faulty({"name": "x", "type": "normsys", "data": {"hi": 1.1}}), "modifiers/1/data"),
        (faulty(normsys("x", 1.1, "0.9")), "modifiers/1/data/lo"),
        (faulty(histosys("x", [9, 9], [7])), "'x' has 1 values for 2 bins"),
        (faulty(factor("theory")), "both a normfactor and a normsys"),
        (faulty(normsys("theory", 1.2, 0.8)), "'theory' is given twice"),
        (faulty(modifier("lumi", "lumi")), "'auxdata' and 'sigmas'"),
        (faulty(setting={"name": "theory", "sigmas": [2]}), "normsys, which has no 'sigmas'"),
        (faulty(setting={"name": "theory", "inits": [0, 0]}), "needs 1 'inits'"),
        (faulty(setting={"name": "theory", "inits": [7]}), "outside its bounds"),
        (faulty(setting={"name": "theory", "bounds": [[1, -1]]}), "not a range"),
        (faulty(setting={"name": "theory", "fix": True}), "parameters/1/fix"),
        (faulty(setting={"name": "Theroy", "fixed": True}), "call it 'theory'"),
        (workspace([[signal(1), sample("b", [8])]], bounds=(-3, 0)), "no positive value"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_faulty_workspace_is_refused_with_its_file_and_cause(content, cause, tmp_path):
    path = tmp_path / "mine.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(HwwbellError, match=f"mine.json: .*{cause}"):
        hwwbell.toys(path, 1)


def test_a_setting_left_over_from_pruning_is_harmless():
    assert q0(faulty(setting={"name": "lumi", "auxdata": [1], "sigmas": [0.02]})) == q0(faulty())


def test_toys_of_a_shapesys_are_those_of_a_counted_control_region():
    model = counting([6.0], [4.0], [modifier("side", "shapesys", [4 / 2**0.5])], bounds=(0, 50))
    toys = Ensemble.of(model, model.at(alpha=0)).draw(model, 500, (0,))
    on, off = toys.counts[:, 0], np.round(2 * toys.auxiliary[:, 1], 9)
    assert np.all(off % 1 == 0)
    assert off.mean() == pytest.approx(2, abs=4.5 * (2 / 500) ** 0.5)
    # Li and Ma's formula, for a control region with half of the signal region's background.
    pooled = (on + off) / 3
    li_ma = 2 * sum(
        stats.poisson.logpmf(count, count) - stats.poisson.logpmf(count, share * pooled)
        for count, share in ((on, 2), (off, 1))
    )
    found = discovery(model, toys, model.initial)
    assert found.converged.all()
    assert found.q0 == pytest.approx(np.where(on > 2 * off, li_ma, 0), abs=1e-4)


def test_the_interval_of_a_toy_p_value():
    for reached in (0, 1, 17, 200):
        exact = stats.binomtest(reached, 200).proportion_ci(0.682689492)
        assert Tally(200, reached).interval() == pytest.approx(tuple(exact), abs=1e-8)
    unsure = Tally.of(np.r_[np.zeros(194), np.ones(2), np.full(4, np.nan)], 1).interval()
    assert unsure == (Tally(200, 2).interval()[0], Tally(200, 6).interval()[1])


def test_where_no_toy_gets_there_only_a_bound_is_given():
    found = hwwbell.toys(workspace([[signal(100), sample("b", [100])]]), 500)
    assert found["z"] is found["z_high"] is None
    assert (1 - found["p_value_high"]) ** 500 == pytest.approx(stats.norm.sf(1))
    assert stats.norm.sf(found["z_low"]) == pytest.approx(found["p_value_error"])


@pytest.mark.parametrize("seed", [0, 1])
def test_errors_on_fluctuated_data_are_from_the_curvature_of_pyhfs_likelihood(seed):
    spec = every_modifier(seed, events=30, spread=0.4)
    # A channel with fewer bins, samples and modifiers than the others is padded.
    modifiers = modifier("own", "shapesys", [1.5]), histosys("shape", [9], [7.5]), factor("rate")
    spec["channels"].insert(1, {"name": "w", "samples": [sample("d", [8], *modifiers)]})
    spec["observations"].append({"name": "w", "data": [3]})
    model = read_model(spec)
    data, reference = model.observed(), Pyhf(spec, model)
    best = fit(model, data).checked().parameters
    floating = np.ix_(~model.fixed, ~model.fixed)
    ours = np.linalg.inv(covariance(model, data, best)[0][floating])
    for direction in 1e-4 * np.random.default_rng(0).normal(size=(20, len(ours))):
        step = np.zeros(len(model.names))
        step[~model.fixed] = direction
        rise = reference(best[0] + step) + reference(best[0] - step) - 2 * reference(best[0])
        assert direction @ ours @ direction == pytest.approx(rise / 2, rel=1e-4)


def test_batches_do_not_change_a_fit(monkeypatch):
    model = read_model(every_modifier(2))
    toys = Ensemble.of(model, model.initial).draw(model, 7, (0,))
    together = fit(model, toys)
    monkeypatch.setattr(model_module, "BATCH_SIZE", 300)
    assert len(model.batches(7)) > 2
    assert fit(model, toys).deviance == pytest.approx(together.deviance, abs=1e-6)


def test_a_narrow_curved_valley_is_followed_to_its_end():
    # Bins of 10^8 events pin the product of the two factors, so only the prior moves them along it.
    background = sample("b", [1e8, 3e8], factor("rate"), normsys("n", 1.4, 1 / 1.4))
    model = read_model(workspace([[signal(1e6, 0), background]]))
    found = fit(model, model.observed(), model.at(n=3, rate=1.4**-3)).checked()
    assert found.deviance[0] < 1e-4
    assert found.parameters[0] == pytest.approx(model.initial, abs=0.01)


def test_a_model_that_fits_very_badly_converges():
    # Both variations lower the first bin, whose count is far above it.
    background = sample("b", [200, 50], histosys("t", [150, 60], [20, 45]), normsys("n", 1.1, 0.9))
    other = sample("c", [0, 300], histosys("u", [0, 340], [0, 270]))
    model = read_model(workspace([[signal(1, 0), background, other]], [[3000, 300]]))
    found = null_fit(model, model.observed()).checked()
    is_poi = np.arange(len(model.names)) == model.poi
    assert found.deviance[0] == pytest.approx(lowest(model, model.at(alpha=0), is_poi), abs=1e-3)


def test_a_fit_that_ends_at_zero_yield_does_not_crawl_there(monkeypatch):
    background = sample("b", [30, 0.4], histosys("t", [22, 2.5], [45, -0.4]), factor("rate"))
    other = sample("c", [20, 0.1], histosys("u", [24, 0.9], [19, 0]))
    model = read_model(workspace([[signal(1, 0), background, other]], [[90, 0]]))
    steps, around = [], Problem.around
    monkeypatch.setattr(Problem, "around", lambda *given: steps.append(1) or around(*given))
    found = null_fit(model, model.observed()).checked()
    assert model.expected(found.parameters)[0, 1] < 1e-5 and len(steps) < MAX_STEPS
    assert found.deviance[0] == pytest.approx(
        lowest(model, model.at(alpha=0), model.is_poi), abs=1e-4
    )


def test_a_value_that_no_parameters_allow_has_an_infinite_deviance():
    model = counting([100.0], [300.0], [normsys("n", 1.01, 0.99)])
    found = null_fit(model, model.observed(), value=-4.0)
    assert np.isinf(found.deviance[0]) and not found.converged[0]
