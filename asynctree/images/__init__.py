"""From what the user has to what a model is sent."""

from .download import fetch_image
from .picture import Picture
from .sources import ImageSource, load_picture, load_pictures

__all__ = ["ImageSource", "Picture", "fetch_image", "load_picture", "load_pictures"]
