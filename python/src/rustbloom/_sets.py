"""Finds and creates a set's keys, by the rules that the `rustbloom` command follows."""

import time
import uuid
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from redis.exceptions import NoPermissionError, ResponseError

from rustbloom._description import BYTES_MAX, Description, Shape, parse
from rustbloom._plans import Command, Error, NotFound, Plan, call, checked, send

FAMILIES = {
    b"rbloom-BF": "BF",
    b"MBbloom--": "BF",
    b"bloomfltr": "BF",
    b"rbloom-CF": "CF",
    b"MBbloomCF": "CF",
}
TIMEOUT_S = 30
POLL_PAUSE_S = 0.01
# Frees the lock if its holder is killed outright.
LOCK_S = 600


@dataclass(frozen=True)
class Found:
    """A set as it was when it was last looked at."""

    description: Description | None
    # The key and the command prefix of each filter.
    filters: tuple[tuple[str, str], ...]

    @property
    def shape(self) -> Shape:
        return self.description.shape if self.description else Shape()


def is_wrong_type(reply: Any) -> bool:
    return isinstance(reply, ResponseError) and "WRONGTYPE" in str(reply)


def reading(key: str) -> Command:
    """The command whose reply goes to `description_in`."""
    return ["GETRANGE", key, 0, BYTES_MAX]


def description_in(key: str, reply: Any) -> Description | None:
    if isinstance(reply, NoPermissionError):
        # An ACL may admit a user to the filter and to nothing else.
        warnings.warn(f"{key} may not be read, so is taken to be no description", stacklevel=1)
        return None
    return None if is_wrong_type(reply) else parse(key, checked([reply])[0])


def read_description(key: str) -> Plan[Description | None]:
    places = [key] if (yield from call("TYPE", key)) == b"string" else []
    for place in [*places, Shape().description_key(key)]:
        if description := description_in(place, (yield [reading(place)])[0]):
            return description
    return None


def find(key: str) -> Plan[Found | None]:
    """`None` if nothing of the set exists. Waits while another writer changes its shape."""
    deadline = time.monotonic() + TIMEOUT_S
    has_seen_string = False
    while True:
        description = yield from read_description(key)
        if description is None or description.replacing != "shape":
            keys = (description.shape if description else Shape()).filter_keys(key)
            types = yield from send(["TYPE", it] for it in keys)
            has_strays = False
            if description is None and types == [b"none"]:
                has_strays = (yield [["TYPE", f"{key}:0"]])[0] in FAMILIES
            if (yield from read_description(key)) == description:
                if types != [b"string"] or has_seen_string:
                    break
                # It may have been a description, which another filter has replaced since.
                has_seen_string = True
        if time.monotonic() > deadline:
            raise Error(f"{key} is being replaced, or a replacement was cut off; push it again")
        yield POLL_PAUSE_S

    if has_strays:
        raise Error(f"{key} has shards but no description; pull it with --shards, and push it")
    if description is None and types == [b"none"]:
        return None
    for name, kind in zip(keys, types, strict=True):
        if kind == b"none":
            raise NotFound(f"{name} is missing; push {key} again, or delete what is left of it")
        if kind not in FAMILIES:
            raise Error(f"{name} holds a {kind.decode()}, not a filter")
    return Found(description, tuple(zip(keys, map(FAMILIES.__getitem__, types), strict=True)))


def create(key: str, shape: Shape, reserving: Callable[[str], Command]) -> Plan[bool]:
    """Makes a set where `find` saw none. False if another writer was quicker."""
    if not shape.shards:
        replies = yield [reserving(key)]
        if isinstance(replies[0], ResponseError) and (yield from find(key)):
            return False
        checked(replies)
        return True

    lock, deadline = f"{key}:loading:lock", time.monotonic() + TIMEOUT_S
    token = uuid.uuid4().hex
    try:
        while not (yield from call("SET", lock, token, "NX", "EX", LOCK_S)):
            if time.monotonic() > deadline:
                raise Error(f"another writer holds {key}; if none is running, delete {lock}")
            yield POLL_PAUSE_S
        if (yield from find(key)):
            return False
        yield from create_sharded(key, shape, reserving)
        return True
    finally:
        if (yield from holds(lock, token)):
            yield [["UNLINK", lock]]


def holds(key: str, value: str) -> Plan[bool]:
    """Whether a `SET` took effect, even if its reply was lost."""
    return bool((yield [reading(key)]) == [value.encode()])


def create_sharded(key: str, shape: Shape, reserving: Callable[[str], Command]) -> Plan[None]:
    keys = shape.filter_keys(key)
    types = yield from send(["TYPE", it] for it in keys)
    taken = [name for name, kind in zip(keys, types, strict=True) if kind != b"none"]
    mark = Description(shape, replacing="shape").to_json()
    if taken:
        raise Error(f"{key} needs the key {taken[0]}, which holds something else")
    try:
        if not (yield from call("SET", key, mark, "NX")):
            raise Error(f"{key} holds something else")
        yield from send(map(reserving, keys))
        yield from call("SET", key, Description(shape).to_json())
    except BaseException:
        # Without the mark, the set was either never begun, or is whole and may be in use.
        if (yield from holds(key, mark)):
            yield from send(["UNLINK", it] for it in keys)
            yield from call("UNLINK", key)
        raise


def delete(key: str) -> Plan[bool]:
    """The description goes last, since a filter without it would answer wrongly."""
    description = yield from read_description(key)
    shape = description.shape if description else Shape()
    keys = shape.filter_keys(key)
    types = yield from send(["TYPE", it] for it in keys)
    filters = [name for name, kind in zip(keys, types, strict=True) if kind in FAMILIES]
    if description is None and not filters:
        # This says so if the key holds something else.
        yield from find(key)
        return False
    yield from send(["UNLINK", it] for it in filters)
    if description:
        yield from call("UNLINK", shape.description_key(key))
    return True
