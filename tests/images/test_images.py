"""What a provider receives, for every format, mode and orientation."""

import io
import pickle
import random
import struct
import zlib

import pytest
from PIL import ExifTags, Image, ImageChops, ImageDraw, ImageOps, ImageStat, PngImagePlugin

from asynctree import ImageError, Picture, Profile, solve
from asynctree.images import load_picture
from asynctree.testing import FakeProvider

FORMATS = ["PNG", "JPEG", "WEBP", "GIF", "TIFF", "BMP"]
WITH_EXIF = ["PNG", "JPEG", "WEBP", "TIFF"]
WHITE, BLACK = (255, 255, 255), (0, 0, 0)


def flag(size=(96, 64)):
    """No flip or turn leaves it the same."""
    image = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, size[0] // 2 - 1, size[1] // 2 - 1), "red")
    draw.rectangle((size[0] // 2, 0, size[0], size[1] // 2 - 1), "blue")
    return image


def noise(side):
    return Image.frombytes("RGB", (side, side), random.Random(0).randbytes(side * side * 3))


def saved(image, format, **options):
    out = io.BytesIO()
    image.save(out, format, **options)
    return out.getvalue()


def exif(**tags):
    block = Image.Exif()
    block.update({ExifTags.Base[name]: value for name, value in tags.items()})
    return block


def png(width, height, depth, colour_type, pixels):
    """Written chunk by chunk, for files that Pillow cannot or should not make."""
    header = struct.pack(">IIBB3x", width, height, depth, colour_type)
    chunks = [b"IHDR" + header, b"IDAT" + pixels, b"IEND"]
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


async def sent(source, **limits):
    model = FakeProvider("42", profile=Profile(**limits))
    await solve(source, "What is shown?", model=model, strategy="direct")
    (picture,) = model.requests[0].pictures
    return picture


async def seen(source, **limits):
    """The pixels, as a server that knows nothing of EXIF or transparency would read them."""
    picture = await sent(source, **limits)
    image = Image.open(io.BytesIO(picture.data))
    assert (image.size, Image.MIME[image.format]) == (picture.size, picture.media_type)
    assert not image.getexif()
    return image.convert("RGB")


def alike(one, other):
    difference = ImageStat.Stat(ImageChops.difference(one, other.convert("RGB")))
    return one.size == other.size and max(difference.mean) < 6


def row(image):
    return [image.getpixel((x, 0)) for x in range(image.width)]


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *((format, "RGB") for format in FORMATS),
        *(("PNG", mode) for mode in ("1", "L", "LA", "P", "RGBA")),
        *(("TIFF", mode) for mode in ("1", "L", "LA", "P", "RGBA", "CMYK", "LAB")),
        *(("BMP", mode) for mode in ("1", "L", "P")),
        *(("JPEG", mode) for mode in ("L", "CMYK")),
        ("WEBP", "RGBA"),
    ],
)
async def test_formats_and_modes_look_as_drawn(format, mode):
    image = flag().convert(mode)
    assert alike(await seen(saved(image, format)), image)


@pytest.mark.parametrize(
    "mode", ["1", "L", "LA", "P", "PA", "RGBa", "RGBX", "CMYK", "YCbCr", "HSV"]
)
async def test_pillow_images_look_as_drawn(mode):
    image = flag().convert(mode)
    assert alike(await seen(image), flag().convert(mode if mode in ("1", "L", "LA") else "RGB"))


@pytest.mark.parametrize("format", WITH_EXIF)
@pytest.mark.parametrize("orientation", range(1, 9))
async def test_exif_orientation_is_applied(format, orientation):
    tagged = flag()
    tagged.getexif()[ExifTags.Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(tagged)
    data = saved(flag(), format, exif=exif(Orientation=orientation))
    assert alike(await seen(data), upright)
    assert alike(await seen(Image.open(io.BytesIO(data))), upright)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP"])
async def test_unreadable_exif_is_ignored(format):
    assert alike(await seen(saved(flag(), format, exif=b"Exif\0\0not a TIFF header")), flag())


@pytest.mark.parametrize("format", WITH_EXIF)
@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("max_side", [32, 8000])
async def test_no_metadata_is_sent(format, orientation, max_side):
    tags = exif(
        Orientation=orientation, Make="secret", GPSInfo={ExifTags.GPS.GPSMapDatum: "secret"}
    )
    text = PngImagePlugin.PngInfo()
    text.add_text("Location", "secret")
    text.add_itxt("XML:com.adobe.xmp", "<x>secret</x>")
    options = {"xmp": b"<x>secret</x>", "comment": "secret", "icc_profile": b"secret"}
    data = saved(flag(), format, exif=tags.tobytes(), pnginfo=text, **options) + b"secret"
    for source in (data, Image.open(io.BytesIO(data))):
        picture = await sent(source, max_side=max_side)
        assert b"secret" not in picture.data
        assert all(key.startswith("jfif") for key in Image.open(io.BytesIO(picture.data)).info)


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *(("PNG", mode, {}) for mode in ("RGB", "L", "RGBA")),
        *(("JPEG", mode, {}) for mode in ("RGB", "L")),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"restart_marker_blocks": 2}),
        ("JPEG", "RGB", {"keep_rgb": True}),
    ],
)
async def test_a_good_file_is_sent_as_it_is_less_its_metadata(format, mode, options):
    image = noise(64).convert(mode)
    tagged = saved(image, format, exif=exif(Make="secret"), **options)
    assert (await sent(tagged)).data == saved(image, format, **options)


