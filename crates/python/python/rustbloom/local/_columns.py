"""The elements of a batch, whatever holds them."""

import itertools
from collections.abc import Iterable
from typing import Any

# A column becomes Python objects this many rows at a time.
ROWS = 1 << 16


def elements(values: Any) -> Iterable[Any]:
    """Iterating a column is slow, and in Arrow gives scalars. So it is converted, slice by slice."""
    if isinstance(values, str | bytes | bytearray | memoryview):
        raise TypeError("give a list: a single string would be taken letter by letter")
    # Iterating a data frame gives the names of its columns.
    if len(shape := getattr(values, "shape", [None])) != 1:
        raise TypeError(f"give one column, not an array or table of {len(shape)} dimensions")
    # NumPy would convert some of these to integers.
    if getattr(getattr(values, "dtype", None), "kind", None) in ("m", "M"):
        raise TypeError("dates and times have no one text; convert them to strings or integers")
    for convert in ("to_pylist", "tolist", "to_list"):
        if hasattr(values, convert):
            rows = getattr(values, "iloc", values)
            slices = (rows[start : start + ROWS] for start in range(0, len(values), ROWS))
            return itertools.chain.from_iterable(getattr(it, convert)() for it in slices)
    iterable: Iterable[Any] = values
    return iterable
