"""The bytes of an item: the same as the Rust library and redis-py send for it."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, SupportsIndex
from uuid import UUID

Binary = bytes | bytearray | memoryview
Item = str | Binary | SupportsIndex | UUID

# Keeps a command short, since the server does nothing else while it runs.
ITEMS_MAX = 10_000


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    if isinstance(items, str | Binary):
        raise TypeError("give a list of items: a single string would be taken letter by letter")
    # Iterating a data frame gives the names of its columns.
    if (dimensions := getattr(items, "ndim", 1)) != 1:
        raise TypeError(
            f"give one column of items, not an array or table of {dimensions} dimensions"
        )
    rest = iter(items)
    while batch := list(itertools.islice(rest, ITEMS_MAX)):
        yield batch


def encoded(item: Any) -> bytes:
    """Floats are refused: a column of integers with a gap turns into floats, and 1.0 is not 1."""
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, Binary):
        return bytes(item)
    if isinstance(item, int | Integral) and not isinstance(item, bool):
        return b"%d" % operator.index(item)
    if isinstance(item, UUID):
        return str(item).encode()
    raise TypeError(f"an item is a str, bytes, an integer or a UUID, not {type(item).__name__}")
