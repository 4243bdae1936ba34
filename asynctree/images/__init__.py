"""From what the user has to what a model is sent."""

from .picture import Picture
from .sources import ImageSource, fetch_image, load_picture, load_pictures

__all__ = ["ImageSource", "Picture", "fetch_image", "load_picture", "load_pictures"]
