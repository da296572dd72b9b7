"""What the native cuckoo filter promises, through a server."""

import random

import pytest

from support import FULL, bulk, fields, linux_only, rate, refused, urls

DEFAULT_RATE = 4 / 255
M = 10**6


def tables(server):
    return fields(server("CF.INFO", "k"))["Number of filters"]


@pytest.mark.parametrize(
    ("options", "bits", "target"), [([], 11.5, DEFAULT_RATE), (["ERROR", 0.0001], 22, 0.0001)]
)
def test_a_million_fit_one_small_table(server, options, bits, target):
    server("CF.RESERVE", "k", M, *options)
    bulk(server, "CF.BULKADD", "k", urls(M))
    assert tables(server) == 1
    assert 8 * server("MEMORY", "USAGE", "k") / M <= bits
    measured = rate(server, "CF", "k", 2 * M)
    assert measured <= target
    assert float(fields(server("CF.STATS", "k"))["estimated_error_rate"]) == pytest.approx(
        measured, rel=0.2
    )


def test_a_filter_that_was_never_reserved_keeps_its_rate(server):
    bulk(server, "CF.BULKADD", "k", urls(M))
    assert 8 * server("MEMORY", "USAGE", "k") / M <= 25
    items = 10 * M if FULL else M
    bulk(server, "CF.BULKADD", "k", urls(items, M))
    assert b"0" not in bulk(server, "CF.BULKEXISTS", "k", urls(items))
    measured = rate(server, "CF", "k", 2 * M)
    print(f"{items} items: a rate of {measured}")
    assert measured <= DEFAULT_RATE


def test_expansion_1_keeps_the_rate_up_to_the_last_table(server):
    server("CF.RESERVE", "k", 5000, "EXPANSION", 1)
    assert refused(
        server.ask("CF.BULKADD", "k", "LINES", b"\n".join(urls(200_000))), "Maximum expansions"
    )
    assert tables(server) == 32
    assert rate(server, "CF", "k", M) <= DEFAULT_RATE


@pytest.mark.parametrize("law", ["two to four times", "zipf"])
def test_repeats_take_no_slots(server, law):
    draws, distinct = random.Random(6), list(urls(100_000))
    copies = [
        draws.randint(2, 4) if law != "zipf" else 1 + 30_000 // rank for rank in range(1, 100_001)
    ]
    stream = [item for item, count in zip(distinct, copies, strict=True) for _ in range(count)]
    draws.shuffle(stream)
    for key, items in {"k": stream, "once": distinct}.items():
        server("CF.RESERVE", key, 100_000)
        bulk(server, "CF.BULKADD", key, items)
    assert tables(server) == 1
    further = server("MEMORY", "USAGE", "k") - server("MEMORY", "USAGE", "once")
    print(f"{further / sum(count > 1 for count in copies):.1f} bytes for each repeated item")
    assert further <= 24 * sum(count > 1 for count in copies)
    counts = server.link.pipeline(["CF.COUNT", "k", item] for item in distinct[::50])
    assert all(found >= count for found, count in zip(counts, copies[::50], strict=True))


@pytest.mark.parametrize("error", [0.2, 0.01, 0.001, 1e-6, 1e-12])
def test_a_rate_alone_gets_the_leanest_buckets(server, error):
    for size in range(1, 12):
        server("CF.RESERVE", size, 50_000, "ERROR", error, "BUCKETSIZE", size)
    server("CF.RESERVE", "k", 50_000, "ERROR", error)
    server("CF.INSERT", "inserted", "CAPACITY", 50_000, "ERROR", error, "ITEMS", "a")
    sizes = {
        key: fields(server("CF.INFO", key))["Size"] for key in [*range(1, 12), "k", "inserted"]
    }
    assert sizes["k"] == sizes["inserted"] <= min(sizes.values()) + 8  # Rounding to whole buckets.


@pytest.mark.parametrize("option", ["ERROR 0.01", "SEED 1"])
def test_the_redisbloom_layout_refuses_what_it_cannot_honour(server, option):
    for command in (
        f"CF.RESERVE k 100 {option} LAYOUT redisbloom",
        f"CF.INSERT k LAYOUT redisbloom {option} ITEMS a",
    ):
        assert refused(server.ask(*command.split()), "cannot honour")
    assert server("DBSIZE") == 0


def test_mdel_answers_for_each_item(laid_out):
    laid_out("CF.INSERT", "k", "CAPACITY", 100_000, "ITEMS", "a", "a", "b")
    assert laid_out("CF.MDEL", "k", "a", "c", "a", "a") == [1, 0, 1, 0]
    assert laid_out("CF.MEXISTS", "k", "a", "b") == [0, 1]
    assert laid_out.ask("CF.MDEL", "missing", "a") == "Not found"


def test_repeats_do_not_force_growth(server):
    server("CF.RESERVE", "c", 16384, "EXPANSION", 2)
    assert server("CF.INSERT", "c", "ITEMS", *["a"] * 1000) == [1] * 1000
    assert server("MEMORY", "USAGE", "c") < 64_000
    assert server("CF.COUNT", "c", "a") == 1000
    assert server("CF.MDEL", "c", *["a"] * 1001) == [1] * 1000 + [0]


@linux_only
def test_a_delete_does_not_walk_the_filter(server):
    """A walk would fault in its pages. `make bench` times the delete."""
    server("CF.RESERVE", "c", 100_000_000)
    server("CF.INSERT", "c", "ITEMS", *["a"] * 5)

    def page_faults():
        with open(f"/proc/{server.process.pid}/stat") as stat:
            return int(stat.read().rsplit(")", 1)[1].split()[7])

    before = page_faults()
    assert server("CF.MDEL", "c", *["a"] * 5) == [1] * 5
    assert page_faults() - before < 1000
    assert fields(server("CF.INFO", "c"))["Number of filters"] == 1


def test_compaction_loses_no_item(laid_out):
    laid_out("CF.RESERVE", "c", 1024, "EXPANSION", 2)
    laid_out("CF.INSERT", "c", "ITEMS", *urls(20_000))
    assert laid_out("CF.MDEL", "c", *urls(10_000)) == [1] * 10_000
    laid_out("CF.COMPACT", "c")
    assert laid_out("CF.MEXISTS", "c", *urls(20_000, 10_000)) == [1] * 10_000


def test_growth_by_zero(laid_out):
    laid_out("CF.RESERVE", "c", 4, "EXPANSION", 0)
    replies = dict(
        zip(urls(20), laid_out.link.pipeline(["CF.ADD", "c", url] for url in urls(20)), strict=True)
    )
    assert set(replies.values()) == {1, "Filter is full"}
    assert all(laid_out("CF.EXISTS", "c", url) for url, reply in replies.items() if reply == 1)
