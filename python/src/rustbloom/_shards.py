"""Which shard an item belongs to, by the rules of `docs/sets.md`."""

import re
from zlib import crc32

from rustbloom._plans import Plan, send
from rustbloom._sets import Found
from rustbloom._stats import fields

# The usual spellings of an address, in lower case. The server knows all the others.
NAME = re.compile(
    rb"(?:https?://|[\w.+-]+@|\*\.)?(?:[\w-]+\.)*([\w-]+\.[a-z][\w-]*)(?:/.*)?", re.DOTALL
)
OCTET = rb"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
IPV4 = re.compile(rb"(%b(?:\.%b){3})" % (OCTET, OCTET))


def usual_site(item: bytes) -> bytes | None:
    found = NAME.fullmatch(item.lower()) or IPV4.fullmatch(item)
    return found[1] if found else None


def sites(key: str, items: list[bytes]) -> Plan[list[bytes | None]]:
    """`key` is any filter that matches addresses."""
    found = list(map(usual_site, items))
    unknown = [place for place, site in enumerate(found) if site is None]
    if unknown:
        replies = yield from send(["BF.EXPLAIN", key, items[place]] for place in unknown)
        for place, reply in zip(unknown, replies, strict=True):
            found[place] = fields(reply)["site"]
    return found


def places_by_shard(found: Found, items: list[bytes], is_write: bool) -> Plan[dict[int, list[int]]]:
    """An entry that has no site covers items of every shard, so it is written to all of them."""
    count = len(found.filters)
    hashed = (yield from sites(found.filters[0][0], items)) if found.shape.match else items
    places: dict[int, list[int]] = {}
    for place, text in enumerate(hashed):
        if text is None:
            for shard in range(count if is_write else 1):
                places.setdefault(shard, []).append(place)
        else:
            places.setdefault(crc32(text) % count, []).append(place)
    return places
