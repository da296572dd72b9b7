"""What each value of `huge-pages` gains and costs."""

import time
from collections.abc import Callable

import numpy as np

from harness.server import Server
from meter import commands, pour
from tables import Rows, median_round
from workloads import ADD, M, create, speed_ratio

SETTINGS = ["no", "auto", "yes"]
ITEMS_PER_POUR = 20_000


def huge_pages() -> Rows:
    yield ["Times faster inside the command", *(f"`{setting}`" for setting in SETTINGS)]
    for name in ("bf-100m", "cf-100m"):
        rounds = (median_round(name, 1, ["huge-pages", setting]) for setting in SETTINGS)
        yield [f"`{name}`", *(f"{speed_ratio(results):.1f}" for results in rounds)]


def megabytes(server: Server, field: str) -> str:
    return f"{server.resident_bytes(field) / M:.0f}"


def latency_while(server: Server, pours: list[bytes], goes_on: Callable[[], bool]) -> str:
    server("CONFIG", "RESETSTAT")
    for data in pours:
        pour(server, data)
        if not goes_on():
            break
    stats = {name.lower(): value for name, value in server.info("latencystats").items()}
    line = stats["latency_percentiles_usec_bf.madd"]
    return " / ".join(f"{float(it.split('=')[1]):.0f}" for it in line.split(","))


def for_seconds(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def costs(setting: str, pours: list[bytes]) -> dict[str, str]:
    percentiles = "--latency-tracking-info-percentiles", 50, 99.9, 100
    with Server(*percentiles, load=["huge-pages", setting]) as server:
        create([server.start()], f"BF.RESERVE k 0.01 {100 * M}")
        third = len(pours) // 3
        figures = {
            "The first 1,000 items": latency_while(
                server, [commands(ADD["BF"], np.arange(1000), 100)], lambda: True
            )
        }
        time.sleep(1)
        figures["Resident MB after them"] = megabytes(server, "Rss")
        figures["The next 2 s of adds"] = latency_while(server, pours[:third], for_seconds(2))
        time.sleep(2)
        figures["MB in huge pages after that"] = megabytes(server, "AnonHugePages")
        server("BGSAVE")
        figures["The fork of `BGSAVE`"] = server.info("stats")["latest_fork_usec"]
        figures["Adds during the save"] = latency_while(
            server,
            pours[third:],
            lambda: server.info("persistence")["rdb_bgsave_in_progress"] == "1",
        )
        figures["The 2 s after it"] = latency_while(server, pours[2 * third :], for_seconds(2))
        return figures


def huge_pages_costs() -> Rows:
    yield ["Times are in µs", *(f"`{setting}`" for setting in SETTINGS)]
    starts = range(M, 46 * M, ITEMS_PER_POUR)
    pours = [commands(ADD["BF"], np.arange(at, at + ITEMS_PER_POUR), 100) for at in starts]
    columns = [costs(setting, pours) for setting in SETTINGS]
    for name in columns[0]:
        yield [name, *(column[name] for column in columns)]
