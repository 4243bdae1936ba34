"""The ways to hand over an image, and `fetch_image`."""

import asyncio
import base64
import gzip
import io
import os
import zipfile
from urllib.parse import quote

import anyio
import pytest
from PIL import Image

from asynctree import ImageError, fetch_image, solve
from asynctree.images import load_picture, load_pictures, sources
from asynctree.testing import FakeProvider
from tests.images.test_images import flag, noise, saved, sent
from tests.support.server import RESET, Raw, Server


class Trickle:
    """A stream that cannot seek, and gives a little at a time."""

    def __init__(self, data):
        self._buffer = io.BytesIO(data)

    def read(self, size):
        return self._buffer.read(min(size, 1000))


def data_url(data):
    return "data:image/png;base64," + base64.b64encode(data).decode()


def zipped(data):
    archive = zipfile.ZipFile(io.BytesIO(), "w")
    archive.writestr("chart.png", data)
    return archive.open("chart.png")


def written(data):
    buffer = io.BytesIO()
    buffer.write(data)
    return buffer


SOURCES = {
    "bytes": bytes,
    "bytearray": bytearray,
    "memoryview": memoryview,
    "buffer": io.BytesIO,
    "buffer at its end": written,
    "stream": Trickle,
    "zip member": zipped,
    "gzip file": lambda data: gzip.open(io.BytesIO(gzip.compress(data))),  # noqa: SIM115
    "data URL": data_url,
    "unpadded": lambda data: data_url(data).rstrip("="),
    "wrapped": lambda data: "DATA:;BASE64," + base64.encodebytes(data).decode(),
    "URL-safe": lambda data: "data:;base64," + base64.urlsafe_b64encode(data).decode(),
    "quoted base64": lambda data: "data:;base64," + quote(base64.b64encode(data)),
    "quoted bytes": lambda data: "data:image/png," + quote(data),
    "picture": load_picture,
    "list of one": lambda data: [data],
}


@pytest.mark.parametrize("kind", SOURCES)
async def test_every_source_gives_the_same_picture(kind, chart):
    picture = await sent(SOURCES[kind](chart))
    assert (picture.data, picture.key) == (chart, load_picture(chart).key)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "no suffix"])
async def test_the_type_comes_from_the_bytes_not_the_name(name, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    path = tmp_path / name
    path.write_bytes(saved(flag(), "JPEG"))
    with path.open("rb") as file:
        for source in (path, str(path), f"~/{name}", file):
            assert (await sent(source)).media_type == "image/jpeg"
        assert not file.closed


async def test_a_list_keeps_its_order(chart):
    model = FakeProvider("42")
    await solve([flag(), chart, data_url(chart)], "Which?", model=model, strategy="direct")
    assert [one.size for one in model.requests[0].pictures] == [(96, 64), (640, 440), (640, 440)]


async def test_a_pillow_image_is_keyed_on_its_pixels_and_left_alone():
    image = flag().convert("RGBA")
    image.info["comment"] = "mine"
    assert (await sent(image)).key == (await sent(flag())).key != (await sent(noise(8))).key
    assert (image.mode, image.info) == ("RGBA", {"comment": "mine"})


@pytest.mark.parametrize("wrap", [io.BytesIO, lambda data: Image.open(io.BytesIO(data))])
async def test_questions_at_once_can_share_an_unread_source(wrap):
    source = wrap(saved(noise(700), "PNG", compress_level=0))
    loaded = await asyncio.gather(*(load_pictures(source) for _ in range(4)))
    assert len({picture.key for (picture,) in loaded}) == 1


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing.png", "'missing.png': there is no such file"),
        ("bad\0name", "no such file"),
        ("~no-such-user/a.png", "home directory"),
        (".", "it is a folder"),
        ([], "list of images is empty"),
        (None, "expected a path.*not NoneType"),
        ([[b""]], "not list"),
        (io.StringIO("text"), "text mode"),
        (anyio.wrap_file(io.BytesIO()), r"await file.read\(\)"),
        ("data:image/png;base64,A", "base64 is damaged"),
        ("data:image/svg+xml,%3Csvg/%3E", "SVG"),
        (Image.new("RGB", (0, 0)), "0x0"),
    ],
)
async def test_a_bad_source_names_its_cause(source, cause):
    with pytest.raises(ImageError, match=cause):
        await sent(source)


def test_closed_sources_are_image_errors(chart):
    for source in (io.BytesIO(chart), Image.open(io.BytesIO(chart))):
        source.close()
        with pytest.raises(ImageError, match="closed"):
            load_picture(source)


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ImageError):
        load_picture(tmp_path / "pipe")


def test_the_byte_limit_holds_for_every_source(chart, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", len(chart) - 1)
    (tmp_path / "chart.png").write_bytes(chart)
    for source in (chart, io.BytesIO(chart), Trickle(chart), tmp_path / "chart.png"):
        with pytest.raises(ImageError, match="past the limit"):
            load_picture(source)


def test_errors_hold_no_base64(chart):
    text = base64.b64encode(chart).decode()
    wrapped = base64.encodebytes(chart[:150]).decode()
    for source in (text, text[:200], wrapped, text.encode(), data_url(chart[:200])):
        with pytest.raises(ImageError) as caught:
            load_picture(source)
        assert text[:12] not in str(caught.value)
        assert len(str(caught.value)) < 150


async def test_a_url_is_fetched_only_on_request(chart):
    with Server(Raw(200, chart)) as server:
        url = f"{server.root}/chart.png?token=secret"
        with pytest.raises(ImageError, match="fetch_image") as caught:
            await sent(url)
        assert "secret" not in str(caught.value)
        assert not server.requests
        assert await fetch_image(url, max_bytes=len(chart)) == chart


async def test_a_redirect_is_followed_without_reading_its_body(chart):
    endless = Raw(302, b"", {"location": "/new", "content-length": 10**12})
    with Server(lambda seen: Raw(200, chart) if seen.path == "/new" else endless) as server:
        assert await fetch_image(server.root, seconds=10) == chart


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Raw(200, bytes(1001)), "past the limit of 1000 bytes"),
        (Raw(200, gzip.compress(bytes(10**5)), {"content-encoding": "gzip"}), "past the limit"),
        (Raw(404), "answered 404"),
        (Raw(304), "answered 304"),
        (Raw(302, b"", {"location": "/again"}), "redirected more than 10 times"),
        (RESET, "download failed"),
    ],
)
async def test_a_bad_download_names_its_cause(reply, cause):
    with Server(reply) as server, pytest.raises(ImageError, match=cause) as caught:
        await fetch_image(f"{server.root}/?token=secret", max_bytes=1000)
    assert "secret" not in str(caught.value)


async def test_a_download_that_stalls_ends_at_the_time_limit():
    stalled = Raw(200, b"x", {"content-length": 2})
    with Server(stalled) as server, pytest.raises(ImageError, match=r"longer than 0\.2 seconds"):
        await fetch_image(server.root, seconds=0.2)


@pytest.mark.parametrize("url", ["chart.png", "file:///chart.png", "http://127.0.0.1:port/"])
async def test_only_web_urls_are_fetched(url):
    with pytest.raises(ImageError, match="download failed"):
        await fetch_image(url)
