"""Every study, by name. A new one is a function from a `Subject` to rows, and a line here."""

from hwwbell.analysis.studies import binning, sensitivity, systematics, toy_studies
from hwwbell.analysis.studies.subject import Study
from hwwbell.errors import HwwbellError
from hwwbell.settings import suggestion

__all__ = ["STUDIES", "study_names"]

BOTH = ("projected_z", "expected_z")
TOYS = ("z_from_toys", "z_asymptotic")
LIMITS = ("limit_-2_sigma", "limit_-1_sigma", "limit", "limit_+1_sigma", "limit_+2_sigma")
STUDIES = {
    "binning": Study(binning.binning, "binning", BOTH, "A"),
    "statistics": Study(toy_studies.statistics, "statistic", TOYS, "B"),
    "systematics": Study(systematics.waterfall, "source", ("z_alone", "z_cumulative"), "C"),
    "priors": Study(systematics.priors, "prior", ("projected_z",), "D", group="scanned"),
    "luminosity": Study(
        sensitivity.luminosity, "luminosity", (*BOTH, "square_root_z"), "E", log="x"
    ),
    "ranking": Study(systematics.leave_one_out, "name", ("z_gain",), "F"),
    "goodness": Study(binning.goodness, "binning", ("p_from_toys", "p_asymptotic"), "G"),
    "limits": Study(sensitivity.limits, "luminosity", LIMITS, "H", log="x"),
    "convergence": Study(toy_studies.toy_convergence, "toys", TOYS, "I", log="x"),
    "bootstrap": Study(systematics.bootstrap_size, "replicas", ("z",), "J", log="x"),
    "templates": Study(systematics.template_errors, "treatment", ("z",), "K"),
    "alpha": Study(systematics.alpha_scan, "alpha", ("projected_z",), group="priors"),
    "calibration": Study(toy_studies.calibration, "z_asymptotic", ("z_from_toys",), group="state"),
}


def study_names(wanted: str) -> list[str]:
    """The studies meant by a name, by the paper's letter, or by `all`."""
    names = [
        x for x, study in STUDIES.items() if wanted.lower() in ("all", x, study.letter.lower() or x)
    ]
    if not names:
        raise HwwbellError(f"no study '{wanted}'; {suggestion(wanted, [*STUDIES, 'all'])}")
    return names
