"""Pushes to a server's key and pulls from one. redis-py is not imported: any client that has its
`execute_command` will do."""

import binascii
import contextlib
import inspect
import itertools
import re
import secrets
from collections.abc import Callable, Iterator
from typing import Any

from rustbloom.local._native import Error, Filter

PREFIXES = {
    **dict.fromkeys(["rbloom-BF", "MBbloom--", "bloomfltr"], "BF"),
    **dict.fromkeys(["rbloom-CF", "MBbloomCF"], "CF"),
}
SKETCH_TYPES = {"rbloom-TK", "TopK-TYPE", "rbloom-CM", "CMSk-TYPE", "rbloom-TD", "TDIS-TYPE"}
# Their chunks do not show whether the filter changed between them.
UNSTAMPED_TYPES = {"MBbloom--", "MBbloomCF"}
# Removes the temporary key if this process is killed during a push.
DRAFT_SECONDS = 3600


class Key:
    def __init__(self, client: Any, name: str | bytes) -> None:
        if inspect.iscoroutinefunction(client.execute_command):
            raise TypeError("give a blocking client, and call this through asyncio.to_thread")
        self.client = client
        self.name = name.encode() if isinstance(name, str) else name
        self.shown = self.name.decode(errors="backslashreplace")

    def __call__(self, command: str, *words: Any) -> Any:
        return self.client.execute_command(command, self.name, *words, NEVER_DECODE=[])

    def type(self) -> str:
        name = self("TYPE")
        return name.decode() if isinstance(name, bytes) else str(name)

    def is_description(self) -> bool:
        return self.type() == "string" and b'"rustbloom_set"' in self("GETRANGE", 0, 1024)

    def checked_type(self, allowed: set[str], kind: str) -> str:
        if (found := self.type()) in allowed:
            return found
        if self.is_description():
            raise Error(f"{self.shown} is a set with shards; the rustbloom command can copy it")
        problem = "does not exist" if found == "none" else f"holds a {found}, not a {kind}"
        raise Error(f"{self.shown} {problem}")

    def filter_type(self, allowed: set[str]) -> str:
        """Release 0.2.0 kept a filter's rules in a second key, which a copy of the first would lose."""
        found = self.checked_type(allowed, "filter")
        try:
            is_described = Key(self.client, self.name + b":description").is_description()
        except Exception as error:
            # An ACL may allow the filter's key alone.
            if type(error).__name__ != "NoPermissionError":
                raise
            is_described = False
        if is_described:
            raise Error(f"{self.shown} has a description; the rustbloom command can copy both")
        return found

    def draft(self) -> "Key":
        """It starts with this name, for ACLs, and has the same slot in a cluster, for `RENAME`."""
        stem = b"%s:loading:%x:" % (self.name, secrets.randbits(64))
        names = (b"%s%d" % (stem, attempt) for attempt in itertools.count())
        wanted = slot(self.name)
        return Key(self.client, next(name for name in names if slot(name) == wanted))

    def payload(self) -> bytes:
        if not isinstance(payload := self("DUMP"), bytes):
            raise Error(f"{self.shown} does not exist")
        return payload


def slot(name: bytes) -> int:
    tag = re.match(rb"[^{]*\{([^}]+)\}", name)
    return binascii.crc_hqx(tag[1] if tag else name, 0) % 16384


def push_filter(
    client: Any,
    name: str | bytes,
    prefix: str,
    dump: Callable[[Callable[[int, bytes], None]], None],
) -> None:
    key = Key(client, name)
    key.filter_type({"none", *PREFIXES})
    draft = key.draft()

    def load(iterator: int, chunk: bytes) -> None:
        draft(f"{prefix}.LOADCHUNK", iterator, chunk)
        if iterator == 1:
            draft("EXPIRE", DRAFT_SECONDS)

    try:
        dump(load)
        draft("PERSIST")
        draft("RENAME", key.name)
    except BaseException:
        with contextlib.suppress(Exception):
            draft("UNLINK")
        raise


def pull_filter(
    client: Any,
    name: str | bytes,
    from_chunks: Callable[[str, Iterator[tuple[int, bytes]]], Filter],
    from_payload: Callable[[bytes], Filter],
) -> Filter:
    """Chunks keep the server free for others. One `DUMP` does not, but no write can disturb it."""
    key = Key(client, name)
    found = key.filter_type(set(PREFIXES))

    def chunks() -> Iterator[tuple[int, bytes]]:
        iterator, chunk = key(f"{PREFIXES[found]}.SCANDUMP", 0)
        while iterator:
            yield iterator, chunk
            iterator, chunk = key(f"{PREFIXES[found]}.SCANDUMP", iterator)

    if found not in UNSTAMPED_TYPES:
        with contextlib.suppress(Error):
            return from_chunks(PREFIXES[found], chunks())
    return from_payload(key.payload())


def push_sketch(client: Any, name: str | bytes, payload: bytes) -> None:
    key = Key(client, name)
    key.checked_type({"none", *SKETCH_TYPES}, "sketch")
    key("RESTORE", 0, payload, "REPLACE")


def pull_sketch(client: Any, name: str | bytes) -> bytes:
    key = Key(client, name)
    key.checked_type(SKETCH_TYPES, "sketch")
    return key.payload()
