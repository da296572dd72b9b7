"""The default tables of `docs/performance.md`. Each yields its rows, the head first."""

import functools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import redis

import rustbloom
from harness.server import PEER, Server
from harness.wire import Word, frame
from meter import (
    PEER_NAME,
    Cost,
    commands,
    contenders,
    measure,
    measure_frames,
    members,
    metered,
    pour,
    strangers,
    zipf,
)
from workloads import ADD, WORKLOADS, M, create, speed_ratio

Rows = Iterator[list[Any]]
BULK = 10_000
SEVEN = ["bf-1m", "bf-100m", "bf-grown", "cf-1m", "cf-100m", "topk-50", "topk-1000"]


def pair(first: float, second: float) -> str:
    return f"{first:.0f} / {second:.0f}"


def median_round(name: str, count: int, load: Sequence[Word]) -> list[tuple[str, list[Cost]]]:
    rounds = []
    for _ in range(count):
        with contenders(load=load) as servers:
            rounds.append(list(WORKLOADS[name].run(servers)))
    return sorted(rounds, key=speed_ratio)[count // 2]


@functools.cache
def standard_round(name: str) -> list[tuple[str, list[Cost]]]:
    return median_round(name, 3, [])


def summary() -> Rows:
    yield ["Workload", "What it is", "Times faster inside the command", "Whole server"]
    ratios = {}
    for name, (description, _) in WORKLOADS.items():
        results = standard_round(name)
        whole = statistics.geometric_mean(peer.whole / ours.whole for _, (ours, peer) in results)
        ratios[name] = speed_ratio(results), whole
        yield [f"`{name}`", description, *(f"{it:.1f}" for it in ratios[name])]
    means = map(statistics.geometric_mean, zip(*(ratios[name] for name in SEVEN), strict=True))
    yield ["The first seven", "their geometric mean", *(f"**{it:.1f}**" for it in means)]


def operation_rows(rounds: Iterable[tuple[str, list[tuple[str, list[Cost]]]]]) -> Rows:
    yield ["Workload", "Operation", f"Inside, ours / {PEER_NAME}", "Whole server", "Times faster"]
    for name, results in rounds:
        for operation, (ours, peer) in results:
            costs = [pair(ours.inside, peer.inside), pair(ours.whole, peer.whole)]
            yield [f"`{name}`", operation, *costs, f"{peer.inside / ours.inside:.1f}"]


def workloads() -> Rows:
    return operation_rows((name, standard_round(name)) for name in WORKLOADS)


def imported() -> Rows:
    filters = ["bf-1m", "bf-100m", "bf-grown", "cf-1m", "cf-100m"]
    return operation_rows((it, median_round(it, 1, ["layout", "redisbloom"])) for it in filters)


def under_eviction() -> Rows:
    yield ["Command", "Inside, `allkeys-lru` / no limit", "Ratio", "Whole server", "Ratio"]
    limit: list[Word] = ["--maxmemory", "4gb", "--maxmemory-policy", "allkeys-lru"]
    cases: list[tuple[str, list[Word], bytes]] = [
        (f"BF.RESERVE k 0.01 {M}", ["BF.MADD", "k"], b""),
        (f"CF.RESERVE k {M}", ["CF.INSERT", "k", "ITEMS"], b""),
        ("TOPK.RESERVE k 100", ["TOPK.ADD", "k"], b""),
        ("CMS.INITBYDIM k 8000 7", ["CMS.INCRBY", "k"], b"1"),
        ("TDIGEST.CREATE k", ["TDIGEST.ADD", "k"], b""),
    ]
    with Server(*limit) as limited, Server() as free:
        servers, ids = [limited.start(), free.start()], zipf(2 * M)
        for setup, head, each in cases:
            create(servers, setup)
            if head[0] == "TDIGEST.ADD":
                frames = [frame([*head, *row]) for row in ids.reshape(-1, 5).tolist()]
                costs = measure_frames(servers, "TDIGEST.ADD", frames, len(ids))
            else:
                costs = measure(servers, head, ids, 5, each)
            a, b = costs
            inside = [pair(a.inside, b.inside), f"{a.inside / b.inside:.2f}"]
            yield [f"`{head[0]!s}`", *inside, pair(a.whole, b.whole), f"{a.whole / b.whole:.2f}"]


def cuckoo_repeats() -> Rows:
    yield ["Items", "First time", "Second time", "Ratio", "Bytes for each repeated item"]
    for count in (M, 5 * M):
        with Server() as server:
            create([server.start()], f"CF.RESERVE k {count}")
            empty = server("MEMORY", "USAGE", "k")
            first, second = (
                measure([server], ["CF.BULKADD", "k", "LINES"], np.arange(count), BULK)[0].inside
                for _ in range(2)
            )
            each = (server("MEMORY", "USAGE", "k") - empty) / count
            yield [
                f"{count // M}M",
                f"{first:.0f}",
                f"{second:.0f}",
                f"{second / first:.1f}",
                f"{each:.1f}",
            ]


def mixed(count: int, stored: int) -> Any:
    half_and_half = np.concatenate([members(count // 2, stored), strangers(count // 2)])
    return np.random.default_rng(2).permutation(half_and_half)


def batch_costs(servers: Sequence[Server], names: list[str], ids: Any, batch: int) -> list[Cost]:
    """`names` are the commands for one item, for several, and for a blob."""
    if batch < BULK:
        return measure(servers, [names[batch > 1], "k"], ids, batch)
    return measure(servers[:1], [names[2], "k", "LINES"], ids, batch)


def batches() -> Rows:
    yield [
        "Items",
        "Batch",
        "Add, ours",
        f"Add, {PEER_NAME}",
        "Look up, ours",
        f"Look up, {PEER_NAME}",
        "Reply only",
    ]
    sizes, adds, lookups = (
        [1, 10, 100, 1000, BULK],
        ["BF.ADD", "BF.MADD", "BF.BULKADD"],
        ["BF.EXISTS", "BF.MEXISTS", "BF.BULKEXISTS"],
    )
    for capacity, stored in [(M, M), (10 * M, 10 * M), (100 * M, 20 * M)]:
        with contenders() as servers:
            create(servers, f"BF.RESERVE k 0.01 {capacity}")
            step = min(stored // 10, 500_000)
            added = stored - 10 * step
            if added:
                measure(servers, ADD["BF"], np.arange(added))
            # Up and down again, so that every batch size meets the same fill.
            samples: dict[int, list[list[Cost]]] = {size: [] for size in sizes}
            for size in sizes + sizes[::-1]:
                ids, added = np.arange(added, added + step), added + step
                samples[size].append(batch_costs(servers, adds, ids, size))
                if size == BULK:
                    measure(servers[1:], ADD["BF"], ids)
            for size in sizes:
                add = [
                    Cost((a.inside + b.inside) / 2, (a.whole + b.whole) / 2)
                    for a, b in zip(*samples[size], strict=True)
                ]
                ids = mixed(M if size == 1 else 4 * M, stored)
                lookup = batch_costs(servers, lookups, ids, size)
                head: list[Word] = (
                    [lookups[2], "none", "LINES"] if size == BULK else [lookups[size > 1], "none"]
                )
                floor = measure(servers[:1], head, ids[:M], size)
                cells = [
                    [pair(it.inside, it.whole) for it in costs] + [""]
                    for costs in (add, lookup, floor)
                ]
                yield [
                    f"{capacity // M}M",
                    "bulk" if size == BULK else size,
                    *cells[0][:2],
                    *cells[1][:2],
                    cells[2][0],
                ]


def singles() -> Rows:
    yield [
        "Command",
        f"Pipelined: inside, ours / {PEER_NAME}",
        "Whole server",
        "One at a time: inside",
        "Whole server",
    ]
    with contenders() as servers:
        for setup, names in [
            (f"BF.RESERVE k 0.01 {M}", "BF.ADD BF.EXISTS"),
            (f"CF.RESERVE k {M}", "CF.ADD CF.EXISTS CF.COUNT CF.DEL"),
            ("TOPK.RESERVE k 50 2000 7 0.925", "TOPK.ADD TOPK.QUERY"),
            ("CMS.INITBYDIM k 8000 7", "CMS.INCRBY CMS.QUERY"),
        ]:
            create(servers, setup)
            for name in names.split():
                each = b"1" if name == "CMS.INCRBY" else b""
                piped = measure(servers, [name, "k"], np.arange(700_000), 1, each)
                frames = [
                    commands([name, "k"], np.array([M + it]), 1, each) for it in range(20_000)
                ]
                with metered(servers, name, len(frames)) as alone:
                    for start in range(0, len(frames), 500):
                        for server in servers:
                            for data in frames[start : start + 500]:
                                server.link.socket.sendall(data)
                                server.link.read()
                cells = [
                    (pair(a.inside, b.inside), pair(a.whole, b.whole)) for a, b in (piped, alone)
                ]
                yield [f"`{name}`", *cells[0], *cells[1]]


def latency() -> Rows:
    yield ["Command", "Situation", f"p99.9 in µs, ours / {PEER_NAME}", "Worst in µs"]

    def row(servers: Sequence[Server], name: str, situation: str) -> list[Any]:
        stats = [{k.lower(): v for k, v in it.info("latencystats").items()} for it in servers]
        lines = [it[f"latency_percentiles_usec_{name.lower()}"] for it in stats]
        high, worst = zip(
            *([float(p.split("=")[1]) for p in it.split(",")] for it in lines), strict=True
        )
        return [f"`{name}`", situation, pair(*high), pair(*worst)]

    with contenders("--latency-tracking-info-percentiles", 99.9, 100) as servers:
        create(servers, "BF.RESERVE k 0.01 100")
        measure(servers, ["BF.ADD", "k"], np.arange(10 * M), 1)
        yield row(servers, "BF.ADD", "growing to 10M")
        create(servers, "CF.RESERVE k 1024 EXPANSION 2")
        measure(servers, ["CF.ADD", "k"], np.arange(10 * M), 1)
        yield row(servers, "CF.ADD", "growing to 10M")
        measure(servers, ["CF.DEL", "k"], np.arange(0, 10 * M, 5), 1)
        yield row(servers, "CF.DEL", "2M of those 10M")
        create(servers, "TOPK.RESERVE k 10 8 7 0.9")
        measure(servers, ["TOPK.INCRBY", "k"], np.arange(100), 50, b"100000")
        yield row(servers, "TOPK.INCRBY", "50 pairs of 100000, crowded")


def memory() -> Rows:
    yield ["Filter", "Items", f"Bits an item, ours / {PEER_NAME}", "False positives"]
    with contenders("--lazyfree-lazy-user-del", "no") as servers:
        for setup, stored in [
            (f"BF.RESERVE k 0.01 {M}", M),
            (f"BF.RESERVE k 0.001 {M}", M),
            ("BF.RESERVE k 0.01 100", 10 * M),
            ("BF.RESERVE k 0.000001 100", 100),
            (f"CF.RESERVE k {M}", M),
            ("CF.RESERVE k 1024 EXPANSION 2", M),
        ]:
            create(servers, setup)
            measure(servers, ADD[setup[:2]], np.arange(stored))
            bits, rates = [], []
            for server in servers:
                server.link.socket.sendall(
                    commands([f"{setup[:2]}.MEXISTS", "k"], strangers(M), 1000)
                )
                rates.append(sum(sum(server.link.read()) for _ in range(1000)) / M)
                bits.append(8 * server.freed_by_deleting("k") / stored)
            yield [
                f"`{setup}`",
                f"{stored:,}",
                f"{bits[0]:.1f} / {bits[1]:.1f}",
                f"{rates[0]:.4%} / {rates[1]:.4%}",
            ]


def seconds_of(work: Callable[[Server], object], servers: Sequence[Server]) -> list[float]:
    """The median of five turns."""
    taken: list[list[float]] = [[] for _ in servers]
    for _ in range(5):
        for server, times in zip(servers, taken, strict=True):
            began = time.perf_counter()
            work(server)
            times.append(time.perf_counter() - began)
    return [statistics.median(times) for times in taken]


def persistence() -> Rows:
    yield ["Data", f"`SAVE` in ms, ours / {PEER_NAME}", "Restart in ms"]
    small = """for i = 1, 300000 do
        local items = {}
        for j = 1, ARGV[1] do items[j] = 100 * i + j end
        redis.call('BF.MADD', 'k' .. i, unpack(items)) end"""
    for name, setup, stored in [
        ("Bloom, 10M, full", f"BF.RESERVE k 0.01 {10 * M}", 10 * M),
        ("Bloom, 100M, 20M added", f"BF.RESERVE k 0.01 {100 * M}", 20 * M),
        ("Cuckoo, 10M, full", f"CF.RESERVE k {10 * M}", 10 * M),
        ("300,000 default Bloom filters of 2 items", None, 2),
        ("The same, of 100 items", None, 100),
    ]:
        with contenders() as servers:
            if setup:
                create(servers, setup)
                measure(servers, ADD[setup[:2]], np.arange(stored))
            else:
                for server in servers:
                    server("EVAL", small, 0, stored)
            times = [
                seconds_of(lambda it: it("SAVE"), servers),
                seconds_of(Server.restart, servers),
            ]
            yield [name, *(pair(1e3 * ours, 1e3 * peer) for ours, peer in times)]


def python_client() -> Rows:
    yield ["Filter for", "Calls", f"ns an item, ours / {PEER_NAME}", "Times faster"]
    if not redis.utils.HIREDIS_AVAILABLE:
        raise RuntimeError("both sides are to be measured with hiredis")
    turns = [
        [f"https://example.org/{at + it:010}" for it in range(M // 5)] for at in range(0, M, M // 5)
    ]
    for capacity in (M, 100 * M):
        with contenders() as servers:
            create(servers, f"BF.RESERVE k 0.01 {capacity}")
            # This touches every page.
            measure(servers, ADD["BF"], strangers(capacity // 100))
            client, other = (redis.Redis(unix_socket_path=str(it.socket)) for it in servers)
            ours, peer = rustbloom.Filter(client, "k"), other.bf()
            for name, many, in_list in [
                ("`add_many` / `bf().madd`", ours.add_many, peer.madd),
                ("`contains_many` / `bf().mexists`", ours.contains_many, peer.mexists),
            ]:
                mine = theirs = 0.0
                for urls in turns:
                    began = time.perf_counter()
                    many(urls)
                    middle = time.perf_counter()
                    for at in range(0, len(urls), 1000):
                        in_list("k", *urls[at : at + 1000])
                    mine, theirs = mine + middle - began, theirs + time.perf_counter() - middle
                yield [
                    f"{capacity // M}M",
                    name,
                    pair(1e3 * mine, 1e3 * theirs),
                    f"{theirs / mine:.1f}",
                ]


def extras() -> Rows:
    yield ["Inside the command", "Beside", "Ratio of the times"]
    with Server() as server:
        server.start()
        for key in "ab":
            server("BF.RESERVE", key, 0.01, 20 * M)
            measure([server], ["BF.BULKADD", key, "LINES"], np.arange(2 * M), BULK)
            server(
                "SET",
                f"bits {key}",
                np.random.default_rng(1).bytes(server("BF.INFO", key, "SIZE")[0]),
            )
        merges: list[list[Word]] = [
            ["BF.MERGE", "d", 2, "a", "b"],
            ["BITOP", "OR", "e", "bits a", "bits b"],
        ]
        with metered([server], "BF.MERGE", 1) as merge, metered([server], "BITOP", 1) as bitop:
            pour(server, b"".join(map(frame, merges)) * 20)
        yield [
            "`BF.MERGE` of two 26 MB filters",
            "`BITOP OR`",
            f"{merge[0].inside / bitop[0].inside:.2f}",
        ]
    with Server() as windowed, Server() as plain:
        windowed.start()("BF.RESERVE", "k", 0.01, M, "WINDOW", 3600)
        plain.start()("BF.RESERVE", "k", 0.01, M)
        measure([windowed, plain], ADD["BF"], np.arange(M))
        slow, fast = measure([windowed, plain], ["BF.MEXISTS", "k"], mixed(4 * M, M))
        yield [
            "`BF.MEXISTS` with a window, 1M items",
            "without one",
            f"{slow.inside / fast.inside:.2f}",
        ]


TABLES: dict[str, Callable[[], Rows]] = {
    table.__name__.replace("_", "-"): table
    for table in [
        summary,
        workloads,
        *([imported] if PEER else []),
        batches,
        singles,
        under_eviction,
        cuckoo_repeats,
        latency,
        memory,
        persistence,
        python_client,
        extras,
    ]
}
