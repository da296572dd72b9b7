"""The fields of a `DUMP` payload of a module value."""

import itertools
import struct
from typing import Any

Json = Any
Field = int | float | bytes

TOPK_MODULE_ID = 0x4E8A4AF9360F1000


def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ (0x95AC9329AC4BC9B5 if crc & 1 else 0) for crc in table]
    return table


CRC_TABLE = _crc_table()


def sealed(value: bytes) -> bytes:
    """The payload that `RESTORE` takes for these bytes: with RDB version 9 and a checksum."""
    body, crc = value + struct.pack("<H", 9), 0
    for byte in body:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return body + struct.pack("<Q", crc)


def split_value(value: bytes) -> list[tuple[int, Field]]:
    """The module id and the fields of a module value, each with the offset at which it ends."""
    at = 1

    def take(size: int) -> bytes:
        nonlocal at
        at += size
        return value[at - size : at]

    def length() -> int:
        first = take(1)[0]
        if first >= 0x80:
            return int.from_bytes(take(4 if first == 0x80 else 8))
        return first if first < 0x40 else (first & 0x3F) << 8 | take(1)[0]

    fields: list[tuple[int, Field]] = []
    field: Field = length()
    while True:
        fields.append((at, field))
        if (tag := length()) == 0:
            return fields
        if tag in (1, 2):
            field = length()
        elif tag in (3, 4):
            (field,) = struct.unpack("<f", take(4)) if tag == 3 else struct.unpack("<d", take(8))
        else:  # a string, which the server may have stored as an integer
            field = take(1 + (1 << (value[at] & 3)) if value[at] >= 0xC0 else length())


def module_value(payload: bytes) -> bytes:
    """A DUMP payload without its version and checksum, and with Top-K's dead bytes zeroed."""
    value = bytearray(payload[:-10])
    fields = split_value(bytes(value))
    if fields[0][1] == TOPK_MODULE_ID and len(fields) > 6:
        end, heap = fields[6]
        if isinstance(heap, bytes) and len(heap) % 24 == 0:
            for record in range(end - len(heap), end, 24):
                value[record + 8 : record + 16] = bytes(8)
                value[record + 20 : record + 24] = bytes(4)
    return bytes(value)


def outline(value: bytes) -> Json:
    """What no sort changes in a t-digest: compression, min, max, capacity and total weight."""
    fields: list[Json] = [field for _, field in split_value(value)]
    head, nodes = fields[1:10], fields[10:]
    if len(head) < 9 or any(isinstance(field, bytes) for field in fields):
        return "no t-digest"
    merged, unmerged, _, weight, unmerged_weight = head[4:]
    if unmerged or unmerged_weight or len(nodes) != 2 * merged:
        return "counts that disagree with the nodes"
    if sum(nodes[len(nodes) // 2 :]) != weight:
        return "weights that disagree with their total"
    return [*head[:4], weight]


def centroids(value: bytes) -> list[tuple[float, int]]:
    """The means and weights of a t-digest."""
    nodes: list[Json] = [field for _, field in split_value(value)][10:]
    means, weights = nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]
    return list(zip(means, map(int, weights), strict=True))


def first_difference(got: bytes, want: bytes) -> str:
    ours, theirs = ([field for _, field in split_value(value)] for value in (got, want))
    for index, (a, b) in enumerate(itertools.zip_longest(ours, theirs)):
        if isinstance(a, bytes) and isinstance(b, bytes) and a != b:
            at = next(i for i in itertools.count() if a[i : i + 1] != b[i : i + 1])
            return f"field {index} ({len(a)} bytes, expected {len(b)}) differs from byte {at}"
        if repr(a) != repr(b):
            return f"field {index} is {a!r:.60}, expected {b!r:.60}"
    return "the fields differ only in their encoding"
