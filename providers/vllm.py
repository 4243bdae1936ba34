"""vLLM keeps the images that it is sent, so later requests only name them."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import anyio

from asynctree import Agent, Picture, ProviderError, Reply, Request
from asynctree._provider import SendAgain

from .openai import OpenAICompatible

_SPARE_MISSES = 3
_LONGEST_WAIT = 10.0
_POLL_SECONDS = 0.01  # an image may be in use on several event loops


@dataclass(eq=False)
class _Image:
    """What is known of one image on one server."""

    uuid: str
    receipt: object | None = None
    """Stands for the upload that the server is thought to hold."""
    failures: Counter[tuple[str, int | None]] = field(default_factory=Counter)
    """How often each call that opens with this image has failed while it named any."""
    restoring: bool = False
    """Whether a request is bringing it back after a miss."""


_Named = dict[_Image, object]
"""The images that a request names, and the receipts that it relies on."""


class VLLM(OpenAICompatible):
    """Sends an image with a uuid and, once that request is answered, the uuid alone."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._images: WeakKeyDictionary[Picture, _Image] = WeakKeyDictionary()
        self._takes_uuids = True
        self._keeps_images = False
        self._credit = _SPARE_MISSES  # hits less misses: at 0, naming an image does not pay

    async def complete(self, request: Request) -> Reply:
        if not (request.pictures and self._takes_uuids):
            return await super().complete(request)
        images = list(map(self._image, request.pictures))
        first = images[0]
        if first.restoring:
            await _restored(first)
        restores = self._credit > 0 and bool(first.failures) and not first.receipt
        first.restoring |= restores
        try:
            return await self._complete(request, images)
        finally:
            first.restoring &= not restores

    def read(self, body: dict[str, Any]) -> Reply:
        # Only releases that know uuids sign a reply so. Another server might skip an empty image.
        self._keeps_images = str(body.get("system_fingerprint")).startswith("vllm-")
        return super().read(body)

    async def _complete(self, request: Request, images: list[_Image]) -> Reply:
        call, failures = (request.text, request.seed), images[0].failures
        # After two failures the data goes along, so that a call's own fault comes to light.
        may_name = self._credit > 0 and failures[call] < 2
        named = {image: image.receipt for image in images if image.receipt and may_name}
        try:
            reply = self.reply(await self.send(self.chat_url, *self._body(request, named)), request)
        except ProviderError as error:
            if named:
                failures[call] += 1
            if self._mend(error, named):
                raise SendAgain(str(error), status=error.status, tokens=(0, 0)) from None
            raise
        self._credit += bool(named)
        for image in images:
            if self._keeps_images and image not in named:
                image.receipt = image.receipt or object()
        return reply

    def _body(self, request: Request, named: _Named) -> tuple[dict[str, Any], list[Picture]]:
        """The fields, and the pictures whose data goes with them."""
        fields, uploads = self.fields(request), []
        for part, picture in zip(_image_parts(fields), request.pictures, strict=True):
            image = self._image(picture)
            part["uuid"] = image.uuid
            if image in named:
                part["image_url"] = None
            else:
                uploads.append(picture)
        return fields, uploads

    def _mend(self, error: ProviderError, named: _Named) -> bool:
        """Whether a uuid may be at fault. If so, the next request does not rely on it."""
        if error.status not in (400, 422):
            return False
        if named:  # a miss has several wordings
            self._forget(named)
            return True
        unknown_field = not self._keeps_images and "uuid" in str(error)
        self._takes_uuids &= not unknown_field
        return unknown_field

    def _forget(self, named: _Named) -> None:
        """Misses that were under way together count once, and undo no newer upload."""
        lost = [image for image, receipt in named.items() if image.receipt is receipt]
        self._credit -= bool(lost)
        for image in lost:
            image.receipt = None

    def _image(self, picture: Picture) -> _Image:
        if picture not in self._images:
            # The server believes a uuid over the data, so it must follow from the bytes as sent.
            self._images[picture] = _Image(hashlib.sha256(picture.data).hexdigest())
        return self._images[picture]


async def _restored(image: _Image) -> None:
    """A whole fan-out misses at once, and one upload serves it."""
    with anyio.move_on_after(_LONGEST_WAIT):
        while image.restoring:  # noqa: ASYNC110
            await anyio.sleep(_POLL_SECONDS)


def _image_parts(fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for message in fields["messages"]:
        if isinstance(message["content"], list):
            yield from (part for part in message["content"] if part["type"] == "image_url")
