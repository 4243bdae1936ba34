"""Build HTML in which every string is text unless it was built here."""

import base64
import hashlib
import html
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import TypeAlias

from ..errors import AsyncTreeError
from ..images.picture import Picture, within
from .wording import printable

_VOID = {"img", "input", "link", "meta"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MAX_IMAGE_BYTES = 4 * 2**20
_SHRUNK_SIDE = 2400


class Html(str):
    """Markup, which `join` and `tag` leave as it is."""


Content: TypeAlias = "str | Iterable[Content] | None"


def join(*content: Content) -> Html:
    return Html("".join(_markup(part) for part in content if part))


def opening(name: str, /, **attributes: object) -> Html:
    """A start tag. `class_` gives `class`, `aria_label` gives `aria-label`, and False nothing."""
    start = name
    for key, value in attributes.items():
        if value is not None and value is not False:
            text = "" if value is True else _escape(value)
            start += f' {key.rstrip("_").replace("_", "-")}="{text}"'
    return Html(f"<{start}>")


def tag(name: str, /, *content: Content, **attributes: object) -> Html:
    closing = "" if name in _VOID else f"</{name}>"
    return Html(opening(name, **attributes) + join(*content) + closing)


def bar(share: float) -> Html:
    return tag("span", class_="bar", style=f"--share:{share:.1%}", aria_hidden="true")


@cache
def asset(name: str, package: str = __package__) -> Html:
    return Html(files(package).joinpath(name).read_text(encoding="utf-8"))


def document(title: str, body: Content, style: Content, script: Html, policy: str = _POLICY) -> str:
    """A whole page. It runs no script but this one, and loads only what `policy` allows."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy += f"; script-src 'sha256-{digest}'"
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        style,
    ]
    page = tag("html", tag("head", head), tag("body", body, tag("script", script)), lang="en")
    return f"<!doctype html>\n{page}\n"


class Gallery:
    """Embeds the style, and each picture once. The page's script copies it to its other places."""

    policy = _POLICY

    def __init__(self, drawings: Mapping[str, Picture]) -> None:
        self._drawings = drawings
        self._ids: dict[str, str] = {}

    def style(self) -> Html:
        return tag("style", asset("page.css"))

    def show(self, picture: Picture, alt: str) -> Html:
        if picture.key in self._ids:
            return tag("img", alt=alt, data_copy_of=self._ids[picture.key])
        name = self._ids[picture.key] = f"picture-{len(self._ids)}"
        if len(picture.data) > _MAX_IMAGE_BYTES:
            picture = Picture.encode(picture.key, within(picture.open(), _SHRUNK_SIDE), lossy=True)
        source = f"data:{picture.media_type};base64,{picture.base64.decode()}"
        return tag("img", alt=alt, id=name, src=source)

    def drawing(self, key: str) -> Html:
        picture = self._drawings.get(key)
        if not (picture and picture.data):
            return tag("p", "The picture is not kept in recordings or JSON.", class_="quiet")
        return self.show(picture, "What the tool drew")


async def redrawn(drawings: Mapping[str, Picture]) -> dict[str, Picture]:
    """The drawings with their pixels, for which a tool whose call was cached runs again."""
    found = dict(drawings)
    for key, picture in drawings.items():
        if picture.redraw:
            with suppress(AsyncTreeError):  # the page then says that the picture is missing
                found[key] = await picture.redraw()
    return found


def _markup(part: str | Iterable[Content]) -> str:
    if isinstance(part, Html):
        return part
    return _escape(part) if isinstance(part, str) else join(*part)


def _escape(value: object) -> str:
    return html.escape(printable(value))
