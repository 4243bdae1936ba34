"""Lay charts out as dashboards and report pages, in several styles."""

import math
import random

from PIL import Image, ImageDraw, ImageFont

STYLES = ("grid", "light dashboard", "dark dashboard", "report page", "tight grid")
GROUNDS = {"light dashboard": "#e9edf2", "dark dashboard": "#1d2430"}
PROSE = "Figures are provisional, and may be revised when the final accounts are published. "


def lay_out(charts, style, seed):
    """The page, and each chart's box on it."""
    luck = random.Random(seed)
    dashboard, report = "dashboard" in style, style == "report page"
    gap = 8 if style == "tight grid" else luck.randint(24, 48)
    columns = 2 if report or len(charts) < 5 else luck.choice([2, 3])
    left = gap + 220 * dashboard + 60 * report
    y, boxes = gap + (90 if dashboard or report else 0), []
    for start in range(0, len(charts), columns):
        x, row = left, charts[start : start + columns]
        for chart in row:
            boxes.append((x, y, x + chart.width, y + chart.height))
            x += chart.width + gap
        y += max(chart.height for chart in row) + gap + 70 * report
    size = max(box[2] for box in boxes) + gap + 60 * report, y
    page = Image.new("RGB", size, GROUNDS.get(style, "white"))
    if dashboard:
        _add_bars(page)
    if report:
        _add_prose(page, boxes, columns)
    for chart, box in zip(charts, boxes, strict=True):
        page.paste(chart, box[:2])
    return page, boxes


def _add_bars(page):
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, 200, page.height), "#2c3e57")
    draw.rectangle((0, 0, page.width, 70), "#14508c")
    draw.text((30, 18), "Quarterly review", "white", ImageFont.load_default(32))
    for index, item in enumerate(["Overview", "Markets", "People", "Settings"]):
        draw.text((30, 110 + 50 * index), item, "white", ImageFont.load_default(20))


def _add_prose(page, boxes, columns):
    draw = ImageDraw.Draw(page)
    draw.text((boxes[0][0], 30), "Annual report", "black", ImageFont.load_default(40))
    for row in range(math.ceil(len(boxes) / columns)):
        bottom = max(box[3] for box in boxes[row * columns : (row + 1) * columns])
        draw.text((boxes[0][0], bottom + 24), PROSE * 2, "#333", ImageFont.load_default(17))
