"""Charts for the tests, drawn here."""

import io

from PIL import Image, ImageDraw, ImageFont

SALES = {"2019": 24, "2020": 31, "2021": 58, "2022": 42}


def bar_chart(values=SALES, title="Bicycles sold per year", size=(640, 440)):
    width, height = size
    image = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(height // 18)
    draw.text((width / 2, height * 0.07), title, "black", font, anchor="mm")
    floor, slot = height * 0.88, width * 0.86 / len(values)
    for index, (label, value) in enumerate(values.items()):
        middle = width * 0.07 + slot * (index + 0.5)
        top = floor - height * 0.65 * value / max(values.values())
        draw.rectangle((middle - slot / 3, top, middle + slot / 3, floor), "#3572b0")
        draw.text((middle, top - 6), str(value), "black", font, anchor="md")
        draw.text((middle, floor + 8), label, "black", font, anchor="ma")
    draw.line((width * 0.07, floor, width * 0.93, floor), "black", 2)
    out = io.BytesIO()
    image.save(out, "PNG")
    return out.getvalue()


def one_bar():
    """A bar labelled 58, with no other text that a very small model could take for an answer."""
    return bar_chart({"": 58}, "", (384, 384))
