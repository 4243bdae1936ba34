"""Read a chat request as a question. All of it is untrusted, so no string is ever a source."""

import base64
import re
from collections.abc import Mapping
from itertools import groupby
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, AliasPath, BaseModel, BeforeValidator, Field, ValidationError

from .._answers.long import FreeText
from .._question import Options, Question
from ..errors import ConfigError
from ..strategies import Strategy
from .schema import bounded

MAX_MESSAGES = 1000
MAX_IMAGES = 20
MAX_TEXT = 200_000
MAX_VALUES = 100_000

_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)


def _decode(url: Any) -> bytes:
    if not (isinstance(url, str) and (header := _DATA_URL.match(url))):
        raise ValueError("must be a base64 data URL. The server opens no path and fetches no URL")
    try:
        return base64.urlsafe_b64decode(url[header.end() :] + "==")
    except ValueError:
        raise ValueError("its base64 is damaged") from None


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _unsupported(value: Any) -> None:
    if value:
        raise ValueError("is not supported: a search gives one answer, as text")


Data = Annotated[bytes, BeforeValidator(_decode)]
Unsupported = Annotated[Any, AfterValidator(_unsupported)]


class Text(BaseModel):
    type: Literal["text"]
    text: str


class Image(BaseModel):
    type: Literal["image_url"]
    data: Data = Field(validation_alias=AliasPath("image_url", "url"))


class File(BaseModel):
    type: Literal["file"]
    data: Data = Field(validation_alias=AliasPath("file", "file_data"))


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[
        list[Annotated[Text | Image | File, Field(discriminator="type")]],
        BeforeValidator(_as_parts),
    ] = Field(default=[], max_length=MAX_MESSAGES, fail_fast=True)


class Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    given: dict[str, Any] | None = Field(None, validation_alias=AliasPath("json_schema", "schema"))

    def answer_type(self) -> Any:
        if self.type != "json_schema":
            return {"type": "object"} if self.type == "json_object" else None
        if self.given is None:
            raise ConfigError("`response_format.json_schema.schema` is missing.")
        return bounded(self.given)


class Turn(NamedTuple):
    """It has the shape of an example."""

    images: list[bytes] | None
    question: str
    answer: str


class Chat(BaseModel):
    """The fields that matter. A strategy sets its own sampling, so the others are passed over."""

    model: str = Field(max_length=200)
    messages: list[Message] = Field(max_length=MAX_MESSAGES, fail_fast=True)
    response_format: Format | None = None
    choices: list[str] | None = Field(None, fail_fast=True)
    pages: list[int] | None = Field(None, fail_fast=True)
    free_text: bool | None = None
    stream: bool | None = None
    include_usage: bool | None = Field(
        None, validation_alias=AliasPath("stream_options", "include_usage")
    )
    n: Literal[1] | None = None
    tools: Unsupported = None
    functions: Unsupported = None
    logprobs: Unsupported = None

    def question(self, strategies: Mapping[str, Strategy]) -> Question:
        """The last message's question, about the latest images. Older images are examples."""
        if self.model not in strategies:
            raise ConfigError(f"Unknown model {self.model!r}. Choose from {', '.join(strategies)}.")
        self._check_size()
        system = [one for one in self.messages if one.role in ("system", "developer")]
        turns = _turns([one for one in self.messages if one.role in ("user", "assistant")])
        if not (shown := [index for index, turn in enumerate(turns) if turn.images]):
            raise ConfigError("`messages` holds no image. Send one as a data URL in `image_url`.")
        first, last = shown[0], shown[-1]
        text, instructions = turns[-1].question, _text(system)
        if not text:  # an image alone, under a system message that says what to do with it
            text, instructions = instructions, ""
        options = Options(
            strategy=strategies[self.model],
            choices=self.choices,
            pages=self.pages,
            instructions=instructions,
            examples=turns[first:last],
            history=[(turn.question, turn.answer) for turn in turns[:first] + turns[last:-1]],
        )
        answer_type = self.response_format.answer_type() if self.response_format else None
        answer_type = FreeText if self.free_text and answer_type is None else answer_type
        return Question(turns[last].images or [], text, options, answer_type)

    def _check_size(self) -> None:
        if any(_images([one]) for one in self.messages if one.role != "user"):
            raise ConfigError("Only a user's message can hold an image.")
        if len(_images(self.messages)) > MAX_IMAGES:
            raise ConfigError(f"`messages` may hold at most {MAX_IMAGES} images.")
        if len(_text(self.messages)) + sum(map(len, self.choices or ())) > MAX_TEXT:
            raise ConfigError(f"A request may hold at most {MAX_TEXT:,} characters of text.")


def read_chat(body: bytearray, strategies: Mapping[str, Strategy]) -> tuple[Chat, Question]:
    """Raises ConfigError unless the question can be asked. This blocks."""
    if sum(map(body.count, b",[{")) > MAX_VALUES:  # parsing them would hold the GIL for seconds
        raise ConfigError(f"The body may hold at most {MAX_VALUES:,} commas and opening brackets.")
    try:
        chat = Chat.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = ".".join(map(str, problem["loc"])) or "body"
        raise ConfigError(f"`{place}`: {problem['msg'].removeprefix('Value error, ')}.") from None
    question = chat.question(strategies)
    question.check()
    return chat, question


def _turns(messages: list[Message]) -> list[Turn]:
    """Each run of the user's messages with the reply to it. The last has none yet."""
    if not messages or messages[-1].role != "user":
        raise ConfigError("The last of `messages` must be the user's.")
    runs = [list(run) for _, run in groupby(messages, lambda one: one.role)]
    runs = [[], *runs, []] if messages[0].role == "assistant" else [*runs, []]
    pairs = zip(runs[::2], runs[1::2], strict=True)
    return [Turn(_images(asked) or None, _text(asked), _text(reply)) for asked, reply in pairs]


def _text(messages: list[Message]) -> str:
    parts = (part for one in messages for part in one.content)
    return "\n\n".join(part.text for part in parts if isinstance(part, Text)).strip()


def _images(messages: list[Message]) -> list[bytes]:
    return [part.data for one in messages for part in one.content if not isinstance(part, Text)]
