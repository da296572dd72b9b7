"""A plan is a generator that yields what to send and gets the replies, so that blocking and
asyncio clients share all the logic."""

from collections.abc import Generator, Iterable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from redis import RedisError

T = TypeVar("T")
Word = str | bytes | int | float
Command = Sequence[Word]
# Commands for one pipeline, whose errors come back in their places; or seconds to sleep.
Step = list[Command] | float
Plan = Generator[Step, Any, T]
Duration = int | timedelta


class Error(RedisError):
    """A filter or sketch cannot be used as it was asked to be."""


class NotFound(Error):
    """A filter, or a shard of one, does not exist."""


class Plans:
    """The plans for one key."""

    def __init__(self, key: str, is_cluster: bool) -> None:
        if not isinstance(key, str):
            raise TypeError(f"the key must be a str, not {type(key).__name__}")
        self.key, self.is_cluster = key, is_cluster


def checked(replies: list[Any]) -> list[Any]:
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


def send(commands: Iterable[Command]) -> Plan[list[Any]]:
    return checked((yield list(commands)))


def call(*words: Word) -> Plan[Any]:
    return (yield from send([words]))[0]


def option(name: str, value: Word | None) -> list[Word]:
    return [] if value is None else [name, value]


def whole_seconds(window: Duration | None) -> int | None:
    if window is None:
        return None
    seconds = window.total_seconds() if isinstance(window, timedelta) else window
    if seconds != int(seconds) or seconds < 1:
        raise ValueError(f"a window is a whole number of seconds from 1, not {seconds}")
    return int(seconds)


def window_seconds(window: Duration | None, revisit: Duration | None) -> int | None:
    """For `revisit`, three quarters of it, as in the `rustbloom` command. An item lasts up to 1.25
    windows, so is gone after 15/16 of `revisit`. The rest is slack for a job that starts early."""
    if revisit is None:
        return whole_seconds(window)
    if window is not None:
        raise ValueError("give a window or a revisit time, not both")
    seconds = revisit.total_seconds() if isinstance(revisit, timedelta) else revisit
    if seconds < 2:
        raise ValueError(f"a revisit time is at least 2 seconds, not {seconds}")
    return int(seconds * 3 // 4)


def key_list(sources: Iterable[str]) -> list[str]:
    if isinstance(sources, str | bytes):
        raise TypeError("the sources are a list of keys, not one key")
    return list(sources)
