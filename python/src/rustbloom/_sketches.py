"""The methods of `TopK`, `CountMin` and `TDigest`."""

from collections.abc import Iterable
from typing import ClassVar

from redis import ResponseError

from rustbloom._plans import (
    Command,
    Duration,
    Error,
    Plan,
    Plans,
    call,
    checked,
    key_list,
    option,
    whole_seconds,
)
from rustbloom._stats import SketchStats, duration, sketch_stats


class SketchPlans(Plans):
    family: ClassVar[str]

    def stats(self) -> Plan[SketchStats]:
        """Its total, size, error and window."""
        return sketch_stats((yield from call(f"{self.family}.STATS", self.key)))

    def reset(self) -> Plan[None]:
        """Forgets every event, and keeps the options."""
        yield from call(f"{self.family}.RESET", self.key)

    def reserve(self, command: Command, window: Duration | None, slices: int | None) -> Plan[bool]:
        seconds = whole_seconds(window)
        replies = yield [[*command, *option("WINDOW", seconds), *option("SLICES", slices)]]
        if not (isinstance(replies[0], ResponseError) and "already exists" in str(replies[0])):
            checked(replies)
            return True
        actual = vars((yield from self.stats()))
        for name, value in {"window": duration(seconds), "slices": slices}.items():
            if value and value != actual[name]:
                raise Error(f"{self.key} exists with {name}={actual[name]}, not {value}")
        return False


class TopKPlans(SketchPlans):
    family = "TOPK"

    def create(
        self, k: int, *, window: Duration | None = None, slices: int | None = None
    ) -> Plan[bool]:
        """Makes a list of `k` items unless one exists, and says whether it did."""
        return (yield from self.reserve(["TOPK.RESERVE", self.key, k], window, slices))

    def merge(self, sources: Iterable[str]) -> Plan[None]:
        """Becomes the list of all the sources' events."""
        keys = key_list(sources)
        yield from call("TOPK.MERGE", self.key, len(keys), *keys)


class CountMinPlans(SketchPlans):
    family = "CMS"

    def create(
        self,
        error: float,
        probability: float = 0.01,
        *,
        window: Duration | None = None,
        slices: int | None = None,
    ) -> Plan[bool]:
        """Makes the sketch unless it exists, and says whether it did.

        With this probability, a count is too high by more than `error` times the total.
        """
        command: Command = ["CMS.INITBYPROB", self.key, error, probability]
        return (yield from self.reserve(command, window, slices))


class TDigestPlans(SketchPlans):
    family = "TDIGEST"

    def create(
        self, compression: int = 100, *, window: Duration | None = None, slices: int | None = None
    ) -> Plan[bool]:
        """Makes the digest unless it exists, and says whether it did."""
        command: Command = ["TDIGEST.CREATE", self.key, "COMPRESSION", compression]
        return (yield from self.reserve(command, window, slices))
