"""Offer tools as a model knows them best, and read its calls back into the one form that is kept.

That form is text: `{"tool": "crop", "box": [...]}`, with places in percent. Prompts, recordings and
searches hold nothing else, so it does not matter to a replay how a server took the tools.
"""

import json
from dataclasses import replace
from typing import Any

from .._provider import Completion, Message, Profile, Reply, Request
from ..images import Picture
from .call import Call, Offer
from .places import Places, seen_side


async def at_seen_size(messages: tuple[Message, ...], profile: Profile) -> tuple[Message, ...]:
    """A model that counts in pixels must get its images at a size that no service will change."""

    async def fit(part: str | Picture) -> str | Picture:
        if isinstance(part, str):
            return part
        return await part.fit(seen_side(part.size, profile), profile.max_image_bytes)

    if profile.box_scale != "pixels":
        return messages
    return tuple([replace(one, parts=tuple([await fit(p) for p in one.parts])) for one in messages])


def with_tools(request: Request, call: Call, author: str) -> Request:
    """The request in the model's own terms. `author` names the model and its endpoint."""
    if not (offer := call.offer):
        return request
    places = _places(request, offer)
    native = offer.complete and request.profile.native_tools
    first, *later = request.messages
    instructions = str(first.parts[-1])
    for tool in offer.tools:
        line = f"{tool.name} {tool.does}" if native else tool.usage
        instructions = instructions.replace(
            tool.usage, places.reword(line) if tool.places else line
        )
    messages = [Message("user", (*first.parts[:-1], instructions))]
    for message, turn in zip(later, (one.turn for one in call.messages[1:]), strict=True):
        # Signed thinking is good only where it came from. Any other turn goes back as text.
        own = native and turn and turn["by"] == _origin(request, author)
        said = Message("assistant", (places.to_model(message.text),), turn if own else None)
        messages.append(said if message.role == "assistant" else message)
    if not native:
        return replace(request, messages=tuple(messages))
    tools = tuple(_definitions(offer, places))
    return replace(request, messages=tuple(messages), tools=tools, may_call=offer.open)


def as_text(reply: Reply, request: Request, offer: Offer, author: str) -> Reply:
    """The reply with each call, native or not, in the form that is kept."""
    places = _places(request, offer)

    def written(one: Completion) -> Completion:
        text, turn = one.text, None
        if one.calls:
            call, is_whole = _call_text(one.calls[0].name, one.calls[0].arguments)
            text = f"{text.strip()}\n{call}".lstrip()
            if is_whole:  # a server would refuse its own broken call in the history
                ids = [call.id for call in one.calls]
                turn = {"by": _origin(request, author), "calls": ids, "said": one.turn}
        return replace(one, text=places.from_model(text), turn=turn)

    return replace(reply, completions=[written(one) for one in reply.completions])


def _places(request: Request, offer: Offer) -> Places:
    sizes = [part.size for part in request.messages[0].parts if isinstance(part, Picture)]
    return Places(request.profile, sizes, {tool.name: tool.places for tool in offer.tools})


def _origin(request: Request, author: str) -> str:
    return f"{author} {request.profile.responses}"


def _definitions(offer: Offer, places: Places) -> list[dict[str, Any]]:
    """They leave the units to the prompt, so that a service can cache them for all images."""
    definitions = []
    for tool in offer.tools:
        properties = dict(tool.arguments)
        for name, order in tool.places.items():
            numbers = {"type": "array", "items": {"type": "number"}}
            properties[name] = {**numbers, "description": places.reword(order)}
        required = list(properties) if len(properties) == 1 else []
        if tool.places and len(places.sizes) > 1:
            properties["image"] = {"type": "integer"}
        parameters = {"type": "object", "properties": properties, "required": required}
        description = tool.does.partition(";")[0]
        definitions.append(
            {"name": tool.name, "description": description, "parameters": parameters}
        )
    return definitions


def _call_text(name: str, arguments: str) -> tuple[str, bool]:
    """A native call as text, and whether its arguments were a JSON object."""
    try:
        return json.dumps({"tool": name, **json.loads(arguments)}, ensure_ascii=False), True
    except (ValueError, TypeError, RecursionError):
        return f'{{"tool": {json.dumps(name)}, {arguments}', False
