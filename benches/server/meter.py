"""Feeds two servers the same bytes turn by turn, and reads what each spent on them."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.server import MODULE, PEER, Server
from harness.wire import Word, frame

Ids = NDArray[np.int64]

URL_PREFIX, URL_DIGITS = b"https://example.org/page/", 15
ABSENT_FROM = 10**12
ITEMS_PER_TURN = 100_000
END = b"$10\r\nend of run\r\n"

PEER_NAME = "RedisBloom" if PEER else "our redisbloom layout"
PEER_LOAD = () if PEER else ("layout", "redisbloom")


@dataclass
class Cost:
    """Nanoseconds for each item."""

    inside: float
    whole: float


@contextlib.contextmanager
def contenders(*args: Word, load: Sequence[Word] = ()) -> Iterator[tuple[Server, Server]]:
    """Our module, and the one that `PEER` names or else ours in the `redisbloom` layout."""
    with (
        Server(*args, load=load) as ours,
        Server(*args, module=PEER or MODULE, load=PEER_LOAD) as peer,
    ):
        yield ours.start(), peer.start()


def rows(ids: Ids, before: bytes, after: bytes) -> NDArray[np.uint8]:
    """One row for each id: its 40-byte URL between two fixed strings."""
    template = np.frombuffer(before + URL_PREFIX + b"0" * URL_DIGITS + after, np.uint8)
    table = np.tile(template, (len(ids), 1))
    last = len(template) - len(after) - 1
    for place in range(len(str(ids.max()))):
        ids, digit = np.divmod(ids, 10)
        table[:, last - place] += digit.astype(np.uint8)
    return table


def commands(head: Sequence[Word], ids: Ids, batch: int, each: bytes = b"") -> bytes:
    """`head item...` for each batch. A head that ends in `LINES` takes one string of lines."""
    words = frame(head).split(b"\r\n", 1)[1]
    if head[-1] == "LINES":
        body = rows(ids, b"", b"\n").reshape(-1, 41 * batch)
        start, end = b"*%d\r\n%b$%d\r\n" % (len(head) + 1, words, body.shape[1]), b"\r\n"
    else:
        extra = b"$%d\r\n%b\r\n" % (len(each), each) if each else b""
        body = rows(ids, b"$40\r\n", b"\r\n" + extra).reshape(len(ids) // batch, -1)
        start, end = b"*%d\r\n%b" % (len(head) + batch * (2 if each else 1), words), b""
    edges = [np.tile(np.frombuffer(edge, np.uint8), (len(body), 1)) for edge in (start, end)]
    return np.hstack([edges[0], body, edges[1]]).tobytes()


def pour(server: Server, data: bytes) -> None:
    """Sends commands and drains their replies unparsed."""
    server.link.socket.sendall(data + frame(["ECHO", "end of run"]))
    tail = b""
    while not tail.endswith(END):
        received = server.link.socket.recv(1 << 20)
        seen = (tail or b"\n") + received
        if not received or b"\n-" in seen:
            raise RuntimeError(f"the benchmark was refused: {received[:200]!r}")
        tail = seen[-len(END) :]


def cpu_seconds(server: Server) -> float:
    info = server.info("cpu")
    return float(info["used_cpu_sys"]) + float(info["used_cpu_user"])


@contextlib.contextmanager
def metered(servers: Sequence[Server], command: str, items: int) -> Iterator[list[Cost]]:
    """Yields a list that holds each server's cost once the block has run."""
    for server in servers:
        server("CONFIG", "RESETSTAT")
    costs: list[Cost] = []
    began = [cpu_seconds(server) for server in servers]
    yield costs
    for server, before in zip(servers, began, strict=True):
        whole = cpu_seconds(server) - before
        stats = {name.lower(): value for name, value in server.info("commandstats").items()}
        micros = int(stats[f"cmdstat_{command.lower()}"].split(",")[1].removeprefix("usec="))
        costs.append(Cost(1e3 * micros / items, 1e9 * whole / items))


def measure(
    servers: Sequence[Server], head: Sequence[Word], ids: Ids, batch: int = 100, each: bytes = b""
) -> list[Cost]:
    with metered(servers, str(head[0]), len(ids)) as costs:
        for turn, start in enumerate(range(0, len(ids), ITEMS_PER_TURN)):
            data = commands(head, ids[start : start + ITEMS_PER_TURN], batch, each)
            for server in servers if turn % 2 else reversed(servers):
                pour(server, data)
    return costs


def measure_frames(
    servers: Sequence[Server], command: str, frames: Sequence[bytes], items: int
) -> list[Cost]:
    with metered(servers, command, items) as costs:
        for start in range(0, len(frames), 1000):
            for server in servers:
                pour(server, b"".join(frames[start : start + 1000]))
    return costs


def members(count: int, stored: int) -> Ids:
    """Ids drawn from all over the first `stored`."""
    return np.random.default_rng(1).integers(0, stored, count, dtype=np.int64)


def strangers(count: int) -> Ids:
    return np.arange(ABSENT_FROM, ABSENT_FROM + count, dtype=np.int64)


def zipf(count: int, universe: int = 100_000) -> Ids:
    weights = 1 / np.arange(1, universe + 1)
    return np.random.default_rng(1).choice(universe, count, p=weights / weights.sum())
