"""`tomography`: print the truth-level state of event files."""

import json
from collections.abc import Sequence

from hwwbell.analysis.printing import print_table
from hwwbell.analysis.stages.true_state import CutSampleError, tomography
from hwwbell.samples.sources import Source

__all__ = ["print_tomography"]


def print_tomography(sources: Sequence[Source], as_json: bool) -> None:
    """Print the state's measures and Gell-Mann coefficients, or fail if the events were cut."""
    try:
        state = tomography(sources)
    except CutSampleError as error:
        if as_json:
            print(json.dumps({"skimmed": True, "file": error.path, "cuts": error.cuts}))
        raise
    content = state.as_dict()
    if as_json:
        print(json.dumps(content | {"skimmed": False}))
        return
    print(f"{state.events:,} events")
    measures = [(name, f"{x:.3f} ± {error:.3f}") for name, (x, error) in state.measures().items()]
    print_table(["Measure", "Value"], measures)
    low, high = content["negativity_interval"]
    print(f"The negativity lies between {low:.3f} and {high:.3f}, with at least 68% confidence.")
    rows = [("a", content["a"]), ("b", content["b"])]
    rows += [(f"c{i}j", row) for i, row in enumerate(content["c"], start=1)]
    print_table(["j", *"12345678"], [(name, *(f"{x:.3f}" for x in row)) for name, row in rows])
    largest_error = max(map(max, content["c_error"]))
    print(f"Errors of c are at most {largest_error:.3f}; --json has them all.")
