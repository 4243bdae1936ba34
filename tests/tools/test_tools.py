import json
import random
from fractions import Fraction

import pytest
from PIL import Image

from asynctree import solve
from asynctree.strategies import VisuoThink
from asynctree.tools import Calculate
from tests.strategies.test_visuothink import by_turn

MAGENTA = (255, 0, 200)


async def play(image, *calls):
    """What the model is shown after its last call."""
    model = by_turn(*map(json.dumps, calls), "The answer is 1.")
    await solve(image, "Q?", model=model, strategy=VisuoThink(rollouts=False))
    *pictures, text = model.requests[-1].messages[-1].parts
    return text, pictures[0].open() if pictures else None


def calculate(expression):
    return Calculate().use({"expression": expression}, None).text.partition(" = ")[2]


async def test_a_crop_comes_from_the_full_resolution_source():
    image = Image.new("RGB", (3200, 3200), "white")
    for x in range(1600, 1728, 2):  # stripes that any shrinking would turn grey
        image.paste("black", (x, 0, x + 1, 3200))
    _, view = await play(image, {"tool": "crop", "box": [50, 50, 54, 54]})
    assert view.size == (1024, 1024)
    assert view.getpixel((500, 500))[0] < 40 < 215 < view.getpixel((508, 500))[0]


async def test_marks_stay_and_show_in_a_crop(chart):
    line, point = {"tool": "draw", "line": [0, 25, 100, 25]}, {"tool": "draw", "point": [50, 50]}
    _, view = await play(chart, line, point)
    assert view.getpixel((5, 110)) == view.getpixel((327, 220)) == MAGENTA
    _, view = await play(chart, line, {"tool": "crop", "box": [0, 0, 50, 50]})
    assert view.getpixel((5, view.height // 2)) == MAGENTA


async def test_a_call_picks_one_of_several_images(chart):
    red = Image.new("RGB", (50, 50), "red")
    _, view = await play([chart, red], {"tool": "draw", "box": [90, 90, 10, 10], "image": 2})
    assert (view.getpixel((25, 25)), view.getpixel((5, 25))) == ((255, 0, 0), MAGENTA)


@pytest.mark.parametrize(
    ("call", "feedback"),
    [
        ({"tool": "crop"}, "4 numbers within the image"),
        ({"tool": "crop", "box": [0, 0, 640, 440]}, "4 numbers within the image"),
        ({"tool": "crop", "box": [0, 0, float("nan"), "9"]}, "4 numbers"),
        ({"tool": "crop", "box": [50, 0, 10, 90]}, "at least 1 percent"),
        ({"tool": "crop", "box": [0, 0, 9, 9], "image": 2}, "from 1 to 1"),
        ({"tool": "draw"}, 'Give a "line"'),
        ({"tool": "calculate", "expression": "1/0"}, "divides by zero"),
    ],
)
async def test_bad_arguments_are_explained(chart, call, feedback):
    text, view = await play(chart, call)
    assert feedback in text
    assert view is None


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0.1 + 0.2", "0.3"),
        ("2^64", "18446744073709551616"),
        ("1/3", "1/3, about 0.333333333333"),
        ("(58 − 31) × 2 ÷ 4", "13.5"),
        ("round(2.675, 2)", "2.68"),
        ("round(-0.5)", "-1"),
        ("mean([24, 31, 58, 42])", "38.75"),
        ("median(4, 1, 3, 2)", "2.5"),
        ("sqrt(2)", "about 1.41421356237"),
        ("100 * 1.001 ** 365", "about 144.025131343"),
    ],
)
def test_arithmetic_is_exact(expression, value):
    assert calculate(expression) == value


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("9**9**9", "more than 300 digits"),
        ("10**299 * 10**299", "more than 300 digits"),
        ("1e999", "more than 300 digits"),
        ("1+" * 300 + "1", "at most 500"),
        ("1,200 + 1", "without commas"),
        ("open('notes.txt')", "only numbers"),
        ("(1).real", "only numbers"),
        ("'a' * 9", "only numbers"),
        ("5 kg", "Leave out units"),
        ("58% - 31", "percent sign"),
        ("mean()", "divides"),
        (None, "must be text"),
    ],
)
def test_arithmetic_refuses_the_rest(expression, message):
    with pytest.raises(ValueError, match=message):
        calculate(expression)


def test_random_expressions_agree_with_fractions():
    chance = random.Random(0)

    def build(depth):
        if not depth:
            return str(number := chance.randint(1, 999) / 10), Fraction(str(number))
        (left, a), (right, b) = build(depth - 1), build(chance.randrange(depth))
        sign, value = chance.choice([("+", a + b), ("-", a - b), ("*", a * b), ("/", a / (b or 1))])
        return f"({left} {sign} {right if b or sign != '/' else 1})", value

    for _ in range(300):
        text, value = build(3)
        exact, about, rounded = calculate(text).partition("about ")
        assert not exact or Fraction(exact.rstrip(", ")) == value
        assert not about or float(rounded) == pytest.approx(float(value), rel=1e-11)


def test_random_text_is_a_value_or_an_error_for_the_model():
    chance = random.Random(0)
    pieces = [*"09*/-%(),[]e\0\ud800", ".5", "1e308", "**", "//", "round(", "sqrt(", "max("]
    for _ in range(3000):
        try:
            assert len(calculate("".join(chance.choices(pieces, k=chance.randint(1, 7))))) < 700
        except (ValueError, TypeError) as error:
            assert str(error)
