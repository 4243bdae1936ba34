"""A vision model in this process, on transformers."""

from .adapter import Local

__all__ = ["Local"]
