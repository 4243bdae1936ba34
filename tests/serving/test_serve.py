"""`asynctree serve`, as the official client meets it. A scripted server stands behind it."""

import asyncio
import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from typer.testing import CliRunner

from asynctree import ConfigError
from asynctree._cli import app
from tests.support.charts import bar_chart, one_bar
from tests.support.pdfs import page, pdf
from tests.support.programs import Stall, until, write_config
from tests.support.server import ANSWER, Server, error, helpful
from tests.support.serving import image_part, raw_request, serving, user

CHART, QUESTION = bar_chart(), "How many bicycles?"
ASK = [user(QUESTION, CHART)]
CONFIG = """retries = 1
profile = {max_images = 3}
[strategy]
name = "vote"
samples = 3
[variants.pair]
name = "vote"
samples = 2
[variants.greedy]
name = "vote"
samples = 50
[budget]
samples = 12
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Server() as model:
        config = write_config(tmp_path_factory.mktemp("serve"), model, CONFIG)
        with serving(config, "--concurrency=2", "--queue=1", "--max-body-mb=1") as served:
            yield model, served
            assert "Traceback" not in served.log


@pytest.fixture
def model(stack):
    stack[0].script = helpful
    stack[0].requests.clear()
    return stack[0]


@pytest.fixture
def client(stack, model):
    with openai.OpenAI(base_url=stack[1].url, api_key="any", max_retries=0, timeout=30) as client:
        yield client


@pytest.fixture
def ask(client):
    return lambda messages=ASK, model="cot", **fields: client.chat.completions.create(
        model=model, messages=messages, **fields
    )


@pytest.fixture
def http(stack, model):
    with httpx2.Client(base_url=stack[1].url, trust_env=False, timeout=30) as http:
        yield http


def test_the_reply_has_the_answer_the_confidence_and_what_was_spent(ask, model):
    reply = ask(model="best-of-n", temperature=0, max_tokens=1)

    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("42", "stop")
    assert reply.usage.prompt_tokens == 300 * len(model.requests) > 300
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens
    assert reply.asynctree["usage"]["requests"] == len(model.requests)
    assert 0.5 < reply.asynctree["confidence"] <= 1
    assert reply.asynctree.keys() >= {"accepted", "fields", "source"}
    assert model.requests[0].images == [CHART]


@pytest.mark.parametrize(
    ("name", "votes"), [("asynctree", 3), ("vote", 3), ("pair", 2), ("cot", 1)]
)
def test_the_name_picks_a_strategy_or_a_variant(client, ask, name, votes):
    assert ask(model=name).asynctree["votes"] == {"42": votes}
    assert name in [one.id for one in client.models.list()]


def test_the_manuals_example_runs(stack, model, monkeypatch, capsys):
    root = Path(__file__).parents[2]
    (code,) = re.findall(r"(?s)```py\n(.*?)```", (root / "docs/serving.md").read_text("utf-8"))
    monkeypatch.chdir(root / "cookbook")
    exec(re.sub(r"http://[^\"]+", stack[1].url, code), {})
    assert capsys.readouterr().out.startswith("42 0.")


def test_each_request_has_the_configs_budget(ask):
    for _ in range(2):
        extra = ask(model="greedy", extra_body={"budget": {"samples": 99}}).asynctree
        assert (extra["usage"]["samples"], extra["stop_reason"]) == (12, "samples")


def test_choices(ask, model):
    model.script = "The answer is (B)."
    assert ask(extra_body={"choices": ["red", "blue"]}).choices[0].message.content == "blue"


class Row(BaseModel):
    year: str = Field(pattern=r"^\d{4}$")
    sold: int


class Table(BaseModel):
    best: Row = Field(description="The top year.")
    rows: list[Row]


def test_the_client_parses_a_record_whose_fields_were_voted_on(client, model):
    rows = [{"year": "2021", "sold": sold} for sold in (58, 58, 53)]
    model.script = [json.dumps({"best": rows[0], "rows": [row]}) for row in rows]

    reply = client.chat.completions.parse(model="vote", messages=ASK, response_format=Table)

    assert reply.choices[0].message.parsed == Table(best=rows[0], rows=rows[:1])
    assert reply.asynctree["fields"]["rows.0.sold"] < reply.asynctree["fields"]["best.sold"]


def of_schema(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


@pytest.mark.parametrize(
    ("fields", "said", "content"),
    [
        ({"response_format": {"type": "text"}}, "The answer is Yes.", "Yes"),
        ({"response_format": {"type": "json_object"}}, '```json\n{"a": 1}\n```', '{"a": 1}'),
        (of_schema({"type": "boolean"}), "The answer is Yes.", "true"),
        (of_schema({"enum": ["red", "blue"]}), "The answer is red.", '"red"'),
        (
            of_schema({"type": "string", "pattern": "^(a+)+$"}),
            f"<answer>{'a' * 60}b</answer>",
            None,
        ),
        ({"extra_body": {"free_text": True}}, "It rose. So it is 4.", "It rose. So it is 4."),
    ],
)
def test_the_content_has_the_format_that_was_asked_for(ask, model, fields, said, content):
    model.script = said
    assert ask(**fields).choices[0].message.content == content


DOUBLING = {f"n{n}": {"allOf": [{"$ref": f"#/$defs/n{n + 1}"}] * 2} for n in range(12)}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "table"}, "JSON Schema is not valid"),
        ({"$ref": "other.json"}, "names no entry"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"items": {"$ref": "#/$defs/a"}}}}, "recursive"),
        ({"$ref": "#/$defs/n0", "$defs": DOUBLING | {"n12": {}}}, "over 2,000 parts"),
        ({"type": "string", "pattern": "(?=a)"}, "no look-around"),
        ({"type": "object", "patternProperties": {"a": {}}}, "`patternProperties`"),
    ],
)
def test_a_schema_that_could_stall_the_server_is_a_400(ask, model, schema, message):
    with pytest.raises(openai.BadRequestError, match=message):
        ask(**of_schema(schema))
    assert not model.requests


@pytest.mark.parametrize(("pages", "found"), [(None, 2), ([3], 3)])
def test_a_pdf_is_searched_and_the_page_is_named(ask, pages, found):
    report = pdf(page("Staff by office"), page("Bicycles sold"), page("Outlook"))
    file = {"type": "file", "file": {"file_data": image_part(report)["image_url"]["url"]}}
    messages = [{"role": "user", "content": [file]}, user(QUESTION)]

    reply = ask(messages, extra_body={"pages": pages})

    assert reply.asynctree["source"]["page"] == found


def test_a_follow_up_is_about_the_earlier_image(ask, model):
    system = {"role": "system", "content": "Figures are in EUR."}
    ask([system, *ASK, {"role": "assistant", "content": "317"}, user("And in 2020?")])

    (seen,) = model.requests
    places = [seen.text.index(one) for one in ("in EUR", QUESTION, "317", "And in 2020?")]
    assert places == sorted(places)
    assert seen.images == [CHART]


def test_an_older_image_stays_with_its_own_question(ask, model):
    greeting, reply = ({"role": "assistant", "content": text} for text in ("Hello!", "317"))
    ask([greeting, *ASK, reply, user("Here is another.", one_bar()), user("How many now?")])

    (seen,) = model.requests
    shown = "".join(part.get("text", "<image>") for part in seen.parts).split("<image>")
    assert seen.images == [CHART, one_bar()]
    assert QUESTION in shown[1] and "317" in shown[1]
    assert "Here is another.\n\nHow many now?" in shown[2]


def test_the_system_message_may_be_the_question(ask, model):
    ask([{"role": "system", "content": QUESTION}, {"role": "user", "content": [image_part(CHART)]}])
    assert model.requests[0].text.count(QUESTION) == 1


def test_a_stream_shows_the_leader_while_the_search_runs(ask, model):
    gate = []

    async def script(seen):
        while seen.is_verdict and not gate:
            await asyncio.sleep(0.005)
        return helpful(seen)

    model.script, chunks = script, []
    for chunk in ask(model="best-of-n", stream=True, stream_options={"include_usage": True}):
        chunks.append(chunk)
        gate += [chunk.leading] if "leading" in chunk.model_extra else []

    *said, last = chunks
    assert gate[0]["answer"] == "42"
    assert "".join(one.choices[0].delta.content or "" for one in said) == "42"
    assert (last.choices, last.usage.prompt_tokens) == ([], 300 * len(model.requests))


def test_the_clients_stream_helper_puts_the_reply_together(client):
    with client.chat.completions.stream(model="vote", messages=ASK) as stream:
        reply = stream.get_final_completion()
    assert (reply.choices[0].message.content, reply.usage.prompt_tokens) == ("42", 300)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model": "os:system"}, "Unknown model 'os:system'. Choose from asynctree, pair"),
        ({"model": {"name": "vote"}}, "`model`"),
        ({"messages": [user(QUESTION)]}, "holds no image"),
        ({"messages": [user(" ", CHART)]}, "The question must be text"),
        ({"messages": [user(QUESTION, b"not an image")]}, "Cannot use the image"),
        ({"messages": [user(QUESTION, "data:image/png;base64,A")]}, "base64 is damaged"),
        ({"messages": [user(QUESTION, *[CHART] * 21)]}, "at most 20 images"),
        ({"messages": [user("x" * 200_001, CHART)]}, "200,000 characters"),
        ({"messages": [*ASK, {"role": "assistant", "content": "It"}]}, "must be the user's"),
        ({"messages": [{"role": "tool", "content": "4"}, *ASK]}, "`messages.0.role`"),
        ({"messages": [{**ASK[0], "role": "system"}, *ASK]}, "Only a user's message"),
        ({"messages": [user(QUESTION, *[CHART] * 4)]}, "4 images, and the limit is 3"),
        ({"extra_body": {"padding": [0] * 100_000}}, "100,000 commas"),
        ({"n": 2}, "`n`"),
        ({"tools": [{"type": "function"}]}, "`tools`: is not supported"),
        ({"response_format": {"type": "json_schema"}}, "schema` is missing"),
    ],
)
def test_bad_input_is_a_400(ask, model, fields, message, stream):
    with pytest.raises(openai.BadRequestError) as raised:
        ask(**fields, stream=stream)
    assert message in raised.value.body["message"]
    assert not model.requests


def test_no_path_is_opened_and_no_url_fetched(ask, model, tmp_path):
    (path := tmp_path / "chart.png").write_bytes(CHART)
    for place in (str(path), path.as_uri(), f"{model.root}/chart.png"):
        with pytest.raises(openai.BadRequestError, match="opens no path and fetches no URL"):
            ask([user(QUESTION, place)])
    assert not model.requests


def test_no_body_is_a_server_error(http):
    names = ["role", "content", "type", "text", "image_url", "url", "file", "json_schema", "schema"]
    words = st.sampled_from([*names, "user", "assistant", "system", "data:;base64,", "\ud800"])
    values = st.recursive(
        st.none() | st.integers() | words,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    )
    parts = st.fixed_dictionaries({"type": words}, optional={"text": values, "image_url": values})
    message = st.fixed_dictionaries({"role": words, "content": values | st.lists(parts)})
    optional = dict.fromkeys(["response_format", "stream_options", "choices"], values)
    bodies = st.fixed_dictionaries({"messages": st.lists(message, max_size=3)}, optional=optional)

    @settings(max_examples=150)
    @given(st.binary() | bodies.map(lambda body: json.dumps({"model": "cot", **body}).encode()))
    def check(body):
        assert http.post("/chat/completions", content=body).status_code == 400

    check()


def test_a_body_may_have_a_byte_order_mark(http):
    body = json.dumps({"model": "cot", "messages": ASK}, indent=1).replace("\n", "\r\n")
    assert http.post("/chat/completions", content=body.encode("utf-8-sig")).is_success


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_is_bounded(http, chunked):
    body = b" " * (2**20 + 1)
    reply = http.post("/chat/completions", content=iter([body]) if chunked else body)
    assert reply.status_code == 413
    assert "1 MiB" in reply.json()["error"]["message"]


def test_a_model_that_gives_no_answer_is_a_refusal_that_was_paid_for(ask, model):
    model.script = "I cannot help with that."
    reply = ask()
    assert reply.choices[0].message.content is None
    assert reply.choices[0].message.refusal.startswith("No answer")
    assert (reply.usage.prompt_tokens, reply.asynctree["confidence"]) == (300, 0)


def test_a_model_that_fails_is_a_502_that_is_not_tried_again(client, model, stack):
    model.script = error(500, "Out of memory")
    with pytest.raises(openai.InternalServerError) as raised:
        client.with_options(max_retries=2).chat.completions.create(model="cot", messages=ASK)
    assert (raised.value.status_code, len(model.requests)) == (502, 2)
    assert "Out of memory" in stack[1].log and "Out of memory" not in raised.value.message


def test_equal_requests_that_fail_together_are_all_502(http, model):
    async def slowly(_):
        await asyncio.sleep(0.3)
        return error(500, "Out of memory")

    model.script = slowly
    with ThreadPoolExecutor() as pool:
        body = {"model": "direct", "messages": ASK}
        replies = list(pool.map(lambda _: http.post("chat/completions", json=body), range(2)))

    assert [one.status_code for one in replies] == [502, 502]


def test_a_question_past_the_context_is_a_400(ask, model):
    model.script = error(400, "This model's maximum context length is 4096 tokens.")
    with pytest.raises(openai.BadRequestError, match="context length"):
        ask()


def test_an_outage_that_uses_up_the_budget_is_a_502(tmp_path):
    with (
        Server(error(503)) as model,
        serving(write_config(tmp_path, model, "[budget]\nrequests = 2")) as served,
    ):
        body = {"model": "cot", "messages": ASK}
        reply = httpx2.post(
            f"{served.url}/chat/completions", json=body, trust_env=False, timeout=60
        )

    assert reply.status_code == 502


def test_keywords_beside_a_reference_apply_with_it(ask, model):
    schema = {
        "$ref": "#/$defs/A",
        "required": ["b"],
        "$defs": {"A": {"type": "object", "required": ["a"]}},
    }
    model.script = '<answer>{"b": 1}</answer>'

    reply = ask(
        response_format={"type": "json_schema", "json_schema": {"name": "A", "schema": schema}}
    )

    assert reply.choices[0].message.content is None


def connect(url, text, **fields):
    """A client that has sent its request, and can hang up."""
    url = httpx2.URL(url)
    connection = socket.create_connection((url.host, url.port))
    connection.sendall(raw_request(text, CHART, **fields))
    return connection


@pytest.mark.parametrize("stream", [False, True])
def test_the_queue_is_bounded_and_a_client_that_leaves_frees_its_place(stack, model, http, stream):
    model.script = Stall()

    def status():
        return http.post("/chat/completions", content=b"{}").status_code

    clients = [connect(stack[1].url, f"Question {n}?", stream=stream) for n in range(3)]
    until(lambda: model.active == 2)
    assert status() == 429
    for one in reversed(clients):
        one.close()

    assert model.becomes(lambda: not model.active)
    assert (status(), len(model.requests)) == (400, 2)


def test_requests_that_wait_get_their_turn(ask, model):
    async def script(_):
        await asyncio.sleep(0.1)
        return ANSWER

    model.script, model.peak = script, 0
    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda n: ask([user(f"Question {n}?", CHART)]), range(3)))
    assert [one.choices[0].message.content for one in replies] == ["42"] * 3
    assert model.peak <= 2


@pytest.mark.parametrize(
    "headers", [{"origin": "https://pages.example"}, {"host": "localhost.pages.example"}]
)
def test_with_no_key_a_web_page_is_refused(http, model, headers):
    body = {"model": "cot", "messages": ASK}
    assert http.post("/chat/completions", json=body, headers=headers).status_code == 403
    assert http.get("/models", headers=headers).status_code == 403
    assert not model.requests


def test_a_key_is_required_once_set_and_ctrl_c_ends_cleanly(model, tmp_path):
    with serving(write_config(tmp_path, model), key="sk-secret") as served:
        with openai.OpenAI(base_url=served.url, api_key="sk-guess") as client:
            with pytest.raises(openai.AuthenticationError):
                client.chat.completions.create(model="cot", messages=ASK)
            with pytest.raises(openai.AuthenticationError):
                client.models.list()
            assert httpx2.get(served.url.replace("v1", "health"), trust_env=False).is_success
            assert not model.requests
            client.api_key = "sk-secret"
            assert client.chat.completions.create(model="cot", messages=ASK).choices
        served.process.send_signal(signal.SIGINT)
        assert served.process.wait(30) == 130
        assert "sk-secret" not in served.log + str(model.requests[0].headers)
        assert "Traceback" not in served.log and "Warning" not in served.log


def test_ctrl_c_lets_open_requests_finish_until_it_comes_again(model, tmp_path):
    async def script(seen):
        while "Slow" in seen.text or "Finishing" not in served.log:
            await asyncio.sleep(0.01)
        return ANSWER

    model.script = script
    with (
        serving(write_config(tmp_path, model)) as served,
        connect(served.url, "Slow?"),
        connect(served.url, "Quick?") as quick,
        quick.makefile() as reply,
    ):
        until(lambda: model.active == 2)
        served.process.send_signal(signal.SIGINT)
        assert '"content": "42"' in reply.read()
        served.process.send_signal(signal.SIGINT)
        assert served.process.wait(30) == 130
        assert "Traceback" not in served.log
        model.becomes(lambda: not model.active)


def test_any_other_address_needs_a_key(model, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It would listen."))
    flags = ["--config", write_config(tmp_path, model), "--host", "0.0.0.0"]
    with pytest.raises(ConfigError, match="Set ASYNCTREE_API_KEY"):
        CliRunner().invoke(app, ["serve", *flags], catch_exceptions=False)


def test_a_port_in_use_is_explained(model, tmp_path):
    flags = ["--config", write_config(tmp_path, model), f"--port={model.port}"]
    with pytest.raises(ConfigError, match="already in use"):
        CliRunner().invoke(app, ["serve", *flags], catch_exceptions=False)
