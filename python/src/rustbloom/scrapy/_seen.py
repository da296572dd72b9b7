"""The filter on the server, which outlives crawls and is made again if it is lost."""

import dataclasses
import functools
from datetime import timedelta

from redis import ResponseError

from rustbloom import _batches, _sets
from rustbloom._description import Description, Shape
from rustbloom._drivers import Blocking, BlockingClient, blocking
from rustbloom._filter import FilterPlans, reservation, shard_capacity
from rustbloom._plans import Error, Plan, call, checked, option, send
from rustbloom._stats import fields
from rustbloom.scrapy._settings import Options

ADVICE = "set RUSTBLOOM_KEY to another key"


class SeenPlans(FilterPlans):
    options: Options

    def open(self) -> Plan[None]:
        """Makes the filter if need be, and checks it against the settings."""
        yield from self.restore()
        stats = yield from self.stats()
        if stats.cuckoo or stats.static:
            raise Error(f"{self.key} is a cuckoo or static filter: {ADVICE}")
        if stats.match:
            raise Error(f"{self.key} matches addresses: {ADVICE}")
        window_s = stats.window and stats.window // timedelta(seconds=1)
        for name, asked, actual in [
            ("window in seconds", self.options.window_s, window_s),
            ("number of shards", self.options.shards, stats.shards),
        ]:
            if asked and asked != actual:
                raise Error(
                    f"the {name} of {self.key} is {actual}, and the settings ask for {asked}. To"
                    f" forget its pages, run once with SCHEDULER_FLUSH_ON_START=True; or {ADVICE}"
                )
        # Where the settings are silent, a lost filter comes back as it was.
        self.options = dataclasses.replace(
            self.options, window_s=window_s or None, shards=stats.shards
        )

    def restore(self) -> Plan[list[str]]:
        """Makes whichever keys of the set are missing, and returns them.

        Each command is safe to repeat and to race with, so this takes no lock that a killed
        crawler could leave behind.
        """
        self.found = None
        description = yield from _sets.read_description(self.key)
        if description and description.replacing:
            return []
        [own_type] = yield from send([["TYPE", self.key]])
        if description is None and own_type in _sets.FAMILIES:
            return []
        shape = description.shape if description else Shape(self.options.shards)
        keys = shape.filter_keys(self.key)
        types = dict(zip(keys, (yield from send(["TYPE", it] for it in keys)), strict=True))
        if description is None:
            types[self.key] = own_type
        for key, kind in types.items():
            if kind != b"none" and kind not in _sets.FAMILIES:
                raise Error(f"{key} holds a {kind.decode()}, not a filter: delete it, or {ADVICE}")

        missing = [key for key in keys if types[key] == b"none"]
        capacity = shard_capacity(self.options.capacity, shape.shards)
        rules = shape.options() if shape.shards else []
        window_s = self.options.window_s
        if missing and (kept := [it for it in keys if _sets.FAMILIES.get(types[it]) == "BF"]):
            # All shards have one window, whatever the settings say now.
            window_s = fields((yield from call("BF.STATS", kept[0])))["window"]
        options = [*option("WINDOW", window_s), *rules]
        sizing = capacity, self.options.error_rate, options
        replies = yield [reservation(*sizing, False, key) for key in missing]
        checked(
            [it for it in replies if not (isinstance(it, ResponseError) and "exists" in str(it))]
        )
        if description is None and shape.shards:
            yield from send([["SET", self.key, Description(shape).to_json(), "NX"]])
            missing.append(self.key)
        return missing

    def flush(self) -> Plan[None]:
        # Shards that have lost their description cannot be found.
        if not (yield from _sets.read_description(self.key)):
            yield from self.restore()
        yield from self.delete()

    def check_writable(self) -> Plan[None]:
        """Raises what an add would raise, and adds nothing."""
        yield from self.on_each_filter("BULKADD", True, "LINES", "", "NOCREATE")

    def mark(self, fingerprint: str) -> Plan[bool]:
        """Says whether it was new. If a link refreshed it, a page that is linked to every day
        would never come due."""
        return (
            yield from self.ask(
                [fingerprint], functools.partial(_batches.adds, ["NOREFRESH"]), True
            )
        )[0]

    def mark_all(self, fingerprints: list[str], at_ms: int | None) -> Plan[None]:
        yield from self.ask(
            fingerprints, functools.partial(_batches.adds, option("AT", at_ms)), True
        )


class Seen(Blocking):
    _plans_type = SeenPlans
    _plans: SeenPlans
    open = blocking(SeenPlans.open)
    restore = blocking(SeenPlans.restore)
    flush = blocking(SeenPlans.flush)
    check_writable = blocking(SeenPlans.check_writable)
    contains = blocking(SeenPlans.contains)
    mark = blocking(SeenPlans.mark)
    mark_all = blocking(SeenPlans.mark_all)

    def __init__(self, client: BlockingClient, options: Options) -> None:
        super().__init__(client, options.key)
        self._plans.options = options
