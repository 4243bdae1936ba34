"""Offer tools as a model knows them best, and read its calls back into the one form that is kept.

That form is text: `{"tool": "crop", "box": [...]}`, with places in percent. Keys and searches hold
nothing else, so it does not matter to a replay how a server took the tools.
"""

import json
from dataclasses import replace
from typing import Any

from .._provider import Completion, Message, Profile, Reply, Request, ToolCall
from ..images import Picture
from .call import Offer, Signature
from .job import Job
from .places import Places, seen_side


async def at_seen_size(messages: tuple[Message, ...], profile: Profile) -> tuple[Message, ...]:
    """A model that counts in pixels must get its images at a size that no service will change."""

    async def fit(part: str | Picture) -> str | Picture:
        if isinstance(part, str) or profile.box_scale != "pixels":
            return part
        return await part.fit(seen_side(part.size, profile), profile.max_image_bytes)

    fitted = []
    for message in messages:
        fitted.append(Message(message.role, tuple([await fit(part) for part in message.parts])))
    return tuple(fitted)


class Translator:
    """Between the form that is kept and a model's own, for one request with fitted images."""

    def __init__(self, job: Job, offer: Offer, request: Request) -> None:
        self._job, self._offer, self._request = job, offer, request
        sizes = [picture.size for picture in request.messages[0].subject]
        self._places = Places(request.profile, sizes, {t.name: t.places for t in offer.tools})
        self._native = offer.complete and request.profile.native_tools
        endpoint = job.keys[0].partition("@")[2]
        self._origin = f"{job.description['model']}@{endpoint} {request.profile.responses}"

    def request(self) -> Request:
        first, *later = self._request.messages
        turns = [message.turn for message in self._job.call.messages[1:]]
        messages = self._opening(first), *map(self._earlier, later, turns)
        tools = tuple(map(self._definition, self._offer.tools)) if self._native else ()
        return replace(self._request, messages=messages, tools=tools, may_call=self._offer.open)

    def reply(self, reply: Reply) -> Reply:
        return replace(reply, completions=list(map(self._completion, reply.completions)))

    def _opening(self, message: Message) -> Message:
        """The units go in the prompt, so that a service can cache the tools for all images."""
        text = str(message.parts[-1])
        for tool in self._offer.tools:
            native = f"{tool.name}, with places in percent" if tool.places else tool.name
            line = native if self._native else tool.usage
            text = text.replace(tool.usage, self._places.reword(line) if tool.places else line)
        return Message("user", (*message.parts[:-1], text))

    def _earlier(self, message: Message, turn: dict[str, Any] | None) -> Message:
        """Signed thinking is good only where it came from. Any other turn goes back as text."""
        if message.role == "user":
            return message
        own = self._native and turn and turn["origin"] == self._origin
        return Message("assistant", (self._places.to_model(message.text),), turn if own else None)

    def _definition(self, tool: Signature) -> dict[str, Any]:
        properties = dict(tool.arguments)
        for name, order in tool.places.items():
            numbers = {"type": "array", "items": {"type": "number"}}
            properties[name] = {**numbers, "description": self._places.reword(order)}
        if tool.places and len(self._places.sizes) > 1:
            properties["image"] = {"type": "integer"}
        parameters = {"type": "object", "properties": properties}
        return {"name": tool.name, "description": tool.does, "parameters": parameters}

    def _completion(self, completion: Completion) -> Completion:
        text, turn = completion.text, None
        if completion.calls:
            call, is_whole = _as_text(completion.calls[0])
            text = f"{text.strip()}\n{call}".lstrip()
            if is_whole:  # a server would refuse its own broken call in the history
                ids = [one.id for one in completion.calls]
                turn = {"origin": self._origin, "calls": ids, "said": completion.turn}
        return replace(completion, text=self._places.from_model(text), turn=turn)


def _as_text(call: ToolCall) -> tuple[str, bool]:
    """Also whether its arguments were a JSON object."""
    try:
        written = {"tool": call.name, **json.loads(call.arguments)}
        return json.dumps(written, ensure_ascii=False), True
    except (ValueError, TypeError, RecursionError):
        return f'{{"tool": {json.dumps(call.name)}, {call.arguments}', False
