"""The pictures of the last few questions, so that an image is prepared once for many."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from weakref import WeakValueDictionary

from .picture import Picture

_MOST_KEPT = 16
_MOST_BYTES = 64 * 2**20

_lock = threading.Lock()
_in_use: WeakValueDictionary[str, Picture] = WeakValueDictionary()
_kept: OrderedDict[str, Picture] = OrderedDict()
_turns: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()


def remembered(key: str, prepare: Callable[[], Picture]) -> Picture:
    """The picture with this key. A key is a digest of the content, so none goes stale."""
    with _lock:
        turn = _turns.setdefault(key, threading.Semaphore())
    with turn:  # questions that start together wait for the first
        picture = _in_use[key] = _in_use.get(key) or prepare()
    if picture.weight <= _MOST_BYTES:
        _keep(key, picture)
    return picture


def _keep(key: str, picture: Picture) -> None:
    with _lock:
        _kept[key] = picture
        _kept.move_to_end(key)
        while len(_kept) > _MOST_KEPT or sum(one.weight for one in _kept.values()) > _MOST_BYTES:
            _kept.popitem(last=False)
