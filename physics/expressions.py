"""The formulas that users write in a configuration, such as `abs(leading_eta) < 1 and met > 30`.

simpleeval walks the formula's syntax tree, and is told of nothing but arithmetic, comparisons and
the `FUNCTIONS`. So a configuration cannot run code. Every value is an array of float64, in which
true is 1 and false is 0.
"""

import ast
import functools
import itertools
import re
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import pydantic
import simpleeval

from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import delta_phi
from hwwbell.settings import suggestion

__all__ = ["CONSTANTS", "NUMBER_AS_TEXT", "Expression", "evaluate", "names_in"]

MAX_LENGTH = 1000
MAX_DEPTH = 60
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
PLAIN = (ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.And, ast.Or)


class _ColumnNames(ast.NodeTransformer):
    """Makes one name of `Jet_pt[0]`, of Delphes' `ScalarHT.HT[0]` and of `column("any name")`."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self.visit(node.value)
        return ast.Name(f"{owner.id}.{node.attr}") if isinstance(owner, ast.Name) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        match self.visit(node.value), node.slice:
            case ast.Name(name), ast.Constant(int(index)):
                return ast.Name(f"{name}[{index:d}]")
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("column"), [ast.Constant(str(name))], []):
                return ast.Name(name)
        return self.generic_visit(node)


def _names_below(node: ast.AST, depth: int = 0) -> list[str]:
    """Return the variables in a part of a formula. Fails on whatever is not arithmetic."""
    if depth > MAX_DEPTH:
        raise ValueError(f"the formula is nested more deeply than {MAX_DEPTH} levels")
    parts = list(ast.iter_child_nodes(node))
    match node:
        case ast.Name(name):
            return [] if name in CONSTANTS else [name]
        case ast.Constant(int() | float() as number) if abs(number) < 1e300:
            return []
        case ast.Call(ast.Name(name), arguments, []):
            if name not in FUNCTIONS:
                raise ValueError(f"unknown function '{name}'; {suggestion(name, FUNCTIONS)}")
            if len(arguments) != FUNCTIONS[name][1]:
                raise ValueError(f"'{name}' takes {FUNCTIONS[name][1]} argument(s)")
            parts = list(arguments)
        case _ if not isinstance(node, (*PLAIN, *OPERATORS)):
            hint = HINTS.get(type(node), "it has only numbers, names, arithmetic and comparisons")
            what = ast.unparse(node) or type(node).__name__
            raise ValueError(f"a formula cannot hold '{what}'; {hint}")
    return [name for part in parts for name in _names_below(part, depth + 1)]


@functools.cache
def _parsed(formula: str) -> ast.expr:
    if len(formula) > MAX_LENGTH:
        raise ValueError(f"a formula has at most {MAX_LENGTH} characters")
    one_line = " ".join(TEXT_OR_COMMENT.sub(r"\1", formula).split())
    try:
        return _ColumnNames().visit(ast.parse(one_line, mode="eval").body)
    except SyntaxError as error:
        raise ValueError(f"cannot read the formula '{formula}': {error.msg}") from error
    except RecursionError:
        raise ValueError(f"the formula is nested more deeply than {MAX_DEPTH} levels") from None


def names_in(formula: str) -> list[str]:
    """Return the variables that a formula uses, each once."""
    return list(dict.fromkeys(_names_below(_parsed(formula))))


def _valid(formula: str) -> str:
    names_in(formula)
    return formula


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


NUMBER_AS_TEXT = pydantic.BeforeValidator(_as_text)
"""YAML makes a number of `2018` or `0.4`, also where a name or a formula is meant."""
Expression = Annotated[str, NUMBER_AS_TEXT, pydantic.AfterValidator(_valid)]


class _OnArrays(simpleeval.SimpleEval):
    """Evaluates `and`, `or` and `a < b < c` element by element, which Python does not."""

    def _eval(self, node: ast.AST) -> Array:
        return np.asarray(super()._eval(node), float)

    def _eval_boolop(self, node: ast.BoolOp) -> Array:
        join = np.logical_and if isinstance(node.op, ast.And) else np.logical_or
        return functools.reduce(join, [_is_true(self._eval(part)) for part in node.values])

    def _eval_compare(self, node: ast.Compare) -> Array:
        pairs = itertools.pairwise(map(self._eval, [node.left, *node.comparators]))
        tests = [OPERATORS[type(op)](*pair) for op, pair in zip(node.ops, pairs, strict=True)]
        return functools.reduce(np.logical_and, tests)


def evaluate(formula: str, value_of: Callable[[str], Array], rows: int) -> Array:
    """Return the formula's value in each of `rows` rows.

    `value_of` gives a variable by its name.
    """
    names: dict[str, Any] = {name: value_of(name) for name in names_in(formula)} | CONSTANTS
    functions = {name: function for name, (function, _) in FUNCTIONS.items()}
    with np.errstate(all="ignore"):  # where(x > 0, log(x), 0) works out both sides
        values = _OnArrays(OPERATORS, functions, names).eval(formula, _parsed(formula))
    return np.broadcast_to(values, rows).copy()
