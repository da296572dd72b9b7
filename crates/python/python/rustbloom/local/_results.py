"""The results that have named fields."""

from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class FilterStats:
    """The fields of `BF.STATS`."""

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
    lowercase: bool
    trim: bool
    match: str | None
    exceptions: int


@dataclass(frozen=True)
class SketchStats:
    """`error` is the share of the total by which a count or a rank may be off."""

    layout: str
    total: int
    bytes: int
    error: float
    window: timedelta | None
    slices: int | None


@dataclass(frozen=True)
class Explanation:
    """What decided a lookup. If neither is set, nothing covers the item."""

    entry: bytes | None
    exception: bytes | None
