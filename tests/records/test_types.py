"""What `answer_type=` takes, and how a reply becomes its value."""

import dataclasses
import datetime as dt
import enum
import json
import uuid
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, field_validator

from asynctree import ConfigError, FreeText, NoAnswerError, Profile, Result, solve
from asynctree._answers import read_schema
from asynctree.strategies import BY_NAME
from asynctree.testing import FakeProvider
from tests.support.scripts import FINAL, is_restatement, restating


class Row(BaseModel):
    region: str
    sales: float
    note: str | None = None


class Table(BaseModel):
    rows: list[Row]


class Invoice(BaseModel):
    vat: float | None = None
    more: dict


@dataclasses.dataclass
class Peak:
    year: int
    day: dt.date


class Trend(enum.Enum):
    UP = "up"
    DOWN = "down"


JSON = '{"rows": [{"region": "North", "sales": 12}, {"region": "South", "sales": 7.5}]}'
TABLE = Table(rows=[Row(region="North", sales=12), Row(region="South", sales=7.5)])
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


async def ask(chart, reply, answer_type, **options):
    model = reply if isinstance(reply, FakeProvider) else FakeProvider(reply)
    options.setdefault("strategy", "cot")
    return await solve(chart, "Q?", model=model, answer_type=answer_type, **options)


@pytest.mark.parametrize(
    ("answer_type", "said", "value"),
    [
        (Table, JSON, TABLE),
        (list[int], "[3, 1, 3]", [3, 1, 3]),
        (list[str], "[]", []),
        (set[str], '["b", "a"]', {"a", "b"}),
        (dict[str, float], '{"a": 1}', {"a": 1.0}),
        (tuple[str, int], '["a", 1]', ("a", 1)),
        (Peak, '{"year": 2021, "day": "2021-03-01"}', Peak(2021, dt.date(2021, 3, 1))),
        (Table | None, "null", None),
        (list[Decimal], "[12345678901234567.89]", [Decimal("12345678901234567.89")]),
        (SCHEMA, '{"n": 4}', {"n": 4}),
        (dt.date, "2024-03-01", dt.date(2024, 3, 1)),
        (Decimal, "1.50", Decimal("1.50")),
        (Decimal, "$12,345,678,901,234,567.89", Decimal("12345678901234567.89")),
        (int | None, "0", 0),
        (int | None, "null", None),
        (float | None, "1,200.5", 1200.5),
        (bool | None, "No", False),
        (str | None, "None", None),
        (str | None, "007", "007"),
        (int | str, "5", 5),
        (int | str, "five-ish", "five-ish"),
        (Trend | None, "down", Trend.DOWN),
        (Trend | None, "null", None),
        (Annotated[int, Field(gt=0)], "12", 12),
        ({"type": "number"}, "2.5", 2.5),
        (
            {"type": "array", "prefixItems": [{"type": "array"}, {"$ref": "#/prefixItems/0"}]},
            "[[1], [2]]",
            [[1], [2]],
        ),
        ({"enum": ["a cat", "a dog"]}, "a dog", "a dog"),
    ],
)
async def test_the_value_has_the_type(chart, answer_type, said, value):
    result = await ask(chart, f"I looked. <answer>{said}</answer>", answer_type)

    assert (result.value, type(result.value)) == (value, type(value))
    assert result.usage.samples == 1
    assert Result.model_validate_json(result.model_dump_json()).answer == result.answer


@pytest.mark.parametrize(
    "reply",
    [
        JSON,
        f"{JSON}.",
        f"Two regions [see the legend].\n{JSON}",
        f"Here it is:\n```json\n{JSON}\n```\nAnything else?",
        f"<answer>\r\n```json\r\n{JSON}\r\n```\r\n</answer>",
        f'<think><answer>{{"rows": []}}</answer></think><answer>{JSON}</answer>',
        f'A draft:\n```\n{{"rows": []}}\n```\n<answer>{JSON}</answer>',
    ],
)
async def test_json_is_found_as_models_write_it(chart, reply):
    result = await ask(chart, reply, Table)

    assert (result.value, result.usage.samples) == (TABLE, 1)


