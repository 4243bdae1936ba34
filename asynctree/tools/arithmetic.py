"""Exact arithmetic. The expression is parsed and walked; it is never run as code."""

import ast
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from .protocol import Context, Json, Observation

Number = Fraction | float
"""A float is a value that could not be kept exact."""

_MAX_LENGTH = 500
_MAX_DIGITS = 300
_TOO_LARGE = f"A number in it has more than {_MAX_DIGITS} digits."
_SIGNS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "π": "pi"})


class Calculate:
    """Evaluates arithmetic in fractions, so `0.1 + 0.2` is `0.3`. It runs no code.

    It takes no settings. The model gives an `expression`.
    """

    name = "calculate"
    usage = '{"tool": "calculate", "expression": "..."} does exact arithmetic'

    def use(self, arguments: Json, context: Context) -> Observation:
        """Evaluate `arguments["expression"]`."""
        expression = arguments.get("expression")
        return Observation(f"{expression} = {_written(evaluate(expression))}")


def evaluate(expression: object) -> Number:
    """The value of a model's arithmetic. The `ValueError` is worded for the model."""
    try:
        return _value(parse(expression))
    except ZeroDivisionError:
        raise ValueError("It divides by zero.") from None
    except OverflowError:
        raise ValueError(_TOO_LARGE) from None


def parse(expression: object) -> ast.expr:
    """A model's expression as a syntax tree. The `ValueError` is worded for the model."""
    if not isinstance(expression, str) or len(expression) > _MAX_LENGTH:
        raise ValueError(f"An expression must be text of at most {_MAX_LENGTH} characters.")
    text = expression.translate(_SIGNS).strip()
    if re.search(r"%\s*[-+]", text):  # Python reads "58% - 31" as a remainder
        raise ValueError("Leave out the percent sign.")
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(
            f"Cannot read {expression!r}. Leave out units, and write * to multiply."
        ) from None


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, float) or isinstance(exponent, float) or exponent.denominator > 1:
        return math.pow(base, exponent)
    digits = math.log10(max(abs(base.numerator), base.denominator)) * abs(exponent)
    return base**exponent.numerator if digits <= _MAX_DIGITS else math.pow(base, exponent)


def _round(value: Number, places: Number = Fraction(0)) -> Number:
    """Halves go away from zero, as they do on paper."""
    scale = Fraction(10) ** int(max(min(places, _MAX_DIGITS), -_MAX_DIGITS))
    rounded = math.floor(abs(Fraction(value)) * scale + Fraction(1, 2)) / scale
    return -rounded if value < 0 else rounded


def _median(*values: Number) -> Number:
    ordered = sorted(values)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "round": _round,
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "sum": lambda *values: sum(values),
    "mean": lambda *values: sum(values) / len(values),
    "median": _median,
}
for _name in ("sqrt", "log", "exp", "sin", "cos", "tan", "radians", "degrees"):
    _FUNCTIONS[_name] = getattr(math, _name)


def _value(node: ast.expr) -> Number:
    value = _evaluate(node)
    exact = Fraction(value)  # infinity overflows here
    if isinstance(value, float):
        return value
    if abs(exact) >= 10**_MAX_DIGITS:
        raise OverflowError
    return float(value) if exact.denominator > 10**_MAX_DIGITS else exact


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return Fraction(Decimal(repr(value)))
        case ast.Name(id="pi" | "e" as name):
            return getattr(math, name)
        case ast.UnaryOp(op=sign) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(node.operand))
        case ast.BinOp(op=sign) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(node.left), _value(node.right))
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in _FUNCTIONS:
            items: list[ast.expr] = []
            for argument in node.args:
                items += getattr(argument, "elts", [argument])  # max([1, 2]) is max(1, 2)
            return _FUNCTIONS[name](*map(_value, items))
    raise ValueError(
        f"Use only numbers without commas, + - * / ** and the functions {', '.join(_FUNCTIONS)}."
    )


def _written(value: Number) -> str:
    decimal = f"{float(value):.12g}"
    if isinstance(value, Fraction):
        if value.denominator == 1:
            return str(value)
        if Fraction(decimal) == value:
            return decimal
        if value.denominator < 10**6:
            return f"{value}, about {decimal}"
    return f"about {decimal}"
