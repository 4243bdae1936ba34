"""Test an app that uses asynctree, with no model."""

from .fake import FakeProvider

__all__ = ["FakeProvider"]
