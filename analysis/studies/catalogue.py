"""Every study, by name. A new one is a function from a `Subject` to its tables, and a line here.

Studies are imported when they are run, as some need torch or XGBoost.
"""

from dataclasses import dataclass

from hwwbell.analysis.records.study import Plot
from hwwbell.errors import HwwbellError
from hwwbell.settings import suggestion

__all__ = ["LUMINOSITY", "STUDIES", "Study", "study_names"]


@dataclass(frozen=True)
class Study:
    """The entry of one study in the catalogue."""

    function: str
    """The function that computes the study, as 'module.name' in this package."""
    description: str
    plot: Plot | None = None
    """The figure of a study of the fit, whose function returns only the rows of its one table."""
    letter: str = ""
    """The study's letter in appendix G of the paper."""
    options: tuple[str, ...] = ("test",)
    """The options among `test`, `toys` and `size` that the study uses."""
    config: str = "default"
    """The configuration that the command line gives the study if the user names none."""


BOTH = ("projected_z", "expected_z")
TOYS = ("z_from_toys", "z_asymptotic")
LIMITS = ("limit_-2_sigma", "limit_-1_sigma", "limit", "limit_+1_sigma", "limit_+2_sigma")
LUMINOSITY = "Integrated luminosity [fb⁻¹]"
WITH_TOYS, SIZED, SIZED_TEST = ("test", "toys"), ("size",), ("test", "size")
STUDIES = {
    "binning": Study(
        "binning.binning",
        "Z for other numbers of bins and, for I3, other ranges and layouts",
        Plot("binning", BOTH),
        "A",
    ),
    "statistics": Study(
        "toy_studies.statistics",
        "the profile and the simple likelihood ratio, asymptotic and by toys",
        Plot("statistic", TOYS),
        "B",
        WITH_TOYS,
    ),
    "systematics": Study(
        "systematics.waterfall",
        "Z with each kind of systematic alone, added in turn, and left out",
        Plot("source", ("z_alone", "z_cumulative")),
        "C",
    ),
    "priors": Study(
        "systematics.priors",
        "Z against the backgrounds' normalisation priors",
        Plot("prior", ("projected_z",), xlabel="Width of the prior", group="scanned"),
        "D",
    ),
    "luminosity": Study(
        "sensitivity.luminosity",
        "Z against luminosity, beside growth as its square root",
        Plot("luminosity", (*BOTH, "square_root_z"), xlabel=LUMINOSITY, log="x"),
        "E",
    ),
    "ranking": Study(
        "systematics.leave_one_out",
        "what Z gains when each parameter is known, beside its impact on alpha",
        Plot("name", ("z_gain",), "Gain in significance [σ]"),
        "F",
    ),
    "goodness": Study(
        "binning.goodness",
        "goodness of fit from toys, for several binnings",
        Plot("binning", ("p_from_toys", "p_asymptotic"), "p-value"),
        "G",
        WITH_TOYS,
    ),
    "limits": Study(
        "sensitivity.limits",
        "95% CLs limits on the separable fraction 1 - alpha, with bands",
        Plot("luminosity", LIMITS, "Limit on 1 − alpha", LUMINOSITY, log="x"),
        "H",
    ),
    "convergence": Study(
        "toy_studies.toy_convergence",
        "the toys' Z against their number",
        Plot("toys", TOYS, xlabel="Toys", log="x"),
        "I",
        WITH_TOYS,
    ),
    "bootstrap": Study(
        "systematics.bootstrap_size",
        "Z against the number of bootstrap replicas",
        Plot("replicas", ("z",), xlabel="Bootstrap replicas", log="x"),
        "J",
    ),
    "templates": Study(
        "systematics.template_errors",
        "bootstrap principal components against per-bin factors",
        Plot("treatment", ("z",)),
        "K",
    ),
    "alpha": Study(
        "systematics.alpha_scan",
        "Z against the true alpha, in the paper's scenarios I and II",
        Plot("alpha", ("projected_z",), xlabel="True alpha", group="priors"),
    ),
    "calibration": Study(
        "toy_studies.calibration",
        "the true significance of each asymptotic Z, at several states of the null",
        Plot(
            "z_asymptotic",
            ("z_from_toys",),
            "Significance from toys [σ]",
            "Asymptotic significance [σ]",
            group="state",
        ),
        options=WITH_TOYS,
    ),
    "tomography": Study(
        "gell_mann.tomography",
        "the Gell-Mann matrix against theory, under cuts, and with mixed events",
        options=SIZED,
    ),
    "unfolding": Study(
        "unfolding.unfolding",
        "the analytic reconstruction's response, and five classical unfoldings",
        options=("toys", "size"),
    ),
    "omnifold": Study(
        "omnifold.omnifold",
        "OmniFold's closure, its convergence, and its failure with backgrounds",
        options=SIZED,
    ),
    "ablations": Study(
        "ablations.ablations",
        "the paper's cDDPM, with one setting changed at a time",
        options=SIZED,
    ),
    "bdt": Study(
        "bdt.bdt", "architectures, working points, features and biases of the BDT", options=SIZED
    ),
    "smeft": Study(
        "smeft.smeft",
        "observables for anomalous couplings, and expected intervals on them",
        options=SIZED_TEST,
    ),
    "open_data": Study(
        "open_data.open_data",
        "the configuration open_data beside ATLAS's data and full simulation",
        options=(),
        config="open_data",
    ),
    "ceiling": Study(
        "reach.ceiling",
        "Z with categories, and the most that the networks can give",
        options=SIZED_TEST,
    ),
    "projections": Study(
        "reach.projections", "Z for Run 3 and the HL-LHC, with their pile-up", options=SIZED_TEST
    ),
    "paper": Study(
        "paper.paper", "the paper's tables and figures beside ours", options=SIZED, config="paper"
    ),
}


def study_names(wanted: str) -> list[str]:
    """Return the studies meant by a name, a letter of appendix G, or `all` for those of the fit."""
    names = [
        name
        for name, study in STUDIES.items()
        if wanted.lower() in (name, study.letter.lower() or name, "all" if study.plot else name)
    ]
    if not names:
        raise HwwbellError(f"no study '{wanted}'; {suggestion(wanted, [*STUDIES, 'all'])}")
    return names
