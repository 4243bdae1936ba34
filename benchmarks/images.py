"""CPU time to prepare an image, and to shrink it for a service.

python -m benchmarks.images
"""

import asyncio
import io
import time
from pathlib import Path
from statistics import median

from PIL import ExifTags, Image

from asynctree.images import load_picture

SIDE = 2576
CHART = Image.open(Path(__file__).parents[1] / "cookbook/chart.png").convert("RGB")


def saved(size, format, mode="RGB", alpha=None, **options):
    image, out = CHART.resize(size).convert(mode), io.BytesIO()
    if alpha:
        image.putalpha(alpha)
    image.save(out, format, **options)
    return out.getvalue()


def files():
    small, huge, turned = (800, 560), (12_500, 8000), Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    yield "800x560 RGB PNG", saved(small, "PNG")
    yield "800x560 JPEG", saved(small, "JPEG")
    yield "800x560 opaque RGBA PNG, as matplotlib saves", saved(small, "PNG", "RGBA")
    yield "800x560 PNG with transparency", saved(small, "PNG", alpha=200)
    yield "12-megapixel JPEG with an EXIF orientation", saved((4000, 3000), "JPEG", exif=turned)
    for format in ("JPEG", "PNG", "TIFF"):
        yield f"100-megapixel {format}", saved(huge, format)


async def measure(data):
    started = time.process_time()
    picture = load_picture(data)
    prepared = time.process_time()
    await picture.fit(SIDE, 10 * 2**20)
    return prepared - started, time.process_time() - prepared


async def main():
    print(f"| Image | Prepare, ms | Shrink to {SIDE} pixels, ms |\n|---|---|---|")
    for name, data in files():
        prepare, shrink = zip(*[await measure(data) for _ in range(5)], strict=True)
        print(f"| {name} | {1000 * median(prepare):.1f} | {1000 * median(shrink):.0f} |")


if __name__ == "__main__":
    asyncio.run(main())
