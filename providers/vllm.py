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
    refusals: Counter[Any] = field(default_factory=Counter)
    """How often each call was refused while it named this image."""
    restoring: bool = False
    """Whether a request is bringing it back after a miss."""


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
        restores = self._credit > 0 and bool(first.refusals) and not first.receipt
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
        call, refusals = (request.text, request.seed), images[0].refusals
        # A call that fails again after its image was restored has a fault of its own.
        may_name = self._credit > 0 and refusals[call] < 2
        named = {image: image.receipt for image in images if image.receipt and may_name}
        try:
            response = await self.send(self.chat_url, *self._body(request, images, named))
            reply = self.reply(response, request)
        except ProviderError as error:
            if error.status != 400 or not (named or "uuid" in str(error)):
                raise
            if named:  # a miss has several wordings
                refusals[call] += 1
                self._forget(named)
            else:
                self._takes_uuids = False
            raise SendAgain(str(error), status=400, tokens=(0, 0)) from None
        self._credit += bool(named)
        if self._keeps_images and self._credit > 0:
            for image in images:
                if image not in named:
                    image.receipt = image.receipt or object()
        return reply

    def _body(
        self, request: Request, images: list[_Image], named: dict[_Image, object]
    ) -> tuple[dict[str, Any], list[Picture]]:
        """The fields, and the pictures whose data goes with them."""
        fields, uploads = self.fields(request), []
        for part, picture, image in zip(
            _image_parts(fields), request.pictures, images, strict=True
        ):
            part["uuid"] = image.uuid
            if image in named:
                part["image_url"] = None
            else:
                uploads.append(picture)
        return fields, uploads

    def _forget(self, named: dict[_Image, object]) -> None:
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
