"""Reads the `RUSTBLOOM_` settings."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry
from scrapy.settings import BaseSettings

from rustbloom._description import SHARDS_MAX
from rustbloom._drivers import BlockingClient
from rustbloom._plans import window_seconds

UNITS_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
SOCKET_TIMEOUTS = {"socket_timeout": 5, "socket_connect_timeout": 5}


@dataclass(frozen=True)
class Options:
    key: str
    capacity: int
    error_rate: float
    window_s: int | None
    is_revisit: bool
    # The window or revisit time as it was given.
    due_s: float
    shards: int | None
    timeout_s: float


def read_options(settings: BaseSettings, spider_name: str) -> Options:
    key = settings.get("RUSTBLOOM_KEY") or settings.get("SCHEDULER_DUPEFILTER_KEY")
    window = read_time(settings, "RUSTBLOOM_WINDOW") or None
    revisit = read_time(settings, "RUSTBLOOM_REVISIT") or None
    due = revisit or window
    timeout = read_time(settings, "RUSTBLOOM_TIMEOUT")
    shards = settings.getint("RUSTBLOOM_SHARDS") if settings.get("RUSTBLOOM_SHARDS") else 0
    if not 0 <= shards <= SHARDS_MAX:
        raise ValueError(f"RUSTBLOOM_SHARDS is 1 to {SHARDS_MAX}, not {shards}")
    capacity = settings.getint("RUSTBLOOM_CAPACITY", 1_000_000)
    if capacity < 1:
        raise ValueError(f"RUSTBLOOM_CAPACITY is at least 1, not {capacity}")
    return Options(
        key=(key or "%(spider)s:seen") % {"spider": spider_name},
        capacity=capacity,
        error_rate=settings.getfloat("RUSTBLOOM_ERROR_RATE", 1e-6),
        window_s=window_seconds(window, revisit),
        is_revisit=revisit is not None,
        due_s=due.total_seconds() if due else math.inf,
        shards=shards or None,
        timeout_s=120 if timeout is None else timeout.total_seconds(),
    )


def read_time(settings: BaseSettings, name: str) -> timedelta | None:
    value = settings.get(name)
    if value is None or isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw]?)", str(value).strip())
    if not match:
        raise ValueError(f"{name} is seconds, or a time such as 15m, 12h or 7d, not {value!r}")
    return timedelta(seconds=float(match[1]) * UNITS_S[match[2]])


def names_a_server(settings: BaseSettings) -> bool:
    return bool(settings.get("RUSTBLOOM_URL") or settings.get("RUSTBLOOM_SENTINELS"))


def connect(settings: BaseSettings) -> BlockingClient:
    """The dupefilter does the waiting, so the client gives up early. A URL's own options win."""
    url = settings.get("RUSTBLOOM_URL") or "redis://127.0.0.1:6379"
    options: dict[str, Any] = SOCKET_TIMEOUTS | {"retry": Retry(NoBackoff(), 1)}
    sentinels = settings.getlist("RUSTBLOOM_SENTINELS")
    if settings.getbool("RUSTBLOOM_CLUSTER"):
        if sentinels:
            raise ValueError("set RUSTBLOOM_CLUSTER or RUSTBLOOM_SENTINELS, not both")
        cluster: redis.RedisCluster = redis.RedisCluster.from_url(url, **options)
        return cluster
    if not sentinels:
        return redis.Redis.from_url(url, **options)

    manager = redis.Sentinel([])
    manager.sentinels = [redis.Redis.from_url(sentinel_url(it), **options) for it in sentinels]
    options |= parse_url(url)
    for name in ("host", "port", "connection_class"):
        options.pop(name, None)
    if url.startswith("rediss:"):
        options["ssl"] = True
    service = settings.get("RUSTBLOOM_SENTINEL_SERVICE", "mymaster")
    primary: redis.Redis = manager.master_for(service, **options)
    return primary


def sentinel_url(address: str | tuple[str, int]) -> str:
    text = address.strip() if isinstance(address, str) else f"{address[0]}:{address[1]}"
    return text if "://" in text else f"redis://{text}"
