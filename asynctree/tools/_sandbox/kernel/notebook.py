"""Run blocks of code as a notebook does, and collect their output and figures."""

import ast
import base64
import io
import logging
import math
import os
import random
import sys
import traceback
import warnings
from typing import Any

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import sympy
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from PIL import Image

from .algebra import solutions

_MAX_OUTPUT = 2000
_MAX_ERROR = 500
_MAX_FIGURES = 4
_SIDE = 1024
_BLOCK = "<block>"

_save = Figure.savefig


def warm_up() -> None:
    """Load what the libraries import lazily, so that no child has to."""
    warnings.simplefilter("ignore")
    logging.disable()
    matplotlib.rcdefaults()
    matplotlib.use("agg")
    fonts = font_manager.fontManager  # a child can read only those that come with matplotlib
    fonts.ttflist = [f for f in fonts.ttflist if f.fname.startswith(matplotlib.get_data_path())]
    Image.preinit()
    plt.plot([0, 1], label=r"$30^\circ$")
    plt.legend()
    _render([plt.gcf()])
    plt.close("all")
    solutions([sympy.Symbol("x") ** 2 - 2])


class Notebook:
    """One branch's variables and figures. It takes over its process."""

    def __init__(self, images: list[str]) -> None:
        opened = [Image.open(io.BytesIO(base64.b64decode(one))) for one in images]
        self._names: dict[str, Any] = {"__name__": "__main__", "images": opened}
        self._names |= {"image": next(iter(opened), None), "math": math, "np": np}
        self._names |= {"plt": plt, "sympy": sympy}
        self._changed: dict[Figure, None] = {}
        self._watch_figures()
        # A child gets its ancestors' variables by running their code again.
        random.seed(0)
        np.random.seed(0)

    def rebuild(self, blocks: list[str]) -> dict[str, Any] | None:
        """Run earlier blocks unseen. Gives a reply only if one of them fails."""
        try:
            for block in blocks:
                self._execute(block, _Output())
        except BaseException as error:
            return {"error": f"An earlier block failed when it ran again. {_describe(error)}"}
        self._changed.clear()
        return None

    def run(self, block: str) -> dict[str, Any]:
        output = _Output()
        try:
            self._execute(block, output)
            changed = [figure for figure in self._changed if figure.axes or figure.images]
            drawn = _render(changed[-_MAX_FIGURES:]) if changed else {}
        except BaseException as error:
            self._names.clear()  # after a MemoryError, make room to report it
            return {"output": output.text(), "error": _describe(error)}
        return {"output": output.text(), **drawn}

    def _execute(self, block: str, output: "_Output") -> None:
        sys.stdout = sys.stderr = output
        module = ast.parse(block, _BLOCK)
        last = module.body[-1] if module.body else None
        if isinstance(last, ast.Expr):
            module.body.pop()
        exec(compile(module, _BLOCK, "exec"), self._names)
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), _BLOCK, "eval"), self._names)
            # What a plotting call returns, and any address, changes from run to run.
            if not isinstance(value, Artist | None) and " at 0x" not in (text := repr(value)):
                print(text)

    def _watch_figures(self) -> None:
        """Figures go to the model, even closed ones, so showing and saving need do nothing."""
        create = plt.figure

        def figure(*args: Any, **kwargs: Any) -> Figure:
            made = create(*args, **kwargs)
            made.stale_callback = lambda *_: self._changed.setdefault(made)
            return made

        def savefig(figure: Figure, target: Any, **options: Any) -> None:
            if not isinstance(target, str | os.PathLike):
                _save(figure, target, **options)
            self._changed.setdefault(figure)

        vars(plt).update(figure=figure, show=lambda *_, **__: plt.close("all"))
        Figure.savefig = savefig  # type: ignore[assignment,method-assign]


class _Output(io.StringIO):
    """Keeps the start of what is printed."""

    def write(self, text: str) -> int:
        super().write(text[: max(_MAX_OUTPUT + 1 - self.tell(), 0)])
        return len(text)

    def text(self) -> str:
        kept = self.getvalue()
        suffix = "\n[output cut]" if len(kept) > _MAX_OUTPUT else ""
        return kept[:_MAX_OUTPUT].rstrip() + suffix


def _describe(error: BaseException) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == _BLOCK]
    place = f" on line {lines[0]}" if lines else ""
    if isinstance(error, MemoryError):
        return f"MemoryError{place}: it needs more memory than is allowed."
    return f"{type(error).__name__}{place}: {str(error).strip()}"[:_MAX_ERROR]


def _render(figures: list[Figure]) -> dict[str, Any]:
    """The figures side by side, as raw pixels: the library decodes no file that is made here."""
    images = []
    for figure in figures:
        file = io.BytesIO()
        dpi = _SIDE / max(figure.get_size_inches())
        _save(figure, file, format="png", dpi=dpi, bbox_inches="tight", facecolor="white")
        images.append(Image.open(file))
    sheet = Image.new("RGB", (sum(i.width for i in images), max(i.height for i in images)), "white")
    for index, image in enumerate(images):
        sheet.paste(image, (sum(one.width for one in images[:index]), 0))
    sheet.thumbnail((_SIDE, _SIDE), Image.Resampling.LANCZOS)
    return {"size": sheet.size, "pixels": base64.b64encode(sheet.tobytes()).decode()}