@pytest.mark.parametrize(
    ("answer_type", "said", "cause"),
    [
        (Table, '{"rows": [{"region": "N", "sales": "lots"}]}', "rows.0.sales"),
        (Row, '{"region": "N", "sales": 1, "Note": "x"}', "Note"),
        (Row, '{"region": "N", "sales": NaN}', "not valid"),
        (Row, '{"region": "N", "sales": 1, "sales": 2}', "two values"),
        (Row, '{"region": "\\ud800", "sales": 1}', "not valid"),
        (list[int], "[1]</answer> or <answer>[2]", "several"),
        (list[list[int]], "[[1, 2], [3, 4]", "not valid"),
        (list[int], "[1, 2]...", "not valid"),
        (list, "[" * 40 + "]" * 40, "nested"),
        (list, "[" * 50_000, "too large"),
        (list[dt.datetime], "[2024]", "date"),
        (SCHEMA, '{"n": 1.5}', "n: 1.5"),
        ({"type": "string", "format": "date"}, "March", "March"),
        ({"type": "string", "format": "date-time"}, "yesterday", "yesterday"),
        (Invoice, '{"VAT": 2, "more": {}}', "VAT"),
        (dt.datetime, "2024", "2024"),
        (Annotated[int, Field(gt=0)], "-3", "-3"),
        (Decimal, "2,750", "2,750"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_what_does_not_fit_is_no_answer_and_says_why(chart, answer_type, said, cause):
    with pytest.raises(NoAnswerError, match=cause):
        await ask(chart, f"<answer>{said}</answer>", answer_type)


async def test_prose_is_restated_by_structured_output_without_the_image(chart):
    prose = "North sold 12 and South sold 7.5." + " And so on." * 1000
    model = FakeProvider(
        lambda r: f'{{"answer": {JSON}}}' if r.schema else prose, profile=Profile(json_schema=True)
    )

    result = await ask(chart, model, Table)

    first, second = model.requests
    assert (result.value, first.schema, second.pictures) == (TABLE, None, [])
    assert prose in second.text
    row = second.schema["properties"]["answer"]["anyOf"][0]["properties"]["rows"]["items"]
    assert (row["required"], row["additionalProperties"]) == (["region", "sales", "note"], False)


@pytest.mark.parametrize(
    ("prose", "restated"),
    [
        ("North sold 12, and South is smudged.", JSON),
        ("It is too blurred to read.", '{"rows": []}'),
        ("The scan is too blurred.", '{"rows": [{"region": "scan", "sales": 500}]}'),
        ("It has no table for 2020.", '{"rows": [{"region": "Total", "sales": 0}]}'),
        (
            '{"rows": [{"region": "North", "sales": 12}, {"region": "South", "sales": "n/a"}]}',
            '{"rows": [{"region": "North", "sales": 12}]}',
        ),
    ],
)
async def test_a_restatement_cannot_invent(chart, prose, restated):
    with pytest.raises(NoAnswerError):
        await ask(chart, restating([prose], {prose: restated}), Table)


async def test_a_date_in_words_is_restated(chart):
    model = restating(
        ["<answer>1 March 2024</answer>"], {"<answer>1 March 2024</answer>": "2024-03-01"}
    )

    assert (await ask(chart, model, dt.date)).value == dt.date(2024, 3, 1)
    assert "YYYY-MM-DD" in model.requests[0].text


async def test_a_validator_acts_once_and_a_random_default_stays_out_of_the_answer(chart):
    class Amount(BaseModel):
        thousands: float = Field(alias="k")
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

        @field_validator("thousands")
        @classmethod
        def scale(cls, value):
            return value * 1000

    result = await ask(chart, '{"k": 2}', Amount, strategy="vote")

    assert (result.value.thousands, result.answer, list(result.fields)) == (2000, '{"k": 2}', ["k"])


async def test_a_model_that_does_not_reason_has_its_record_started(chart):
    rest = JSON.removeprefix('{"rows": [{"region": "')
    model = FakeProvider(rest, profile=Profile(reasons=False, prefill=True))

    assert (await ask(chart, model, Table, strategy="auto")).value == TABLE


@pytest.mark.parametrize("name", BY_NAME)
@pytest.mark.parametrize(
    ("answer_type", "said", "value"),
    [
        (Table, JSON, TABLE),
        (dict[str, str], '{"tool": "saw"}', {"tool": "saw"}),
        (FreeText, "Sales rose.\n\nStep 2: they fell.", "Sales rose.\n\nStep 2: they fell."),
    ],
    ids=["table", "like a call", "text"],
)
async def test_every_strategy_takes_long_answers(chart, name, answer_type, said, value):
    def reply(request):
        if "Write step" in request.text:
            return f"{FINAL}\nAnswer: <answer>{said}</answer>"
        return f"<answer>{said}</answer>"

    model = FakeProvider(reply)
    result = await ask(chart, model, answer_type, strategy=name)

    assert result.value == value
    assert not any("short phrase" in one.text or is_restatement(one) for one in model.requests)


async def test_free_text_is_whole_and_the_most_typical_sample_wins(chart):
    rose = "Sales rose every year from 2019, peaked at 58 in 2021, and then fell back to 42."
    typical = f"{rose} The answer is clear. " + "That is the trend. " * 200
    replies = [
        "Bicycles are a popular way to travel, and many cities now build lanes for all of them.",
        f"{rose} " + "That is the trend. " * 150,
        typical,
        f"In short: {rose} The answer is clear. " + "That is the trend. " * 250,
    ]

    result = await ask(chart, replies, FreeText, strategy={"name": "vote", "samples": 4})

    assert (result.answer, result.value, result.fields) == (typical.strip(), typical.strip(), {})
    assert 0.4 < result.confidence < 0.6


async def test_a_refusal_is_no_free_text(chart):
    with pytest.raises(NoAnswerError, match="can't help"):
        await ask(chart, "I can't help with that.", FreeText)


@pytest.mark.parametrize(
    ("answer_type", "cause"),
    [
        (FakeProvider, "pydantic"),
        ("Table", "pydantic"),
        (3, "pydantic"),
        ({"name": "string"}, "needs a `type`"),
        ({"type": "table"}, "JSON Schema is not valid: type"),
        ({"$ref": "#/$defs/Missing"}, "Missing"),
        ({"$ref": "http://127.0.0.1:9/schema.json"}, r"\$ref"),
    ],
)
async def test_a_type_that_nothing_could_have_is_refused_before_any_call(chart, answer_type, cause):
    with pytest.raises(ConfigError, match=cause):
        await ask(chart, model := FakeProvider("1"), answer_type)
    assert not model.requests


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_file_reads_alike_however_it_was_saved(tmp_path, encoding):
    schema = SCHEMA | {"description": "Umsätze"}
    text = json.dumps(schema, indent=2, ensure_ascii=False)
    (file := tmp_path / "schema.json").write_text(text, encoding, newline="\r\n")

    assert read_schema(file) == schema
