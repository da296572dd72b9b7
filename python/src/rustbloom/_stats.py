"""The replies that are named fields: those of `STATS` and `BF.EXPLAIN`."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from rustbloom._description import Shape


@dataclass(frozen=True)
class FilterStats:
    """For shards: the sums of the counts, the mean estimate, and the highest of the rest."""

    layout: str
    error_rate: float
    estimated_error_rate: float
    items: int
    capacity: int
    reserved_capacity: int
    layers: int
    bytes: int
    window: timedelta | None
    static: bool
    cuckoo: bool
    shards: int | None
    lowercase: bool
    trim: bool
    match: str | None
    exceptions: int


@dataclass(frozen=True)
class Explanation:
    """What decided a lookup. If neither is set, nothing covers the item."""

    entry: bytes | None
    exception: bytes | None


@dataclass(frozen=True)
class SketchStats:
    layout: str
    total: int
    bytes: int
    error: float
    window: timedelta | None
    slices: int | None


def fields(reply: Any) -> dict[str, Any]:
    """From a map in RESP3, or a flat array in RESP2."""
    pairs = reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2], strict=True)
    return {name.decode(): value for name, value in pairs}


def duration(seconds: int | None) -> timedelta | None:
    return None if seconds is None else timedelta(seconds=seconds)


def filter_stats(replies: list[Any], shape: Shape, is_cuckoo: bool) -> FilterStats:
    shards = list(map(fields, replies))
    counts = ("items", "capacity", "reserved_capacity", "bytes")
    sums: dict[str, Any] = {name: sum(it[name] for it in shards) for name in counts}
    return FilterStats(
        layout=shards[0]["layout"].decode(),
        error_rate=max(float(it["error_rate"]) for it in shards),
        estimated_error_rate=sum(float(it["estimated_error_rate"]) for it in shards) / len(shards),
        layers=max(it["layers"] for it in shards),
        window=duration(shards[0]["window"]),
        static="static" in shards[0],
        cuckoo=is_cuckoo,
        shards=shape.shards,
        lowercase=shape.lowercase or "lowercase" in shards[0],
        trim=shape.trim or "trim" in shards[0],
        match=shards[0].get("match", b"").decode() or None,
        exceptions=sum(it.get("exceptions", 0) for it in shards),
        **sums,
    )


def sketch_stats(reply: Any) -> SketchStats:
    stats = fields(reply)
    return SketchStats(
        layout=stats["layout"].decode(),
        total=stats["total"],
        bytes=stats["bytes"],
        error=float(stats["error"]),
        window=duration(stats["window"]),
        slices=stats["slices"],
    )
