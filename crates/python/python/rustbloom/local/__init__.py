"""Filters and sketches in this process, with no server.

They have the files of the `rustbloom` command and the Rust library, and the bytes of the server's keys.
"""

from rustbloom.local._native import (
    BloomFilter,
    CountMinSketch,
    CuckooFilter,
    Error,
    Filter,
    Sketch,
    TDigest,
    TopK,
)
from rustbloom.local._results import Explanation, FilterStats, SketchStats

__all__ = [
    "BloomFilter",
    "CountMinSketch",
    "CuckooFilter",
    "Error",
    "Explanation",
    "Filter",
    "FilterStats",
    "Sketch",
    "SketchStats",
    "TDigest",
    "TopK",
]
