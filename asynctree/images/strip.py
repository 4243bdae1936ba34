"""Take the metadata out of a PNG or JPEG file without decoding its pixels."""

import re
import zlib

_PNG_PIXELS = (b"IHDR", b"IDAT", b"IEND")
_PNG_EXIF = (b"eXIf", b"iTXt", b"zTXt")

_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not an escape, a restart or padding
_JPEG_METADATA = {*range(0xE0, 0xF0), 0xFE}
_JPEG_COLOUR = (b"JFIF\0", b"Adobe")  # these two segments say how colour is coded
_JPEG_SCAN, _JPEG_END = 0xDA, 0xD9


def strip_png(data: bytes) -> tuple[bytes, bool]:
    """Check every chunk and keep those with pixels. Also say whether any may hold EXIF."""
    view, start, kind, has_exif = memoryview(data), 8, b"", False
    kept = [view[:8]]
    while kind != b"IEND":
        kind, end = data[start + 4 : start + 8], start + 12 + int.from_bytes(view[start:][:4])
        if end > len(data):
            raise EOFError("the file ends early")
        if zlib.crc32(view[start + 4 : end - 4]) != int.from_bytes(view[end - 4 : end]):
            raise ValueError("a checksum is wrong")
        if kind in _PNG_PIXELS:
            kept.append(view[start:end])
        has_exif |= kind in _PNG_EXIF
        start = end
    return b"".join(kept), has_exif


def strip_jpeg(data: bytes) -> bytes | None:
    """Also drop what follows the image: phones append previews and video. None if it has no end."""
    kept, end, in_scan = [data[:2]], 2, False
    while found := _JPEG_MARKER.search(data, end):
        start, marker = found.start(), found[0][1]
        if in_scan:
            kept.append(data[end:start])
        if marker == _JPEG_END:
            return b"".join([*kept, found[0]])
        end = _segment_end(data, start)
        if marker not in _JPEG_METADATA or data.startswith(_JPEG_COLOUR, start + 4):
            kept.append(data[start:end])
        in_scan = marker == _JPEG_SCAN
    return None


def jpeg_tables(data: bytes) -> bytes:
    """A stripped JPEG without its pixel data. It decodes, quickly, if its tables are sound."""
    end = 2
    while end < len(data):
        start, end = end, _segment_end(data, end)
        if data[start + 1] == _JPEG_SCAN:
            break
    return data[:end] + data[-2:]


def _segment_end(data: bytes, start: int) -> int:
    return start + 2 + int.from_bytes(data[start + 2 : start + 4])
