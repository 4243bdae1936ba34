"""Async tree search over vision models. The public names, in `_exports`, load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._api import solve as solve

if TYPE_CHECKING:
    from ._exports import *  # noqa: F403
else:

    def __getattr__(name):
        if name == "__all__" or not name.startswith("_"):
            exports = import_module("._exports", __name__)
            if name == "__all__" or name in exports.__all__:
                return getattr(exports, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __getattr__("__all__")
