"""The memory that the kernel charges for filters that have grown, without active defragmentation."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from harness.server import Server
from harness.wire import frame
from keys import ADDS
from meter import PEER_NAME, contenders, pour
from tables import Rows
from workloads import M

BATCH = 10_000


def bits_on_the_way(creation: str, sizes: Sequence[int]) -> Iterator[NDArray[np.float64]]:
    """As one filter reaches each size: resident, resident with the code, and in `used_memory`."""
    draws = np.random.default_rng(3)
    with Server() as server:

        def memory() -> NDArray[np.float64]:
            return np.array(
                [server.resident_bytes(), server.resident_bytes("Rss"), server.used_memory()]
            )

        server.start()
        empty = memory()
        server(*creation.split())
        items = 0
        for size in sizes:
            while items < size:
                server(f"{creation[:2]}.BULKADD", "k", "WIDTH", 8, draws.bytes(8 * BATCH))
                items += BATCH
            yield 8 * (memory() - empty) / items


def resident() -> Rows:
    yield [
        "Bits an item, from 5M to 100M items",
        "Resident",
        "Its mean",
        "With the code",
        "In `used_memory`",
    ]
    sizes = np.geomspace(5 * M, 100 * M, 60).astype(int).tolist()
    for creation in [
        "BF.RESERVE k 0.01 100",
        "CF.RESERVE k 1024",
        "BF.RESERVE k 0.01 100 WINDOW 86400",
    ]:
        columns = np.array(list(bits_on_the_way(creation, sizes))).T
        ranges = [f"{it.min():.1f} to {it.max():.1f}" for it in columns]
        yield [f"`{creation}`", ranges[0], f"{columns[0].mean():.1f}", *ranges[1:]]


def side_by_side() -> Rows:
    """Each round gives every key a few more items, in random order, so that all keys grow in step."""
    yield ["Keys", "Items each", f"Resident bytes a key, ours / {PEER_NAME}", "In `used_memory`"]
    draws = np.random.default_rng(4)
    for family, keys, steps, shown in [
        ("BF", M, [1, 2, 7, 90, 100, 100], (3, 100, 300)),
        ("CF", M, [1, 2, 7, 30, 60], (10, 100)),
        ("BF", 1000, [2000] * 25, (50_000,)),
    ]:
        with contenders() as servers:
            empty = [(it.resident_bytes(), it.used_memory()) for it in servers]
            items = 0
            for step in steps:
                # Every key gets the same items, so that one frame serves for the whole round.
                words = ADDS[family][0].format("key:000000").split()
                head, tail = frame([*words, *range(items, items + step)]).split(b"key:000000")
                turns = np.array_split(draws.permutation(keys), keys * (step + 10) // 20_000)
                for turn in turns:
                    data = b"".join(b"%skey:%06d%s" % (head, key, tail) for key in turn)
                    for server in servers:
                        pour(server, data)
                items += step
                if items in shown:
                    now = [(it.resident_bytes(), it.used_memory()) for it in servers]
                    each = ((np.array(now) - empty) / keys).T
                    cells = (f"{ours:,.0f} / {peer:,.0f}" for ours, peer in each)
                    yield [f"{keys:,} default `{family}`", f"{items:,}", *cells]
