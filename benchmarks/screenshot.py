"""Turn a report into a PNG. It needs playwright, and Chromium on the PATH.

python benchmarks/screenshot.py report.html report.png [--dark] [--width 1200] [--height 900]
"""

import argparse
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE) as browser,
    ):
        yield browser


def main() -> None:
    parser = argparse.ArgumentParser(description="Turn a report into a PNG.")
    parser.add_argument("report", type=Path)
    parser.add_argument("png", type=Path)
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--width", type=int, default=1200)
    parser.add_argument("--height", type=int, help="cut the page off here")
    parser.add_argument("--scale", type=float, default=1.5, help="pixels to a CSS pixel")
    args = parser.parse_args()
    with chromium() as browser:
        tab = browser.new_page(
            viewport={"width": args.width, "height": args.height or 300},
            device_scale_factor=args.scale,
            color_scheme="dark" if args.dark else "light",
        )
        tab.goto(args.report.resolve().as_uri())
        tab.screenshot(path=args.png, full_page=not args.height)


if __name__ == "__main__":
    main()
