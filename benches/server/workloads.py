"""The standard workloads: batches of 100 URLs of 40 bytes."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from harness.server import Server
from harness.wire import frame
from meter import Cost, measure, measure_frames, members, strangers, zipf

M = 1_000_000
Operations = Iterator[tuple[str, list[Cost]]]

ADD = {"BF": ["BF.MADD", "k"], "CF": ["CF.INSERT", "k", "ITEMS"]}


class Workload(NamedTuple):
    description: str
    run: Callable[[Sequence[Server]], Operations]


def create(servers: Sequence[Server], command: str) -> None:
    for server in servers:
        server("FLUSHALL", "SYNC")
        server(*command.split())


def filter_workload(reserve: str, stored: int, servers: Sequence[Server]) -> Operations:
    family = reserve[:2]
    create(servers, reserve)
    yield "add", measure(servers, ADD[family], np.arange(stored))
    yield "hit", measure(servers, [f"{family}.MEXISTS", "k"], members(2 * M, stored))
    yield "miss", measure(servers, [f"{family}.MEXISTS", "k"], strangers(2 * M))


def topk(sizes: str, servers: Sequence[Server]) -> Operations:
    create(servers, f"TOPK.RESERVE k {sizes}")
    stream = zipf(2 * M)
    yield "add", measure(servers, ["TOPK.ADD", "k"], stream)
    yield "query", measure(servers, ["TOPK.QUERY", "k"], stream)


def cms(servers: Sequence[Server]) -> Operations:
    create(servers, "CMS.INITBYDIM k 8000 7")
    stream = zipf(2 * M)
    yield "incrby", measure(servers, ["CMS.INCRBY", "k"], stream, each=b"1")
    yield "query", measure(servers, ["CMS.QUERY", "k"], stream)


def tdigest(servers: Sequence[Server]) -> Operations:
    create(servers, "TDIGEST.CREATE k")
    values = np.random.default_rng(1).lognormal(3, 1, (10_000, 100)).round(3).tolist()
    quantile = frame(["TDIGEST.QUANTILE", "k", 0.5, 0.9, 0.99])
    runs = {
        "add": ("TDIGEST.ADD", M, [frame(["TDIGEST.ADD", "k", *row]) for row in values]),
        "quantile": ("TDIGEST.QUANTILE", 100_000, [quantile] * 100_000),
        "quantile after each 100 adds": (
            "TDIGEST.QUANTILE",
            len(values),
            [frame(["TDIGEST.ADD", "k", *row]) + quantile for row in values],
        ),
    }
    for name, (command, items, frames) in runs.items():
        yield name, measure_frames(servers, command, frames, items)


WORKLOADS = {
    "bf-1m": Workload(
        "Bloom filter for 1M at 0.01, filled", partial(filter_workload, f"BF.RESERVE k 0.01 {M}", M)
    ),
    "bf-100m": Workload(
        "for 100M, with 20M added", partial(filter_workload, f"BF.RESERVE k 0.01 {100 * M}", 20 * M)
    ),
    "bf-grown": Workload(
        "grown from 100 to 10M", partial(filter_workload, "BF.RESERVE k 0.01 100", 10 * M)
    ),
    "cf-1m": Workload(
        "cuckoo filter for 1M, filled", partial(filter_workload, f"CF.RESERVE k {M}", M)
    ),
    "cf-100m": Workload(
        "for 100M, with 20M added", partial(filter_workload, f"CF.RESERVE k {100 * M}", 20 * M)
    ),
    "topk-50": Workload("Top-K of 50, 2000 by 7", partial(topk, "50 2000 7 0.925")),
    "topk-1000": Workload("of 1000, 8000 by 7", partial(topk, "1000 8000 7 0.925")),
    "cms": Workload("count-min sketch of 8000 by 7", cms),
    "tdigest": Workload("t-digest at compression 100", tdigest),
}


def speed_ratio(results: Sequence[tuple[str, list[Cost]]]) -> float:
    """A workload's figure: the geometric mean over its operations, inside the command."""
    return statistics.geometric_mean(peer.inside / ours.inside for _, (ours, peer) in results)
