"""Formulas and cuts, against plain NumPy."""

import itertools

import numpy as np
import pytest

import hwwbell
from hwwbell.physics.cuts import overlap
from hwwbell.physics.expressions import evaluate, names_in

A, B = np.random.default_rng(0).normal(size=(2, 200))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-a**2 + 3 * b / 2 - pi", -(A**2) + 1.5 * B - np.pi),
        ("0 < a <= 1 or not b > -1", ((A > 0) & (A <= 1)) | (B <= -1)),
        ("(a > 0) + (b > 0)", 1.0 * (A > 0) + (B > 0)),
        ("a > 0 and b > 0 and a > b", (B > 0) & (A > B)),
        ("where(a > 0, log(a), max(a, b))", np.where(A > 0, np.log(abs(A)), np.maximum(A, B))),
        ("delta_phi(4 * a, b)", np.angle(np.exp(1j * (4 * A - B)))),
        ("a > 0  # it's a's sign\n# and b's\nand column('#b') > 0  # too\n", (A > 0) & (B > 0)),
        ("9**9**9**9", np.full(200, np.inf)),
    ],
)
def test_a_formula_is_its_arithmetic(formula, expected):
    np.testing.assert_allclose(
        evaluate(formula, {"a": A, "b": B, "#b": B}.get, 200), expected, atol=1e-12
    )


def test_columns_may_have_any_name():
    assert names_in("Jet.PT[1] + x[0] * column('a b') + x[0]") == ["Jet.PT[1]", "x[0]", "a b"]


@pytest.mark.parametrize(
    "formula",
    [
        *("open('x')", "a.sum()", "(1).real", "[x for x in a]", "lambda: 1", "'a' * 9", "a[b]"),
        *("a = 1", "(a := 1)", "a; b", "a ^ 2", "a && b", "sqrt(a, b)", "abs(x=a)", "a in b", ""),
        *("-" * 900 + "a", "a+" * 600 + "a", "1j"),
    ],
    ids=lambda formula: formula[:16],
)
def test_anything_but_arithmetic_is_refused(formula):
    with pytest.raises(hwwbell.HwwbellError, match=r"features\.mine: "):
        hwwbell.load_config(features={"mine": formula})


@pytest.mark.parametrize(
    ("features", "message"),
    [
        *(
            ({"x": f"met - {column}"}, "known in simulation only")
            for column in ("true_pt", "GenMET_pt", "Pileup_nTrueInt", "Jet_hadronFlavour[0]")
        ),
        ({"x": "Particle.PT[0]"}, "known in simulation only"),
        ({"x": "y", "y": "x"}, "need each other"),
        ({"x": "i3"}, "after the features"),
        *(({name: "met"}, "is taken") for name in ("mll", "weight", "score", "or", "in_wide")),
    ],
)
def test_features_that_cannot_be_are_refused(features, message):
    with pytest.raises(hwwbell.HwwbellError, match=message):
        hwwbell.load_config(features=features)


def test_overlaps_with_or_are_those_of_a_grid_of_events():
    random, grid = np.random.default_rng(1), list(itertools.product(range(6), repeat=2))

    def windows():
        names = random.permutation(["x", "y"])[: random.integers(1, 3)]
        return {name: tuple(sorted(random.choice(7, 2, replace=False))) for name in names}

    def holds(cuts, point):
        return all(
            any(holds(each, point) for each in cut)
            if name == "or"
            else cut[0] <= point["xy".index(name)] < cut[1]
            for name, cut in cuts.items()
        )

    for _ in range(300):
        first, second = (windows() | {"or": (windows(), windows())} for _ in range(2))
        assert overlap(first, second) == any(holds(first, x) and holds(second, x) for x in grid)
