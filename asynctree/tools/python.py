"""Tools that work in the sandbox: Python, and equation solving."""

import ast
from typing import ClassVar

from pydantic import PositiveFloat, PositiveInt

from .._settings import Settings
from ._sandbox.sandbox import require_sandbox
from .arithmetic import parse
from .protocol import Context, Json, Observation

_MAX_EQUATIONS = 8
_FUNCTIONS = ("sqrt", "log", "exp", "sin", "cos", "tan", "asin", "acos", "atan")
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}


class _Sandboxed(Settings):
    seconds: PositiveFloat = 10
    """For one action."""
    megabytes: PositiveInt = 1024
    """Memory, on top of what the libraries take."""

    def check(self) -> None:
        """Raise `ConfigError` unless code can be confined on this machine."""
        require_sandbox()


class Python(_Sandboxed):
    """Runs a model's code in the sandbox. It needs the `tools` extra.

    A branch's state is the blocks that have run on it without an error.

    Attributes:
        seconds: The time limit for one action.
        megabytes: The memory limit, on top of what the libraries take.
    """

    name: ClassVar[str] = "python"

    @property
    def usage(self) -> str:
        return (
            f"A fenced python block runs for up to {self.seconds:g} s with np, plt, sympy and the "
            "PIL `image`; variables are kept, and you see its output and figures"
        )

    async def use(self, arguments: Json, context: Context) -> Observation:
        """Run `arguments["code"]` after the branch's earlier blocks."""
        if not isinstance(code := arguments.get("code"), str):
            raise ValueError("Write the code in a fenced python block.")
        blocks = [*context.state.get("python", []), code]
        ran = await context.sandbox.run(blocks, context.pictures, self.seconds, self.megabytes)
        if ran.error:
            return Observation(f"{ran.output}\n{ran.error}\nThe block was undone.".lstrip())
        no_output = "Here is the figure." if ran.figure else "It ran and printed nothing."
        return Observation(ran.output or no_output, ran.figure, {"python": blocks})


class Solve(_Sandboxed):
    """Solves equations with sympy, in the sandbox because only a process can be stopped.

    It needs the `tools` extra.

    Attributes:
        seconds: The time limit for one action.
        megabytes: The memory limit, on top of what the libraries take.
    """

    name: ClassVar[str] = "solve"
    usage: ClassVar[str] = (
        '{"tool": "solve", "equations": ["left = right", ...]} solves for the unknowns'
    )

    async def use(self, arguments: Json, context: Context) -> Observation:
        """Solve `arguments["equations"]`, one equation or a list, for all its unknowns."""
        given = arguments.get("equations")
        equations = [given] if isinstance(given, str) else given
        if not isinstance(equations, list) or not 0 < len(equations) <= _MAX_EQUATIONS:
            raise ValueError(f'"equations" must be a list of 1 to {_MAX_EQUATIONS} equations.')
        zeros = ", ".join(map(_as_zero, equations))
        code = f"from kernel.algebra import solutions\nprint(solutions([{zeros}]))"
        ran = await context.sandbox.run([code], (), self.seconds, self.megabytes)
        return Observation(ran.error or ran.output)


def figure_code(source: str | None) -> str:
    """The block that draws a geometry figure and defines the helpers for auxiliary lines."""
    return f"from kernel.geometry import *\nax = open_figure({source!r}, globals())"


def _as_zero(equation: object) -> str:
    sides = equation.replace("==", "=").split("=") if isinstance(equation, str) else []
    if len(sides) != 2:
        raise ValueError('An equation is text with one "=".')
    return " - ".join(_as_sympy(parse(side)) for side in sides)


def _as_sympy(node: ast.expr) -> str:
    """Our own code for an expression. Of the model's text, only numbers and names get into it."""
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return f"sympy.Rational('{value}')"
        case ast.Name(id=name):
            return "sympy.pi" if name == "pi" else f"sympy.Symbol({name!r}, real=True)"
        case ast.UnaryOp(op=ast.USub()):
            return f"(-{_as_sympy(node.operand)})"
        case ast.BinOp(op=sign) if type(sign) in _SIGNS:
            return f"({_as_sympy(node.left)} {_SIGNS[type(sign)]} {_as_sympy(node.right)})"
        case ast.Call(func=ast.Name(id=name), args=[inner], keywords=[]) if name in _FUNCTIONS:
            return f"sympy.{name}({_as_sympy(inner)})"
    raise ValueError(f"Use only numbers, unknowns, pi, + - * / ** and {', '.join(_FUNCTIONS)}.")
