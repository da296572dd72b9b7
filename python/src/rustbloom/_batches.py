"""Turns items into commands, and their replies into flags in the items' order."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rustbloom._description import Shape
from rustbloom._items import Item, encoded
from rustbloom._plans import Command, Error, Plan, Word, checked
from rustbloom._sets import Found
from rustbloom._shards import places_by_shard

# Keeps a command short, since the server does nothing else while it runs.
BYTES_MAX = 16 << 20
DIGITS_TO_FLAGS = bytes.maketrans(b"01", b"\0\1")


@dataclass(frozen=True)
class Request:
    command: Command
    # Where in the batch its items stand.
    places: Sequence[int]


# Makes the requests for one filter from its key, its command prefix, its items and their places.
Asking = Callable[[str, str, Sequence[Any], Sequence[int]], Iterator[Request]]


def joined(items: Sequence[Any]) -> bytes:
    """The server strips a leading byte order mark, and one CR from each line. Both are added here,
    so that an item keeps its own."""
    try:
        lines = "\r\n".join(items).encode()
    except TypeError:
        # `join` alone would take the memory of a NumPy number for text.
        lines = b"\r\n".join(items if set(map(type, items)) <= {bytes} else map(encoded, items))
    return b"".join([codecs.BOM_UTF8, lines, b"\r\n"])


def in_bulk(
    head: Command, tail: Command, listing: Command, items: Sequence[Any], places: Sequence[int]
) -> Iterator[Request]:
    """An item that is empty or has a newline cannot be a line, so it follows `listing` as an
    argument. A bulk command always comes last, even an empty one, since only that tells a missing
    key from an empty filter."""
    blob = joined(items)
    # The integer 0 is false too, but is a line.
    has_empty = not all(items) and not all(map(encoded, items))
    if items and (has_empty or blob.count(b"\n") != len(items)):
        by_place = dict(zip(places, map(encoded, items), strict=True))
        others = [place for place, item in by_place.items() if not item or b"\n" in item]
        yield Request([*listing, *map(by_place.pop, others)], others)
        yield from in_bulk(head, tail, listing, list(by_place.values()), list(by_place))
    elif len(blob) > BYTES_MAX and len(items) > 1:
        for half in (slice(len(items) // 2), slice(len(items) // 2, None)):
            yield from in_bulk(head, tail, listing, items[half], places[half])
    else:
        yield Request([*head, "LINES", blob if items else b"", *tail], places)


def lookups(
    key: str, family: str, items: Sequence[Any], places: Sequence[int]
) -> Iterator[Request]:
    head, listing = [f"{family}.BULKEXISTS", key], [f"{family}.MEXISTS", key]
    return in_bulk(head, ["NOCREATE"], listing, items, places)


def adds(
    window_options: Command, key: str, family: str, items: Sequence[Any], places: Sequence[int]
) -> Iterator[Request]:
    options: list[Word] = ["NOCREATE", *(window_options if family == "BF" else [])]
    head, listing = [f"{family}.BULKADD", key], [f"{family}.INSERT", key, *options, "ITEMS"]
    return in_bulk(head, options, listing, items, places)


def removals(
    key: str, _family: str, items: Sequence[Any], places: Sequence[int]
) -> Iterator[Request]:
    yield Request(["CF.MDEL", key, *map(encoded, items)], places)


def exceptions(
    key: str, _family: str, items: Sequence[Any], places: Sequence[int]
) -> Iterator[Request]:
    yield Request(["BF.EXCEPT", key, *map(encoded, items)], places)


def explanations(
    key: str, _family: str, items: Sequence[Any], places: Sequence[int]
) -> Iterator[Request]:
    for item, place in zip(items, places, strict=True):
        yield Request(["BF.EXPLAIN", key, encoded(item)], [place])


def requests(
    found: Found, batch: list[Item], asking: Asking, is_write: bool
) -> Plan[list[Request]]:
    shape = found.shape
    if shape == Shape():
        return list(asking(*found.filters[0], batch, range(len(batch))))
    items = list(map(encoded, batch))
    # A filter that matches addresses lowercases an item only after it has parsed it.
    if (shape.lowercase or shape.trim) and not shape.match:
        items = list(map(shape.normal_form, items))
    by_shard = yield from places_by_shard(found, items, is_write)
    return [
        request
        for shard, places in by_shard.items()
        for request in asking(*found.filters[shard], [items[it] for it in places], places)
    ]


def flags_in(request: Request, reply: Any) -> list[bool]:
    name, key = request.command[:2]
    if isinstance(reply, bytes):
        flags: list[Any] = memoryview(reply.translate(DIGITS_TO_FLAGS)).cast("?").tolist()
    else:
        flags = [flag == 1 for flag in checked(reply)]
    if name == "CF.INSERT" and not all(flags):
        raise Error(f"{key!s} has no room for more items")
    if len(flags) != len(request.places):
        raise Error(f"{key!s}: the reply to {name!s} has the wrong length")
    return flags


def answers(sent: list[Request], replies: list[Any]) -> list[bool]:
    parts = list(map(flags_in, sent, checked(replies)))
    if len(parts) == 1:
        return parts[0]
    # An item may have gone to every shard.
    flags = [False] * max((it.places[-1] + 1 for it in sent if it.places), default=0)
    for request, part in zip(sent, parts, strict=True):
        for place, flag in zip(request.places, part, strict=True):
            flags[place] = flag
    return flags
