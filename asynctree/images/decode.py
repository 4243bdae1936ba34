"""Turn an image file into what a person sees, touching its pixels only when needed."""

import hashlib
import importlib
import io
import re
import struct
import zlib

from PIL import ExifTags, Image, ImageOps

from ..errors import ImageError
from ..settings import digest
from .picture import Picture

MAX_PIXELS = 150_000_000

_PLUGINS = {
    rb"\x89PNG": "Png",
    rb"\xff\xd8\xff": "Jpeg",
    rb"RIFF....WEBP": "WebP",
    rb"GIF8": "Gif",
    rb"II[*+]\0|MM\0[*+]": "Tiff",
    rb"BM": "Bmp",
}
_UNSUPPORTED = {
    rb"%PDF": "it is a PDF; export the page as a PNG",
    rb".{0,1000}<svg": "it is an SVG; export it as a PNG",
    rb"....ftypavi[fs]": "it is an AVIF image; convert it to PNG or JPEG",
    rb"....ftyp(hei|hev|mif1|msf1)": "it is a HEIC image; convert it to PNG or JPEG",
    rb"\Z": "it is empty",
}
_PNG_PIXEL_CHUNKS = (b"IHDR", b"IDAT", b"IEND")
_JPEG_METADATA = {*range(0xE1, 0xEE), 0xEF, 0xFE}  # APP0 and APP14 say how colour is coded


def from_file(data: bytes) -> Picture:
    key = hashlib.sha256(data).hexdigest()[:24]
    try:
        image = open_image(data)
        if (kept := _without_metadata(image, data)) is not None:
            return Picture(key, image.size, kept)
        return Picture.encode(key, _as_seen(image), lossy=image.format == "JPEG")
    except ImageError:
        raise
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        raise ImageError(f"it is truncated or damaged ({error})") from None
    except Image.DecompressionBombError as error:
        raise ImageError(str(error)) from None


def from_pillow(image: Image.Image) -> Picture:
    _check_size(image)
    try:
        seen = _as_seen(image)
    except OSError as error:
        raise ImageError(f"it is truncated or damaged ({error})") from None
    key = digest(seen.mode, seen.size, hashlib.sha256(seen.tobytes()).hexdigest())
    return Picture.encode(key, seen)


def open_image(data: bytes) -> Image.Image:
    """Read the header. `Image.open` would try every format, and warn below our own limit."""
    for magic, name in _PLUGINS.items():
        if re.match(magic, data, re.DOTALL):
            plugin = importlib.import_module(f"PIL.{name}ImagePlugin")
            image: Image.Image = getattr(plugin, f"{name}ImageFile")(io.BytesIO(data))
            _check_size(image)
            return image
    causes = (cause for magic, cause in _UNSUPPORTED.items() if re.match(magic, data, re.DOTALL))
    raise ImageError(next(causes, "it is not a PNG, JPEG, WebP, GIF, TIFF or BMP image"))


def _check_size(image: Image.Image) -> None:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise ImageError(
            f"it is {image.width}x{image.height}, and the limit is {MAX_PIXELS // 10**6} megapixels"
        )


def _as_seen(image: Image.Image) -> Image.Image:
    """Upright, 8 bits deep, and on white where it is transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode in ("RGB", "L") else image.convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deep greys. Pillow's own conversion clips them, which turns most of them white."""
    values = image.convert("F")
    brightest: float = values.getextrema()[1]  # type: ignore[assignment]
    ranges = [65535] if image.mode.startswith("I;16") else [1, 255, 65535]
    white = next((top for top in ranges if brightest <= top), brightest)
    return values.point(lambda value: value * (255 / white) + 0.5).convert("L")


def _without_metadata(image: Image.Image, data: bytes) -> bytes | None:
    """The file's own compressed pixels, or None if a server might show them wrongly."""
    if image.format == "PNG":
        kept, has_exif = _png_pixels(data)
        plain = data[24] == 8 and image.mode in ("RGB", "L", "RGBA")
        # Pillow decodes a PNG to look for its EXIF, so ask only when there is some.
        if not plain or "transparency" in image.info or (has_exif and _is_turned(image)):
            return None
        return kept if image.mode != "RGBA" or image.getextrema()[3] == (255, 255) else None
    if image.format == "JPEG" and image.mode in ("RGB", "L") and not _is_turned(image):
        preview = open_image(data)
        preview.draft("L", (1, 1))
        preview.load()  # the cheapest decoding that finds a truncated file
        return _jpeg_pixels(data)
    return None


def _is_turned(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)


def _png_pixels(data: bytes) -> tuple[bytes, bool]:
    """Check every chunk and keep those with pixels. Also say whether any may hold EXIF."""
    view, start, kind, has_exif = memoryview(data), 8, b"", False
    kept = [view[:8]]
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, start)
        end = start + length + 12
        if zlib.crc32(view[start + 4 : end - 4]) != struct.unpack_from(">I", data, end - 4)[0]:
            raise ValueError("a checksum is wrong")
        if kind in _PNG_PIXEL_CHUNKS:
            kept.append(view[start:end])
        has_exif |= kind in (b"eXIf", b"iTXt", b"zTXt")
        start = end
    return b"".join(kept), has_exif


def _jpeg_pixels(data: bytes) -> bytes | None:
    """Drop metadata segments, and what follows the image: phones append previews and video."""
    kept, start = [data[:2]], 2
    while (marker := data[start : start + 2]) != b"\xff\xda":
        if len(marker) < 2 or marker[0] != 0xFF or marker[1] == 0xFF:
            return None  # padding between segments, which only a decoder should interpret
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if marker[1] not in _JPEG_METADATA:
            kept.append(data[start:end])
        start = end
    end = data.find(b"\xff\xd9", start)
    return b"".join([*kept, data[start : end + 2]]) if end > 0 else None
