"""Solve equations, and write the solutions for a model to read."""

from typing import Any

import sympy


def solutions(zeros: list[Any]) -> str:
    """Every real solution of the system in which each expression is zero."""
    if all(zero.expand() == 0 for zero in zeros):
        return "It holds for any value."
    unknowns = sorted({symbol for zero in zeros for symbol in zero.free_symbols}, key=str)
    found = sympy.solve(zeros, unknowns, dict=True) if unknowns else []
    lines = []
    for solution in found:
        lines.append(", ".join(f"{name} = {_written(value)}" for name, value in solution.items()))
    return "\nor ".join(lines) or "No real solution was found."


def _written(value: Any) -> str:
    if value.is_Integer or not value.is_number:
        return str(value)
    about = f"about {value.evalf(10, chop=True)}"
    return f"{value} ({about})" if len(str(value)) <= 60 else about
