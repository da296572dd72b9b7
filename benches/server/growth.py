"""Bloom filters grown from the defaults: `native2` beside `native1`."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator

import numpy as np

from harness.server import MODULE, PEER, Server
from meter import PEER_LOAD, PEER_NAME, measure, members, strangers
from tables import Rows, pair, seconds_of
from workloads import ADD, M, create


@contextlib.contextmanager
def versions() -> Iterator[list[Server]]:
    with Server(load=["layout", "native2"]) as new, Server(load=["layout", "native1"]) as old:
        yield [new.start(), old.start()]


def growth_chart() -> Rows:
    """`MEMORY USAGE`, which for RedisBloom leaves out what the allocator rounds up."""
    yield ["Items", "native2", "native1", PEER_NAME]
    with versions() as ours, Server(module=PEER or MODULE, load=PEER_LOAD) as peer:
        servers = [*ours, peer.start()]
        sizes = np.unique(np.geomspace(100, 100_000, 200).astype(int)) * 100
        for start, end in itertools.pairwise([0, *sizes]):
            measure(servers, ADD["BF"], np.arange(start, end))
            yield [f"{end:,}", *(f"{8 * it('MEMORY', 'USAGE', 'k') / end:.1f}" for it in servers)]


def growth_speed() -> Rows:
    yield ["Items", "Add, `native2` / `native1`", "Hit", "Miss"]
    with versions() as servers:
        for count, rounds in [(100_000, 20), (M, 3), (10 * M, 1)]:
            adds = []
            for _ in range(rounds):
                create(servers, "BF.RESERVE k 0.01 100")
                adds.append([it.inside for it in measure(servers, ADD["BF"], np.arange(count))])
            lookups = [
                [it.inside for it in measure(servers, ["BF.MEXISTS", "k"], ids)]
                for ids in (members(2 * M, count), strangers(2 * M))
            ]
            yield [
                f"{count:,}",
                *(pair(*it) for it in [np.median(adds, axis=0).tolist(), *lookups]),
            ]


def peak_bytes(server: Server) -> int:
    assert server.process is not None
    with open(f"/proc/{server.process.pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def cpu_ns(server: Server) -> int:
    """The process's CPU time. The clock's number is what `clock_getcpuclockid` gives on Linux."""
    assert server.process is not None
    return time.clock_gettime_ns(~server.process.pid << 3 | 2)


def growth_100m() -> Rows:
    yield ["Grown to 100M items", "`native2`", "`native1`"]
    with versions() as servers:
        draws = np.random.default_rng(3)
        for _ in range(99):
            blob = draws.bytes(8 * M)
            for server in servers:
                server("BF.BULKADD", "k", "WIDTH", 8, blob)
        worst = [0, 0]
        for _ in range(10_000):
            blob = draws.bytes(800)
            for index, server in enumerate(servers):
                began = cpu_ns(server)
                server("BF.BULKADD", "k", "WIDTH", 8, blob)
                worst[index] = max(worst[index], cpu_ns(server) - began)
        sizes = [it("MEMORY", "USAGE", "k") for it in servers]
        yield ["Bits an item", *(f"{8 * size / (100 * M):.1f}" for size in sizes)]
        label = "The worst 100 adds of the last million, in µs of CPU"
        yield [label, *(f"{it / 1e3:.0f}" for it in worst)]
        for server in servers:
            server("CONFIG", "SET", "rdbcompression", "no")
            server("SAVE")
        yield ["Restart in ms", *(f"{1e3 * it:.0f}" for it in seconds_of(Server.restart, servers))]
        peaks = (peak_bytes(it) / size for it, size in zip(servers, sizes, strict=True))
        yield ["The server's peak in that, over the filter's size", *(f"{it:.2f}" for it in peaks)]


GROWTH_TABLES: dict[str, Callable[[], Rows]] = {
    table.__name__.replace("_", "-"): table for table in [growth_chart, growth_speed, growth_100m]
}
