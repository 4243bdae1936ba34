"""CPU time to prepare and shrink an image, and the peak memory of many photos at once.

python -m benchmarks.images [cpu] [photos]
"""

import argparse
import asyncio
import io
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path
from statistics import median

from PIL import ExifTags, Image, ImageChops

from asynctree import Agent, solve
from asynctree.images import load_picture, recent

from .mock import mock

SIDE = 2576
PHOTOS, PHOTO_SIZE = 16, (5472, 3648)
TURNED = Image.Exif()
TURNED[ExifTags.Base.Orientation] = 6
CHART = Image.open(Path(__file__).parents[1] / "cookbook/chart.png").convert("RGB")


def saved(size, format, mode="RGB", alpha=None, **options):
    image, out = CHART.resize(size).convert(mode), io.BytesIO()
    if alpha:
        image.putalpha(alpha)
    image.save(out, format, **options)
    return out.getvalue()


def files():
    small, huge = (800, 560), (12_500, 8000)
    yield "800x560 RGB PNG", saved(small, "PNG")
    yield "800x560 JPEG", saved(small, "JPEG")
    yield "800x560 opaque RGBA PNG, as matplotlib saves", saved(small, "PNG", "RGBA")
    yield "800x560 PNG with transparency", saved(small, "PNG", alpha=200)
    yield "12-megapixel JPEG with an EXIF orientation", saved((4000, 3000), "JPEG", exif=TURNED)
    for format in ("JPEG", "PNG", "TIFF"):
        yield f"100-megapixel {format}", saved(huge, format)


async def measure(data):
    """Seconds to prepare it, to shrink it, and to do both for a second question."""
    recent._kept.clear()
    times = [time.process_time()]
    picture = load_picture(data)
    times.append(time.process_time())
    await picture.fit(SIDE, 10 * 2**20)
    times.append(time.process_time())
    del picture
    await load_picture(data).fit(SIDE, 10 * 2**20)
    return [end - start for start, end in pairwise([*times, time.process_time()])]


async def cpu_table():
    print(
        f"| Image | Prepare, ms | Shrink to {SIDE} pixels, ms | Both again, ms |\n|---|---|---|---|"
    )
    for name, data in files():
        tries = [await measure(data) for _ in range(5)]
        prepare, shrink, again = (1000 * median(one) for one in zip(*tries, strict=True))
        print(f"| {name} | {prepare:.1f} | {shrink:.0f} | {again:.1f} |")


def cpu():
    asyncio.run(cpu_table())


def take_photos(folder):
    """Distinct files. Grain makes them as large as a camera's."""
    grain = Image.effect_noise(PHOTO_SIZE, 7).convert("RGB")
    photo = ImageChops.add(CHART.resize(PHOTO_SIZE), grain, offset=-150)
    paths = [folder / f"{number}.jpg" for number in range(PHOTOS)]
    for path in paths:
        photo.save(path, quality=90, exif=TURNED, comment=path.name)
    return paths


def ask_at_once(paths, url, profile):
    """Seconds, CPU seconds, and this process's peak MB as Linux reports it."""
    agent = Agent(model="compatible:mock", base_url=url, profile=profile)

    async def ask(images):
        await asyncio.gather(*(solve(one, "What?", model=agent, strategy="vote") for one in images))

    asyncio.run(ask([CHART]))  # imports are not timed
    started, spent = time.monotonic(), time.process_time()
    asyncio.run(ask(paths))
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return time.monotonic() - started, time.process_time() - spent, int(peak[1]) * 1024 / 10**6


def photos():
    with tempfile.TemporaryDirectory() as folder, mock(n=True, latency=0.1) as url:
        paths = take_photos(Path(folder))
        print(f"{PHOTOS} rotated photos of {paths[0].stat().st_size / 10**6:.1f} MB, at once")
        print("| Profile | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
        for profile in ({}, {"max_side": SIDE}):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                seconds, spent, peak = fresh.submit(ask_at_once, paths, url, profile).result()
            print(f"| {profile or 'default'} | {seconds:.1f} | {spent:.1f} | {peak:.0f} |")


def main():
    parts = {part.__name__: part for part in (cpu, photos)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
