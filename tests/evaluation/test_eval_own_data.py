import pytest

from asynctree import ConfigError
from asynctree._evaluation.catalog import BENCHMARKS, load
from asynctree._evaluation.items import Item


@pytest.fixture
def read(tmp_path, chart):
    (tmp_path / "img").mkdir()
    (tmp_path / "img/a.png").write_bytes(chart)
    (tmp_path / "img/cut.png").write_bytes(chart[:200])

    def read(text, name="q.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return list(load(str(tmp_path / name))[1])

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", 'image,question,answer\nimg/a.png,"Café, how much?",3.5'),
        ("q.csv", '\ufeffImage, Question , Answer,\r\nimg\\a.png, "Café, how much?", 3.5,\r\n,,,'),
        ("q.csv", "sep=;\nimage;question;answer\nimg/a.png;Café, how much?;3,5\n"),
        ("q.tsv", "My list\n\nLabel\tImage path\tQuery\n3.5\timg/a.png\tCafé, how much?\n\n"),
        ("q.jsonl", '\n{"Image": ["img/a.png"], "question": "Café, how much?", "answer": 3.5}\r\n'),
        ("q.json", '[\n{"image": "img/a.png",\n"question": "Café, how much?", "answer": "3.5"}]'),
    ],
)
def test_files_as_people_save_them(read, tmp_path, name, text):
    (item,) = read(text, name)
    assert (item.question, item.gold) == ("Café, how much?", "3.5")
    assert item.images == [str(tmp_path / "img/a.png")]


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("choices", "red|blue"),
        ("options", "red; blue"),
        ("choices", '"[""red"", ""blue""]"'),
        ("choices", "\"['red', 'blue']\""),
        ("A,B,C", "red,blue,"),
    ],
)
@pytest.mark.parametrize("answer", ["B", "Blue"])
def test_choices_and_their_answer(read, columns, cells, answer):
    (item,) = read(f"image,question,answer,{columns}\nimg/a.png,Which?,{answer},{cells}")
    assert (item.choices, item.gold) == (["red", "blue"], "blue")


def test_a_decimal_comma_names_a_choice(read):
    (item,) = read("image;question;answer;A;B\nimg/a.png;How much?;3,5;2,5;3,5")
    assert item.gold == "3,5"


def test_a_zero_is_an_answer_and_nan_is_not(read):
    row = '{"image": "img/a.png", "question": "How many?", "answer": %s}\n'
    assert [item.gold for item in read(row % "0" + row % "NaN", "q.jsonl")] == ["0", None]


def test_all_bad_rows_are_reported_by_line(read):
    rows = {
        'a,img/a.png,"Two\nlines?",1,': None,
        "b,img/none.png,Why?,1,": "line 4: .*no such file",
        "c,img/a.png,,1,": "line 5: the question is missing",
        "a,img/a.png,Why?,1,": "line 6: .*also on line 2",
        "d,img/a.png,Why?,green,red|blue": "line 7: .*not one of the choices",
        "e,img/a.png,Why,then,so,?": "line 8: .*more cells",
        "f,img/cut.png,Why?,1,": "line 9: .*damaged",
        "g,http://localhost/a.png,Why?,1,": "line 10: .*URL",
        'h,img/a.png,"Why?,1,': "line 11: .*quotes",
    }
    pattern = ".*\n.*".join(filter(None, rows.values()))
    with pytest.raises(ConfigError, match=pattern):
        read("\n".join(["id,image,question,answer,choices", *rows]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["image;question;answer\nimg/a.png;Why?;1,234"], "line 2: .*1234 or 1.234"),
        (["image,question,answer,A,B,C\nimg/a.png,Why?,B,,red,blue"], "line 2: a choice is empty"),
        (["image,question\n~draft.png,Why?"], "line 2: .*no such file"),
        (["picture,text\nimg/a.png,Why?"], "header line"),
        (["image,question\nimg/a.png,Café?", "q.csv", "cp1252"], "UTF-8"),
        (["{oops}\n[1]", "q.jsonl"], "line 1: .*\n.*line 2: .*JSON object"),
        (["PK", "q.xlsx"], "Export it as CSV"),
    ],
)
def test_unreadable_files_name_the_cause(read, arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        read(*arguments)


@pytest.mark.parametrize(
    ("gold", "answer", "correct"),
    [
        ("1,200", "1200.0", True),
        ("42", "42 bicycles", True),
        ("5 kg", "5 g", False),
        ("5", "5 million", False),
        ("2019", "2018", False),
        ("True", "yes", True),
        ("Acme Inc.", "acme inc", True),
    ],
)
def test_exact_match(read, tmp_path, gold, answer, correct):
    (item,) = read(f'image,question,answer\nimg/a.png,What?,"{gold}"')
    assert load(str(tmp_path / "q.csv"))[0].rule(item, answer) is correct


@pytest.mark.parametrize(
    ("label", "right", "wrong"),
    [
        ("1.234,50", ["1234.5", "1,234.50", "1.234,50"], ["1.2345", "123450"]),
        ("1.200", ["1200", "1,200", "1.200"], ["120"]),
        ("1,200", ["1.2", "1,2"], ["12"]),
        ("1 200", ["1200", "1 200", "1,200 units"], ["1.2", "1"]),
        ("1\u202f200,5", ["1200.5"], ["1200"]),
        ("1234,5 €", ["1234.5", "€1,234.50", "1234.5 EUR", "1234.5 euros"], ["$1234.5", "12345"]),
        ("3,5", ["3,5", "3.5"], ["35", "3"]),
        ("−5", ["-5", "−5", "-5 kg"], ["5"]),
        ("-5,5 %", ["−5.5%", "−5,5"], ["5.5%"]),
    ],
)
def test_numbers_in_a_file_with_decimal_commas(read, tmp_path, label, right, wrong):
    item, _ = read(f"image;question;answer\nimg/a.png;What?;{label}\nimg/a.png;And?;0,25")
    rule = load(str(tmp_path / "q.csv"))[0].rule
    assert [answer for answer in right + wrong if rule(item, answer)] == right


@pytest.mark.parametrize(("delimiter", "other"), [(";", "0.25"), ("\t", "7"), (",", "7")])
def test_a_point_stays_a_point_where_the_file_uses_it_so(read, delimiter, other):
    text = f"image;question;answer\nimg/a.png;What?;1.200\nimg/a.png;And?;{other}"
    assert read(text.replace(";", delimiter))[0].gold == "1.200"


def test_a_point_that_may_group_thousands_is_not_guessed(read):
    with pytest.raises(ConfigError, match=r"line 2: .*1200 or 1\.2000"):
        read("image;question;answer\nimg/a.png;What?;1.200")


@pytest.mark.parametrize("other", ["label", "answer"])
def test_the_column_that_names_the_truth_wins(read, other):
    (item,) = read(f"image,question,{other},correct answer\nimg/a.png,What?,easy,12")
    assert item.gold == "12"


@pytest.mark.parametrize("benchmark", ["chartqa", "chartx", "grab", "charxiv"])
@pytest.mark.parametrize(("gold", "answer"), [("-5", "−5"), ("−5", "-5")])
def test_a_typeset_minus_is_a_minus_in_every_rule(benchmark, gold, answer):
    rule, item = BENCHMARKS[benchmark].rule, Item("1", [], "What?", gold)
    assert rule(item, answer)
    assert not rule(item, "5")
