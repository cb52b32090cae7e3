"""The formulas that users write in a configuration, such as `abs(leading_eta) < 1 and met > 30`.

Python only parses a formula. `_value` walks its syntax tree, and knows nothing but arithmetic,
comparisons and the `FUNCTIONS`, so a configuration cannot run code. Every value is an array of
float64, in which true is 1 and false is 0.
"""

import ast
import collections
import functools
import itertools
import re
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import pydantic
from numpy.typing import ArrayLike

from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import delta_phi
from hwwbell.settings import suggestion

MAX_LENGTH = 1000
MAX_DEPTH = 60
TOO_DEEP = f"the formula is nested more deeply than {MAX_DEPTH} levels"
TEXT_OR_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|#[^\r\n]*""")
"""Matches a quoted column name, which may hold a #, or a comment up to the end of its line."""


def _is_true(values: Array) -> Array:
    """Return the mask of the true values. NaN, which stands for a missing object, is false."""
    return np.abs(values) > 0


def _where(test: Array, if_true: Array, if_false: Array) -> Array:
    return np.where(_is_true(test), if_true, if_false)


ONE_ARGUMENT = (
    *("abs", "sign", "floor", "sqrt", "exp", "log", "log10", "isnan"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan"),
)
FUNCTIONS: dict[str, tuple[Callable[..., Array], int]] = {
    **{name: (getattr(np, name), 1) for name in ONE_ARGUMENT},
    **{name: (getattr(np, name), 2) for name in ("arctan2", "hypot", "minimum", "maximum")},
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "delta_phi": (delta_phi, 2),
    "where": (_where, 3),
}
"""The functions that a formula may call, each with the number of its arguments."""
OPERATORS: dict[type, Callable[..., Array]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: lambda values: ~_is_true(values),
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
CONSTANTS = {"pi": np.pi}
HINTS: dict[type, str] = {
    ast.BitXor: "write a power as a ** b",
    ast.BitAnd: "write 'and' for &",
    ast.BitOr: "write 'or' for |",
    ast.Invert: "write 'not' for ~",
    ast.IfExp: "write where(test, a, b)",
}


def _column_name(node: ast.AST) -> str | None:
    """Return the name in `met`, `Jet_pt[0]`, Delphes' `ScalarHT.HT[0]` or `column("any name")`."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name("column"), [ast.Constant(str(name))], []):
            return name
        case ast.Attribute(owner, part) if prefix := _column_name(owner):
            return f"{prefix}.{part}"
        case ast.Subscript(owner, ast.Constant(int(index))) if prefix := _column_name(owner):
            return f"{prefix}[{index:d}]"
    return None


def _not_arithmetic(node: ast.AST) -> ValueError:
    hint = HINTS.get(type(node), "it has only numbers, names, arithmetic and comparisons")
    return ValueError(f"a formula cannot hold '{ast.unparse(node) or type(node).__name__}'; {hint}")


def _operator(node: ast.AST) -> Callable[..., Array]:
    if type(node) not in OPERATORS:
        raise _not_arithmetic(node)
    return OPERATORS[type(node)]


@np.errstate(all="ignore")  # where(x > 0, log(x), 0) works out both sides
def _value(node: ast.AST, value_of: Callable[[str], ArrayLike], depth: int = 0) -> ArrayLike:
    """Return the value of a part of a formula, and refuse whatever is not arithmetic.

    `and`, `or` and `a < b < c` act element by element, which they do not in Python.
    """

    def of(part: ast.AST) -> Array:
        return np.asarray(_value(part, value_of, depth + 1), float)

    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if (name := _column_name(node)) is not None:
        return CONSTANTS[name] if name in CONSTANTS else value_of(name)
    match node:
        case ast.Constant(int() | float() as number) if abs(number) < 1e300:
            return number
        case ast.Call(ast.Name(name), arguments, []):
            if name not in FUNCTIONS:
                raise ValueError(f"unknown function '{name}'; {suggestion(name, FUNCTIONS)}")
            function, count = FUNCTIONS[name]
            if len(arguments) != count:
                raise ValueError(f"'{name}' takes {count} argument(s)")
            return function(*map(of, arguments))
        case ast.UnaryOp(unary, operand):
            return _operator(unary)(of(operand))
        case ast.BinOp(left, binary, right):
            return _operator(binary)(of(left), of(right))
        case ast.BoolOp(join, parts):
            return functools.reduce(_operator(join), [_is_true(of(part)) for part in parts])
        case ast.Compare(first, comparisons, others):
            pairs = zip(comparisons, itertools.pairwise(map(of, [first, *others])), strict=True)
            return functools.reduce(np.logical_and, [_operator(x)(*pair) for x, pair in pairs])
    raise _not_arithmetic(node)


@functools.cache
def _parsed(formula: str) -> ast.expr:
    if len(formula) > MAX_LENGTH:
        raise ValueError(f"a formula has at most {MAX_LENGTH} characters")
    one_line = " ".join(TEXT_OR_COMMENT.sub(r"\1", formula).split())
    try:
        return ast.parse(one_line, mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"cannot read the formula '{formula}': {error.msg}") from error


def names_in(formula: str) -> list[str]:
    """Return the variables that a formula uses, each once, or refuse the formula."""
    asked_for = collections.defaultdict[str, float](float)
    try:
        _value(_parsed(formula), asked_for.__getitem__)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    return list(asked_for)


def _valid(formula: str) -> str:
    names_in(formula)
    return formula


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


NUMBER_AS_TEXT = pydantic.BeforeValidator(_as_text)
"""YAML makes a number of `2018` or `0.4`, also where a name or a formula is meant."""
Expression = Annotated[str, NUMBER_AS_TEXT, pydantic.AfterValidator(_valid)]


def evaluate(formula: str, value_of: Callable[[str], Array], rows: int) -> Array:
    """Return the formula's value in each of `rows` rows.

    `value_of` gives a variable by its name.
    """
    return np.full(rows, _value(_parsed(formula), functools.cache(value_of)), float)