async def test_a_jpeg_comment_between_scans_is_dropped():
    plain = saved(noise(64), "JPEG", progressive=True)
    at = plain.rindex(b"\xff\xda")
    comment = b"\xff\xfe\x00\x0a\xff\xd9secret"  # it even holds an end marker
    assert (await sent(plain[:at] + comment + plain[at:])).data == plain


@pytest.mark.parametrize("format", ["WEBP", "TIFF", "BMP", "GIF"])
async def test_other_formats_are_converted_without_loss(format):
    data = saved(noise(48), format)
    assert (await seen(data)).tobytes() == Image.open(io.BytesIO(data)).convert("RGB").tobytes()


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF", "MPO"])
async def test_only_the_first_frame_is_sent(format):
    data = saved(flag(), format, save_all=True, append_images=[flag().rotate(180)])
    assert alike(await seen(data), flag())
    picture = await sent(data)
    assert getattr(Image.open(io.BytesIO(picture.data)), "n_frames", 1) == 1
    assert picture.data.count(b"\xff\xd8\xff") <= 1


@pytest.mark.parametrize(
    ("format", "mode", "pixels", "options"),
    [
        *((f, "RGBA", [0, 0, 0, 0, 0, 0, 0, 255], {}) for f in ("PNG", "TIFF", "GIF")),
        ("WEBP", "RGBA", [0, 0, 0, 0, 0, 0, 0, 255], {"lossless": True}),
        ("PNG", "LA", [0, 0, 0, 255], {}),
        ("PNG", "L", [9, 0], {"transparency": 9}),
        ("PNG", "RGB", [9, 9, 9, 0, 0, 0], {"transparency": (9, 9, 9)}),
        ("PNG", "P", [1, 0], {"transparency": 1}),
    ],
)
async def test_transparent_pixels_are_white(format, mode, pixels, options):
    image = Image.frombytes(mode, (2, 1), bytes(pixels))
    if mode == "P":
        image.putpalette([0, 0, 0, 9, 9, 9])
    assert row(await seen(saved(image, format, **options))) == [WHITE, BLACK]


async def test_half_transparent_pixels_are_blended():
    image = Image.new("RGBA", (1, 1), (255, 0, 0, 128))
    assert row(await seen(saved(image, "PNG"))) == [(255, 127, 127)]


@pytest.mark.parametrize(
    ("format", "mode", "white"),
    [
        ("PNG", "I;16", 65535),
        ("TIFF", "I;16", 65535),
        ("TIFF", "I;16B", 65535),
        ("TIFF", "I", 65535),
        ("TIFF", "I", 255),
        ("TIFF", "F", 1.0),
    ],
)
async def test_deep_greys_are_scaled_not_clipped(format, mode, white):
    image = Image.new(mode, (3, 1))
    image.putpixel((1, 0), type(white)(white / 5))
    image.putpixel((2, 0), white)
    for source in (image, saved(image, format)):
        assert row(await seen(source)) == [BLACK, (51, 51, 51), WHITE]


async def test_16_bit_colour_is_sent_as_8_bit():
    data = png(1, 1, 16, 2, zlib.compress(b"\0" + struct.pack(">3H", 65535, 0x8080, 0)))
    assert row(await seen(data)) == [(255, 128, 0)]
    assert (await sent(data)).data[24] == 8


