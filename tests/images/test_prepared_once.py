"""Several questions about one image pay for preparing it once."""

import asyncio
import os
import weakref

import pytest
from PIL import Image

from asynctree import Example, Profile, solve
from asynctree.images import decode, load_picture, recent
from asynctree.testing import FakeProvider
from tests.images.test_images import saved


@pytest.fixture
def encoded(monkeypatch):
    """The sizes of the images that are encoded."""
    sizes, encode = [], decode.encode
    recent._kept.clear()
    monkeypatch.setattr(
        decode, "encode", lambda one, **how: sizes.append(one.size) or encode(one, **how)
    )
    return sizes


async def colour(source, **options):
    model = FakeProvider("42", profile=Profile(max_side=40))
    await solve(source, "What?", model=model, strategy="direct", **options)
    return model.requests[0].pictures[-1].open().getpixel((0, 0))


@pytest.mark.parametrize("form", [lambda image: saved(image, "BMP"), Image.Image.copy])
async def test_an_image_is_converted_and_shrunk_once(encoded, form):
    image, example = Image.new("RGB", (83, 83), "red"), Image.new("RGB", (31, 31))

    def ask():
        return colour(form(image), examples=[Example(form(example), "What?", "black")])

    await asyncio.gather(ask(), ask(), ask())
    await ask()

    assert sorted(encoded) == [(31, 31), (40, 40), (83, 83)]


async def test_a_file_that_changed_is_read_anew_though_its_size_and_time_did_not(tmp_path):
    path, found = tmp_path / "chart.bmp", []
    for name in ("red", "blue"):
        Image.new("RGB", (9, 9), name).save(path)
        os.utime(path, (0, 0))
        found.append(await colour(path))

    assert found == [(255, 0, 0), (0, 0, 255)]


async def test_a_pillow_image_that_was_drawn_on_is_read_anew():
    image = Image.new("RGB", (9, 9), "red")
    await colour(image)
    image.putpixel((0, 0), (0, 0, 255))

    assert await colour(image) == (0, 0, 255)


@pytest.mark.parametrize(("most_bytes", "kept"), [(2**20, 16), (1000, 4), (100, 0)])
def test_only_so_many_are_kept(encoded, monkeypatch, most_bytes, kept):
    monkeypatch.setattr(recent, "_MOST_BYTES", most_bytes)

    alive = [weakref.ref(load_picture(Image.new("L", (1, 1), level))) for level in range(20)]

    assert [bool(one()) for one in alive] == [False] * (20 - kept) + [True] * kept
