"""What a set says about itself: the permanent format of `docs/sets.md`."""

import codecs
import json
from dataclasses import dataclass
from typing import Any

from rustbloom._plans import Error

# Only a set that matches addresses has this version. The others have version 1.
MATCHING_VERSION = 2
MATCHES = ("address",)
BYTES_MAX = 1024
SHARDS_MAX = 16_384
# `str.strip` would take U+001C to U+001F too, which Unicode does not count as white space.
WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


@dataclass(frozen=True)
class Shape:
    """What a description says about where an item is looked for, and as what."""

    shards: int | None = None
    lowercase: bool = False
    trim: bool = False
    match: str | None = None

    def options(self) -> list[str]:
        """Those that give a new filter these rules."""
        flags = ["LOWERCASE"] * self.lowercase + ["TRIM"] * self.trim
        return [*flags, "MATCH", self.match] if self.match else flags

    def filter_keys(self, key: str) -> list[str]:
        return [f"{key}:{number}" for number in range(self.shards)] if self.shards else [key]

    def description_key(self, key: str) -> str:
        return key if self.shards else f"{key}:description"

    def normal_form(self, item: bytes) -> bytes:
        try:
            text = item.decode()
        except UnicodeDecodeError:
            item = item.strip() if self.trim else item
            return item.lower() if self.lowercase else item
        text = text.strip(WHITE_SPACE) if self.trim else text
        return (text.lower() if self.lowercase else text).encode()


@dataclass(frozen=True)
class Description:
    shape: Shape
    generation: int = 1
    replacing: str | None = None

    def to_json(self) -> str:
        version = MATCHING_VERSION if self.shape.match else 1
        members = {"rustbloom_set": version, **vars(self.shape), "generation": self.generation}
        if not self.shape.match:
            del members["match"]
        if self.replacing:
            members["replacing"] = self.replacing
        return json.dumps(members, separators=(",", ":")) + "\n"


def is_count(value: Any, lowest: int, highest: int) -> bool:
    return type(value) is int and lowest <= value <= highest


def parse(key: str, value: bytes) -> Description | None:
    """`None` if the value is not meant as a description."""
    value = value.removeprefix(codecs.BOM_UTF8).lstrip()
    if not value.startswith(b"{") or b'"rustbloom_set"' not in value:
        return None
    damaged = Error(f"{key}: the set's description is damaged")
    try:
        members = json.loads(value)
        version = members.pop("rustbloom_set")
        if version > MATCHING_VERSION:
            raise Error(f"{key}: the set's description is from a newer release of rustbloom")
        rules = members.pop("lowercase"), members.pop("trim"), members.pop("match", None)
        shape = Shape(members.pop("shards", None), *rules)
        found = Description(shape, members.pop("generation"), members.pop("replacing", None))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged from error
    is_sound = (
        not members
        and is_count(version, 1, MATCHING_VERSION)
        and shape.match in (MATCHES if version == MATCHING_VERSION else [None])
        and (shape.shards is None or is_count(shape.shards, 1, SHARDS_MAX))
        and type(shape.lowercase) is type(shape.trim) is bool
        and is_count(found.generation, 0, 2**32 - 1)
        and found.replacing in (None, "items", "shape")
    )
    if not is_sound:
        raise damaged
    return found