@pytest.mark.filterwarnings("ignore:Corrupt EXIF", "ignore:Truncated File")
@pytest.mark.parametrize(
    ("format", "options"),
    [
        *((format, {}) for format in FORMATS),
        ("JPEG", {"progressive": True}),
        ("JPEG", {"comment": b"\xff\xd9"}),
        ("TIFF", {"compression": "tiff_lzw"}),
    ],
)
def test_a_truncated_file_is_refused(format, options):
    data = saved(noise(48), format, **options)
    for length in (14, 40, len(data) // 2, len(data) * 9 // 10):
        with pytest.raises(ImageError, match="truncated or damaged"):
            load_picture(data[:length])


def test_a_png_with_a_changed_byte_is_refused():
    data = bytearray(saved(noise(48), "PNG"))
    data[len(data) // 2] ^= 1
    with pytest.raises(ImageError, match="checksum"):
        load_picture(data)


def test_a_jpeg_with_a_damaged_table_is_refused():
    data = bytearray(saved(noise(48), "JPEG"))
    data[data.index(b"\xff\xc4") + 5] = 255
    with pytest.raises(ImageError, match="damaged"):
        load_picture(data)


async def test_damage_that_shows_only_on_shrinking_is_an_image_error():
    with pytest.raises(ImageError, match=r"Cannot use the image: .* damaged"):
        await sent(png(64, 64, 8, 2, b"not deflate"), max_side=32)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>', "SVG"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"\0\0\0\x1cftypavif\0\0\0\0", "AVIF"),
        (b"", "empty"),
        (b"<html>Not found</html>", "not a PNG, JPEG"),
        (saved(flag(), "PPM"), "not a PNG, JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_other_files_are_refused_by_name_before_any_call(data, cause):
    model = FakeProvider("42")
    with pytest.raises(ImageError, match=cause):
        await solve(data, "What is shown?", model=model, strategy="direct")
    assert not model.requests


def test_too_many_pixels_are_refused_from_the_header_alone():
    with pytest.raises(ImageError, match="20000x8000, and the limit is 150 megapixels"):
        load_picture(png(20_000, 8000, 8, 2, b""))


@pytest.mark.parametrize("format", FORMATS)
async def test_pillow_does_not_warn_below_our_limit(format, monkeypatch, recwarn):
    data = saved(flag(), format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 96 * 64 * 6 // 10)  # as 89 is to 150 megapixels
    assert (await sent(data, max_side=48)).size == (48, 32)
    assert not recwarn.list


def test_100_megapixels_are_accepted():
    rows = zlib.compress(bytes(10_001 * 10_000), 1)
    assert load_picture(png(10_000, 10_000, 8, 0, rows)).size == (10_000, 10_000)


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
async def test_a_long_side_is_shrunk_in_proportion(format):
    data = saved(flag((1920, 1280)), format)
    assert alike(await seen(data, max_side=192), flag((192, 128)))
    assert (await sent(data, max_side=192)).media_type == Image.MIME[format]


async def test_a_sliver_keeps_a_pixel():
    assert (await sent(saved(Image.new("RGB", (8001, 1)), "PNG"))).size == (8000, 1)


async def test_the_byte_limit_counts_base64_and_keeps_the_size_if_it_can():
    data = saved(noise(50).resize((200, 200)), "PNG")
    picture = await sent(data, max_image_bytes=len(data) + 100)
    assert len(picture.base64) <= len(data) + 100
    assert (picture.size, picture.media_type) == ((200, 200), "image/jpeg")


async def test_a_tight_byte_limit_shrinks_the_image():
    picture = await sent(saved(noise(400), "PNG"), max_image_bytes=10_000)
    assert len(picture.base64) <= 10_000
    assert 50 < picture.size[0] == picture.size[1] < 400


async def test_a_question_shrinks_once_for_each_set_of_limits(chart, monkeypatch):
    sizes, encode = [], Picture.encode

    def counted(key, image, **options):
        sizes.append(image.width)
        return encode(key, image, **options)

    monkeypatch.setattr(Picture, "encode", staticmethod(counted))
    models = [FakeProvider("42", profile=Profile(max_side=side)) for side in (64, 64, 128, 8000)]
    await solve(chart, "How many?", model=models, strategy={"name": "vote", "samples": 16})
    assert sorted(sizes) == [64, 128]
    widths = [{request.pictures[0].size[0] for request in model.requests} for model in models]
    assert widths == [{64}, {64}, {128}, {640}]


async def test_a_result_with_a_shrunk_image_can_be_pickled(chart):
    model = FakeProvider("42", profile=Profile(max_side=64))
    result = await solve(chart, "How many?", model=model, strategy="direct")
    assert pickle.loads(pickle.dumps(result)) == result
