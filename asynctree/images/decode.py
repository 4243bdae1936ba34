"""Turn an image file into what a person sees, touching its pixels only when needed."""

import hashlib
import importlib
import io
import math
import re
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from PIL import ExifTags, Image

from .._settings import digest
from ..errors import ImageError
from .strip import jpeg_tables, strip_jpeg, strip_png

MAX_PIXELS = 150_000_000

_LIMIT = f"and the limit is {MAX_PIXELS // 10**6} megapixels"
_PLUGINS = {
    rb"\x89PNG": "Png",
    rb"\xff\xd8\xff": "Jpeg",
    rb"RIFF....WEBP": "WebP",
    rb"GIF8": "Gif",
    rb"II[*+]\0|MM\0[*+]": "Tiff",
    rb"BM": "Bmp",
}
_UNSUPPORTED = {
    rb".{0,1000}<svg": "it is an SVG; export it as a PNG",
    rb"....ftypavi[fs]": "it is an AVIF image; convert it to PNG or JPEG",
    rb"....ftyp(hei|hev|mif1|msf1)": "it is a HEIC image; convert it to PNG or JPEG",
    rb"\Z": "it is empty",
}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = {_UPRIGHT[orientation] for orientation in (5, 6, 7, 8)}

_filters_lock = threading.Lock()  # warning filters belong to the whole process
_callers_lock = threading.Lock()  # two questions may share an image that is not yet loaded


class Prepared(NamedTuple):
    """An image's upright size, and a PNG or JPEG file of it with no metadata."""

    size: tuple[int, int]
    data: bytes
    ready: bool = True
    """False for a JPEG that must be turned or converted before a server would show it rightly."""
    turn: Image.Transpose | None = None


def from_file(data: bytes) -> Prepared:
    with decoding():
        image = open_image(data)
        if image.format == "JPEG" and (kept := strip_jpeg(data)):
            return _undecoded_jpeg(image, kept)
        if image.format == "PNG" and (kept := _plain_png(image, data)):
            return Prepared(image.size, kept)
        seen = as_seen(image)
        return Prepared(seen.size, encode(seen, lossy=image.format == "JPEG"))


def from_pillow(image: Image.Image) -> tuple[str, Image.Image]:
    """Its key, and what a person sees in it."""
    check_size(image)
    with decoding():
        with _callers_lock:
            _load(image)
            turn = _orientation(image)
        seen = _flattened(image, turn)
    return digest(seen.mode, seen.size, hashlib.sha256(seen.tobytes()).hexdigest()), seen


def as_seen(image: Image.Image) -> Image.Image:
    """The current frame of a file that no one else holds."""
    _load(image)  # before `_orientation`, since Pillow turns a TIFF as it loads
    return _flattened(image, _orientation(image))


def encode(image: Image.Image, *, lossy: bool, quality: int = 95) -> bytes:
    """RGB or grey pixels as a JPEG or PNG file with no metadata."""
    out = io.BytesIO()
    image.load()
    bare = image._new(image.im)  # shares the pixels, and any thread may save it
    bare.info = {}  # Pillow would save some of it, such as a comment
    if lossy:
        bare.save(out, "JPEG", quality=quality, subsampling=0)
    else:
        bare.save(out, "PNG", compress_level=3)
    return out.getvalue()


def to_rgb(data: bytes, side: int) -> Image.Image:
    """Decode a picture's bytes. A JPEG comes smaller if its longer side then still has `side`."""
    with decoding():
        image = open_image(data)
        scale = side / max(image.size)
        image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
        image.load()
        return image if image.mode == "RGB" else image.convert("RGB")


def format_of(data: bytes) -> str | None:
    """The name of Pillow's plugin for it."""
    return next(
        (name for magic, name in _PLUGINS.items() if re.match(magic, data, re.DOTALL)), None
    )


def open_image(data: bytes) -> Image.Image:
    """Read the header. `Image.open` would try every format, and refuse with no cause."""
    if name := format_of(data):
        plugin = importlib.import_module(f"PIL.{name}ImagePlugin")
        with _no_size_warning() if name in ("Jpeg", "Tiff") else nullcontext():
            image: Image.Image = getattr(plugin, f"{name}ImageFile")(io.BytesIO(data))
        check_size(image)
        return image
    for magic, cause in _UNSUPPORTED.items():
        if re.match(magic, data, re.DOTALL):
            raise ImageError(cause)
    raise ImageError("it is not a PNG, JPEG, WebP, GIF, TIFF, BMP or PDF file")


def check_size(image: Image.Image) -> None:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise ImageError(f"it is {image.width}x{image.height}, {_LIMIT}")


@contextmanager
def decoding() -> Iterator[None]:
    try:
        yield
    except (ImageError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise ImageError(f"it has too many pixels, {_LIMIT}") from None
    except Exception as error:  # on a damaged file, Pillow's decoders raise errors of every kind
        raise ImageError(f"it is truncated or damaged ({error})") from None


@contextmanager
def _no_size_warning() -> Iterator[None]:
    """Pillow warns about sizes that our own limit allows. Only for formats where it does."""
    quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
    with _filters_lock, quiet:
        yield


def _load(image: Image.Image) -> None:
    """Before version 13, Pillow checks a TIFF's size as it reads the pixels."""
    large = image.width * image.height > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS)
    with _no_size_warning() if large and image.format == "TIFF" else nullcontext():
        image.load()


def _orientation(image: Image.Image) -> Image.Transpose | None:
    """What makes the image upright. Like a viewer, ignore EXIF that cannot be read."""
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):
        return None


def _flattened(image: Image.Image, turn: Image.Transpose | None) -> Image.Image:
    """Upright, 8 bits deep, and on white where it is transparent."""
    if turn is not None:
        image = image.transpose(turn)
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    if image.has_transparency_data:
        front, image = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        image.paste(front, mask=front)
    return image if image.mode in ("RGB", "L") else image.convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deep greys. Pillow's own conversion clips them, which turns most of them white."""
    values = image.convert("F")
    brightest: float = values.getextrema()[1]  # type: ignore[assignment]
    ranges = [65535] if image.mode.startswith("I;16") else [1, 255, 65535]
    white = next((top for top in ranges if brightest <= top), brightest)
    return values.point(lambda value: value * (255 / white) + 0.5).convert("L")


def _plain_png(image: Image.Image, data: bytes) -> bytes | None:
    """The file less its metadata, or None if a server might show that wrongly."""
    kept, has_exif = strip_png(data)
    plain = data[24] == 8 and image.mode in ("RGB", "L", "RGBA")  # byte 24 is the depth
    # Pillow decodes a PNG to look for its EXIF, so ask only when there is some.
    if not plain or "transparency" in image.info or (has_exif and _orientation(image) is not None):
        return None
    return kept if image.mode != "RGBA" or _is_opaque(image) else None


def _undecoded_jpeg(image: Image.Image, stripped: bytes) -> Prepared:
    """Check its tables. Its pixels wait until the size that a model takes is known."""
    blank = open_image(jpeg_tables(stripped))
    blank.draft("L", (1, 1))
    blank.load()
    turn = _orientation(image)
    size = (image.height, image.width) if turn in _SIDEWAYS else image.size
    return Prepared(size, stripped, turn is None and image.mode in ("RGB", "L"), turn)


def _is_opaque(image: Image.Image) -> bool:
    return image.getchannel("A").getcolors(1) == [(image.width * image.height, 255)]
