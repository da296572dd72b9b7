"""The methods of `Filter`."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

from redis import ResponseError

from rustbloom import _batches, _items, _sets
from rustbloom._batches import Asking
from rustbloom._description import MATCHES, SHARDS_MAX, Shape, is_count
from rustbloom._items import Item
from rustbloom._plans import (
    Command,
    Duration,
    Error,
    NotFound,
    Plan,
    Plans,
    call,
    checked,
    key_list,
    option,
    window_seconds,
)
from rustbloom._sets import Found
from rustbloom._stats import Explanation, FilterStats, duration, fields, filter_stats

# A Bloom filter grows from any size at the same cost.
CAPACITY_UNKNOWN = 100
RATE_DEFAULT = 0.01
# One false positive on a domain blocks everything at that domain.
MATCHING_RATE_DEFAULT = 1e-6


def is_gone(reply: Any) -> bool:
    """Whether a command did nothing because its key no longer holds a filter of its family."""
    is_missing = isinstance(reply, ResponseError) and "not found" in str(reply).lower()
    return is_missing or _sets.is_wrong_type(reply)


def shard_capacity(capacity: int, shards: int | None) -> int:
    """Four standard deviations above the share, since shards fill unevenly."""
    if shards is None or shards == 1:
        return capacity
    share = -(-capacity // shards)
    return share + 4 * math.isqrt(share) + 4


def reservation(
    capacity: int, error_rate: float, options: Command, cuckoo: bool, key: str
) -> Command:
    if cuckoo:
        return ["CF.RESERVE", key, capacity, "EXPANSION", 2, "ERROR", error_rate, *options]
    return ["BF.RESERVE", key, error_rate, capacity, "EXPANSION", 2, *options]


class FilterPlans(Plans):
    found: Found | None = None

    def create(
        self,
        capacity: int = CAPACITY_UNKNOWN,
        error_rate: float | None = None,
        *,
        window: Duration | None = None,
        revisit: Duration | None = None,
        shards: int | None = None,
        lowercase: bool = False,
        trim: bool = False,
        match: str | None = None,
        cuckoo: bool = False,
    ) -> Plan[bool]:
        """Makes the filter unless it exists, and says whether it did.

        One that exists keeps its capacity and error rate. If it lacks another option that is given
        here, that is an error. `revisit` picks a window that forgets an item within that time.
        With `match="address"`, a domain, a folder or an IP range covers what lies within it.
        """
        if shards is not None and not is_count(shards, 1, SHARDS_MAX):
            raise ValueError(f"shards is 1 to {SHARDS_MAX}, or None")
        if capacity < 1:
            raise ValueError("the capacity is at least 1")
        seconds = window_seconds(window, revisit)
        if cuckoo and seconds:
            raise ValueError("a cuckoo filter cannot have a window")
        if match is not None and (match not in MATCHES or cuckoo or seconds):
            raise ValueError('match is "address", and needs a Bloom filter without a window')
        if error_rate is None:
            error_rate = MATCHING_RATE_DEFAULT if match else RATE_DEFAULT

        shape = Shape(shards, bool(lowercase), bool(trim), match)
        options = [*option("WINDOW", seconds), *shape.options()]
        size = shard_capacity(capacity, shards)
        reserving = functools.partial(reservation, size, error_rate, options, cuckoo)
        is_new = not (yield from _sets.find(self.key))
        is_new = is_new and (yield from _sets.create(self.key, shape, reserving))
        self.found = None
        yield from self.reopen()
        if not is_new:
            actual = vars((yield from self.stats()))
            given = vars(shape) | {"window": duration(seconds), "cuckoo": bool(cuckoo)}
            for name, value in given.items():
                if value and value != actual[name]:
                    raise Error(f"{self.key} exists with {name}={actual[name]}, not {value}")
        return is_new

    def add(self, item: Item, *, refresh: bool = True) -> Plan[bool]:
        """Adds one item as `add_many` does, and says whether it was new."""
        return (yield from self.add_many([item], refresh=refresh))[0]

    def contains(self, item: Item) -> Plan[bool]:
        """Says whether the item is probably in the filter."""
        return (yield from self.contains_many([item]))[0]

    def remove(self, item: Item) -> Plan[bool]:
        """Removes one item as `remove_many` does, and says whether it was there."""
        return (yield from self.remove_many([item]))[0]

    def add_many(self, items: Iterable[Item], *, refresh: bool = True) -> Plan[list[bool]]:
        """Adds the items, and says for each whether it was new. A cuckoo filter always says True.

        With `refresh=False`, an item that a window holds already keeps its age. A filter that does
        not exist is made at an error rate of 0.01, unless this object has seen it and it has gone.
        """
        asking = functools.partial(_batches.adds, [] if refresh else ["NOREFRESH"])
        flags: list[bool] = []
        for batch in _items.batches(items):
            self.found = self.found or (yield from _sets.find(self.key))
            if self.found is None:
                # Items of a wrong type must not leave a key behind.
                batch[:] = map(_items.encoded, batch)
                yield from self.create()
            flags += yield from self.ask_batch(batch, asking, True)
        return flags

    def contains_many(self, items: Iterable[Item]) -> Plan[list[bool]]:
        """Says for each item whether it is probably in the filter."""
        return (yield from self.ask(items, _batches.lookups, False))

    def remove_many(self, items: Iterable[Item]) -> Plan[list[bool]]:
        """Takes one copy of each item out of a cuckoo filter, and says whether there was one.

        Remove only what was added, or other items may be lost.
        """
        # In the wrong shard, a removal could take out another item.
        found = yield from self.reopen()
        if any(family != "CF" for _, family in found.filters):
            raise Error(
                f"{self.key} is a Bloom filter; only a cuckoo filter can remove items, "
                "but add_exceptions makes a Bloom filter say no to them"
            )
        return (yield from self.ask(items, _batches.removals, True))

    def add_exception(self, item: Item) -> Plan[bool]:
        """Makes one exception as `add_exceptions` does, and says whether it was new."""
        return (yield from self.add_exceptions([item]))[0]

    def add_exceptions(self, items: Iterable[Item]) -> Plan[list[bool]]:
        """Makes a Bloom filter say no to each item until it is added again, and says for each
        whether the exception was new."""
        yield from self.reopen_bloom()
        return (yield from self.ask(items, _batches.exceptions, True))

    def exceptions(self) -> Plan[list[bytes]]:
        """A Bloom filter's exceptions, in their normal form and sorted."""
        found: set[bytes] = set()
        for key, _ in (yield from self.reopen_bloom()).filters:
            cursor = None
            while cursor != 0:
                cursor, page = yield from call("BF.EXCEPTIONS", key, cursor or 0)
                found.update(page)
        return sorted(found)

    def explain(self, item: Item) -> Plan[Explanation]:
        """The entry or the exception of a Bloom filter that decides `contains`."""
        yield from self.reopen_bloom()
        _, [reply] = yield from self.send_batch([item], _batches.explanations, False)
        return Explanation(fields(reply)["entry"], fields(reply)["exception"])

    def merge(self, sources: Iterable[str], *, intersect: bool = False) -> Plan[None]:
        """Becomes the union or the intersection of Bloom filters that were created alike."""
        keys = key_list(sources)
        own = yield from _sets.find(self.key)
        shape = own.shape if own else Shape()
        for key in keys:
            source = (yield from FilterPlans(key, self.is_cluster).reopen()).shape
            if source.shards or shape.shards:
                raise Error("shards cannot be merged on the server; use `rustbloom merge`")
            if source != shape:
                raise Error(f"{self.key} must be created with the same lowercase and trim as {key}")
        yield from call("BF.MERGE", self.key, len(keys), *keys, *["INTERSECT"] * bool(intersect))

    def stats(self) -> Plan[FilterStats]:
        """The figures of the whole set."""
        found, replies = yield from self.on_each_filter("STATS", False)
        return filter_stats(replies, found.shape, found.filters[0][1] == "CF")

    def reset(self) -> Plan[None]:
        """Forgets every item, and keeps the options."""
        yield from self.reopen()
        yield from self.on_each_filter("RESET", True)

    def delete(self) -> Plan[bool]:
        """Deletes every key of the set, and says whether there was any."""
        self.found = None
        return (yield from _sets.delete(self.key))

    def reopen(self) -> Plan[Found]:
        found = yield from _sets.find(self.key)
        if found is None:
            raise NotFound(f"{self.key} does not exist: create it, or it expired or was evicted")
        was = self.found.shape if self.found else Shape()
        if found.description is None and (was.lowercase or was.trim):
            # Unless the filter now stores the rules itself, lookups would miss from here on.
            key, family = found.filters[0]
            stored = fields((yield from call(f"{family}.STATS", key)))
            if any(vars(was)[rule] and rule not in stored for rule in ("lowercase", "trim")):
                raise Error(f"{key} has lost its description; if that is meant, make a new Filter")
        self.found = found
        return found

    def reopen_bloom(self) -> Plan[Found]:
        found = yield from self.reopen()
        if any(family != "BF" for _, family in found.filters):
            raise Error(f"{self.key} is a cuckoo filter, which has no exceptions")
        return found

    def on_each_filter(
        self, name: str, is_write: bool, *words: str
    ) -> Plan[tuple[Found, list[Any]]]:
        def commands(found: Found) -> Plan[list[Command]]:
            yield from ()
            return [[f"{family}.{name}", key, *words] for key, family in found.filters]

        return (yield from self.run(commands, is_write))

    def ask(self, items: Iterable[Item], asking: Asking, is_write: bool) -> Plan[list[bool]]:
        flags: list[bool] = []
        for batch in _items.batches(items):
            flags += yield from self.ask_batch(batch, asking, is_write)
        return flags

    def ask_batch(self, batch: list[Item], asking: Asking, is_write: bool) -> Plan[list[bool]]:
        return _batches.answers(*(yield from self.send_batch(batch, asking, is_write)))

    def send_batch(
        self, batch: list[Item], asking: Asking, is_write: bool
    ) -> Plan[tuple[list[_batches.Request], list[Any]]]:
        sent: list[_batches.Request] = []

        def commands(found: Found) -> Plan[list[Command]]:
            sent[:] = yield from _batches.requests(found, batch, asking, is_write)
            return [request.command for request in sent]

        _, replies = yield from self.run(commands, is_write)
        return sent, replies

    def run(
        self, commands: Callable[[Found], Plan[list[Command]]], is_write: bool
    ) -> Plan[tuple[Found, list[Any]]]:
        """Sends the commands, and again if the set turns out to have been replaced."""
        found = self.found or (yield from self.reopen())
        is_repeat = False
        while True:
            place = found.shape.description_key(self.key)
            pipeline = yield from commands(found)
            if self.is_cluster:
                # Nodes work side by side, and the description must be read after the filters.
                replies = yield pipeline
                [after] = yield [_sets.reading(place)]
            else:
                *replies, after = yield [*pipeline, _sets.reading(place)]
            gone = list(map(is_gone, replies))
            is_replaced = _sets.description_in(place, after) != found.description
            if not is_replaced and not any(gone):
                return found, checked(replies)

            before, found = found, (yield from self.reopen())
            # Two replacements may leave the set looking as it did, so one failure proves nothing.
            is_alike = not is_replaced and found == before
            if is_alike and is_repeat:
                return found, checked(replies)
            is_repeat = is_alike
            # A write that has reached any filter is not repeated: it would count twice.
            if is_write and not all(gone):
                if found.shape != before.shape:
                    raise Error(f"{self.key} changed its shape, so this write may be lost")
                return found, checked(replies)
