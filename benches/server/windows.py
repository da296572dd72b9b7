"""Sketches with a window of four slices, beside plain ones."""

import time
from collections.abc import Sequence

import numpy as np

from harness.server import Server
from harness.wire import frame
from meter import Cost, Ids, measure, measure_frames, zipf
from tables import Rows, pair
from workloads import M, create

# In 2096. With slices of 1,000 seconds, only `ADVANCE` opens a slice.
FUTURE_MS = 4_000_000_000_000


def add(servers: Sequence[Server], family: str, ids: Ids, batch: int = 100) -> list[Cost]:
    if family == "TDIGEST":
        frames = [frame(["TDIGEST.ADD", "k", *row]) for row in ids.reshape(-1, batch).tolist()]
        return measure_frames(servers, "TDIGEST.ADD", frames, len(ids))
    if family == "CMS":
        return measure(servers, ["CMS.INCRBY", "k"], ids, batch, b"1")
    return measure(servers, ["TOPK.ADD", "k"], ids, batch)


def window_costs() -> Rows:
    yield ["Sketch", "Add, windowed / plain", "Ratio", "`MEMORY USAGE` in kB", "Ratio"]
    with Server() as windowed, Server() as plain:
        servers = [windowed.start(), plain.start()]
        for setup in ["TOPK.RESERVE k 100", "CMS.INITBYDIM k 8000 7", "TDIGEST.CREATE k"]:
            create([windowed], f"{setup} WINDOW 4000")
            create([plain], setup)
            family, costs = setup.split(".")[0], []
            for step, ids in enumerate(np.split(zipf(6 * M), 20)):
                windowed(f"{family}.ADVANCE", "k", FUTURE_MS + 1_000_000 * step)
                costs.append([it.inside for it in add(servers, family, ids)])
            times, sizes = (
                np.mean(costs, axis=0),
                [it("MEMORY", "USAGE", "k") / 1e3 for it in servers],
            )
            yield [
                f"`{setup}`",
                *(cell for a, b in (times, sizes) for cell in (pair(a, b), f"{a / b:.1f}")),
            ]


def window_stalls() -> Rows:
    yield [
        "Sketch, with every slice filled",
        "MB",
        "The worst of ten adds that open a slice, in µs",
    ]
    with Server() as server:
        server.start()
        for setup in [
            "TOPK.RESERVE k 22000",
            "TOPK.RESERVE k 400000 40000 7 0.9",
            "CMS.INITBYDIM k 680000 7",
            "TDIGEST.CREATE k COMPRESSION 210000",
        ]:
            create([server], f"{setup} WINDOW 8")
            family, stalls, ids = setup.split(".")[0], [], zipf(400_000, 10 * M)
            for second in range(15):
                add([server], family, ids + 200_000 * second)
                time.sleep(2 - time.time() % 2)
                stalls.append(add([server], family, ids[:1], 1)[0].inside / 1e3)
            size = server("MEMORY", "USAGE", "k") / M
            yield [f"`{setup}`", f"{size:.0f}", f"{max(stalls[5:]):.0f}"]
