"""A photo is decoded once, at the size that is sent, and waits its turn for that."""

import asyncio
import hashlib
import io
import pickle
import threading
from types import SimpleNamespace

import anyio
import pytest
from PIL import Image, ImageOps, JpegImagePlugin

from asynctree import Profile, solve
from asynctree.images import decode, load_picture, sources, workers
from asynctree.testing import FakeProvider
from asynctree.tools import Context, Crop
from tests.images.test_images import alike, exif, flag, noise, saved, seen, sent

PHOTO = saved(flag((1600, 1200)), "JPEG", exif=exif(Orientation=6))
UPRIGHT = ImageOps.exif_transpose(Image.open(io.BytesIO(PHOTO)))
LIMITS = 100, 2**20


@pytest.fixture(autouse=True)
def each_load_is_another_photo(monkeypatch):
    monkeypatch.setattr(sources, "remembered", lambda _, prepare: prepare())


@pytest.fixture
def decodes(monkeypatch):
    """The sizes at which pictures are decoded. Each decoding waits while `gate` is clear."""
    watch, to_rgb = SimpleNamespace(sizes=[], gate=threading.Event()), decode.to_rgb

    def watched(*arguments):
        image = to_rgb(*arguments)
        watch.sizes.append(image.size)
        assert watch.gate.wait(30)
        return image

    monkeypatch.setattr(decode, "to_rgb", watched)
    monkeypatch.setattr(workers, "_LARGE_PIXELS", 10**6)
    watch.gate.set()
    yield watch
    watch.gate.set()


async def hold_the_queue(decodes):
    decodes.gate.clear()
    first = asyncio.create_task(load_picture(PHOTO).fit(*LIMITS))
    while not decodes.sizes:
        await asyncio.sleep(0.01)
    return first


def crop(picture):
    return Crop().use({"box": [0, 0, 50, 50]}, Context((picture,), {}, None)).image


async def test_a_vote_decodes_a_turned_photo_once_and_small(monkeypatch):
    sizes, load_end = [], JpegImagePlugin.JpegImageFile.load_end
    monkeypatch.setattr(
        JpegImagePlugin.JpegImageFile,
        "load_end",
        lambda image: (sizes.append(image.size), load_end(image)),
    )
    model = FakeProvider("42", profile=Profile(max_side=400, n=1))
    await solve(PHOTO, "What?", model=model, strategy={"name": "vote", "samples": 5})
    assert sizes == [(200, 150), (400, 300)]  # the first has only the tables, to check them
    assert {request.pictures[0].size for request in model.requests} == {(300, 400)}


@pytest.mark.parametrize("copy", [lambda one: one, lambda one: pickle.loads(pickle.dumps(one))])
async def test_a_turned_photo_is_upright_however_it_is_read(copy):
    picture = copy(load_picture(PHOTO))
    assert picture.size == UPRIGHT.size == (1200, 1600)
    assert alike(picture.open(), UPRIGHT)
    assert alike(Image.open(io.BytesIO(picture.data)), UPRIGHT)
    assert alike(await seen(picture, max_side=400), UPRIGHT.resize((300, 400)))
    assert (await sent(picture)).key == picture.key == hashlib.sha256(PHOTO).hexdigest()[:24]


async def test_a_crop_comes_from_the_full_resolution(decodes):
    picture = load_picture(PHOTO)
    await picture.fit(*LIMITS)
    assert alike(crop(picture), UPRIGHT.crop((0, 0, 600, 800)).resize((768, 1024)))
    assert decodes.sizes == [(200, 150), (1600, 1200)]


async def test_a_photo_gives_up_some_quality_before_any_pixels():
    data = saved(noise(200), "JPEG", quality=90, subsampling=0, exif=exif(Orientation=6))
    assert (await sent(data, max_image_bytes=len(data) * 4 // 3)).size == (200, 200)


async def test_work_that_is_cancelled_in_the_queue_is_never_done(decodes):
    first, waiting = await hold_the_queue(decodes), load_picture(PHOTO)
    with anyio.move_on_after(0.1):
        await waiting.fit(*LIMITS)
    with anyio.move_on_after(0.1):
        await anyio.to_thread.run_sync(crop, waiting)  # this returns when its thread does
    decodes.gate.set()
    await first
    await load_picture(PHOTO).fit(400, 2**20)  # behind whatever is still in the queue
    assert decodes.sizes == [(200, 150), (400, 300)]
    assert (await waiting.fit(*LIMITS)).size == (75, 100)


async def test_one_waiter_may_leave_without_the_others(decodes):
    first, waiting = await hold_the_queue(decodes), load_picture(PHOTO)
    stays = asyncio.create_task(waiting.fit(*LIMITS))
    with anyio.move_on_after(0.05):
        await waiting.fit(*LIMITS)
    decodes.gate.set()
    assert (await stays).size == (await first).size == (75, 100)


async def test_a_small_image_does_not_wait_for_a_large_one(decodes, chart):
    first = await hold_the_queue(decodes)
    small = asyncio.create_task(load_picture(chart).fit(*LIMITS))
    with anyio.fail_after(10):
        while len(decodes.sizes) < 2:
            await asyncio.sleep(0.01)
    decodes.gate.set()
    await asyncio.gather(first, small)
    assert decodes.sizes[1] == (640, 440)
