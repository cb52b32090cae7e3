"""Every study, by name. A new one is a function of that name from a `Subject`, and a line here.

Studies are imported when they are run, as some need torch or XGBoost.
"""

from dataclasses import dataclass

from hwwbell.errors import HwwbellError
from hwwbell.settings import suggestion

__all__ = ["OF_THE_FIT", "STUDIES", "STUDIES_WITH", "Study", "study_names"]


@dataclass(frozen=True)
class Study:
    """The entry of one study in the catalogue."""

    module: str
    """The module of this package that has the study's function."""
    description: str
    letter: str = ""
    """The study's letter in appendix G of the paper."""
    config: str = "default"
    """The configuration that the command line gives the study if the user names none."""


OF_THE_FIT = {
    "binning": Study(
        "sensitivity", "Z for other numbers of bins and, for I3, other ranges and layouts", "A"
    ),
    "statistics": Study(
        "toy_studies", "the profile and the simple likelihood ratio, asymptotic and by toys", "B"
    ),
    "systematics": Study(
        "systematics", "Z with each kind of systematic alone, added in turn, and left out", "C"
    ),
    "priors": Study("systematics", "Z against the backgrounds' normalisation priors", "D"),
    "luminosity": Study(
        "sensitivity", "Z against luminosity, beside growth as its square root", "E"
    ),
    "ranking": Study(
        "systematics", "what Z gains when each parameter is known, beside its impact on alpha", "F"
    ),
    "goodness": Study("sensitivity", "goodness of fit from toys, for several binnings", "G"),
    "limits": Study(
        "sensitivity", "95% CLs limits on the separable fraction 1 - alpha, with bands", "H"
    ),
    "convergence": Study("toy_studies", "the toys' Z against their number", "I"),
    "bootstrap": Study("systematics", "Z against the number of bootstrap replicas", "J"),
    "templates": Study(
        "systematics", "bootstrap principal components against per-bin factors", "K"
    ),
    "alpha": Study("systematics", "Z against the true alpha, in the paper's scenarios I and II"),
    "calibration": Study(
        "toy_studies", "the true significance of each asymptotic Z, at several states of the null"
    ),
}
"""Each function returns the rows and the plot of one table, whose caption is its docstring."""
OF_THE_EVENTS = {
    "tomography": Study(
        "gell_mann", "the Gell-Mann matrix against theory, under cuts, and with mixed events"
    ),
    "unfolding": Study(
        "unfolding", "the analytic reconstruction's response, and five classical unfoldings"
    ),
    "omnifold": Study(
        "omnifold", "OmniFold's closure, its convergence, and its failure with backgrounds"
    ),
    "ablations": Study("ablations", "the paper's cDDPM, with one setting changed at a time"),
    "bdt": Study("bdt", "architectures, working points, features and biases of the BDT"),
    "smeft": Study("smeft", "observables for anomalous couplings, and expected intervals on them"),
    "open_data": Study(
        "open_data",
        "the configuration open_data beside ATLAS's data and full simulation",
        config="open_data",
    ),
    "ceiling": Study("sensitivity", "Z with categories, and the most that the networks can give"),
    "projections": Study("sensitivity", "Z for Run 3 and the HL-LHC, with their pile-up"),
    "paper": Study("paper", "the paper's tables and figures beside ours", config="paper"),
}
"""Each function gives the study's tables."""
STUDIES = OF_THE_FIT | OF_THE_EVENTS
STUDIES_WITH = {
    "test": [*OF_THE_FIT, "smeft", "ceiling", "projections"],
    "toys": ["statistics", "goodness", "convergence", "calibration", "unfolding"],
    "size": [name for name in OF_THE_EVENTS if name != "open_data"],
}
"""The studies that use each option."""


def study_names(wanted: str) -> list[str]:
    """Return the studies meant by a name, a letter of appendix G, or `all` for those of the fit."""
    if wanted.lower() == "all":
        return list(OF_THE_FIT)
    for name, study in STUDIES.items():
        if wanted.lower() in (name, study.letter.lower() or name):
            return [name]
    raise HwwbellError(f"no study '{wanted}'; {suggestion(wanted, [*STUDIES, 'all'])}")
