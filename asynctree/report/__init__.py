"""A search as one HTML page that needs no network."""

from .document import page

__all__ = ["page"]
