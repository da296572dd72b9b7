"""Faults that people reported against RedisBloom and valkey-bloom.

Loaders that trust their input are in `test_hostile_input.py`.
"""

import pytest

from support import (
    addition,
    assert_follows,
    bulk,
    chunks,
    creation,
    digests,
    fields,
    linux_only,
    load_chunks,
    populate,
    rate,
    refused,
    urls,
)


def test_degenerate_size(laid_out):
    laid_out("BF.RESERVE", "b", 0.99, 3, "NONSCALING")
    assert laid_out("BF.ADD", "b", "a") == laid_out("BF.EXISTS", "b", "a") == 1


def test_allocation_past_maxmemory(laid_out):
    laid_out("CONFIG", "SET", "maxmemory", "1gb")
    assert laid_out.ask("BF.RESERVE", "b", 0.01, 2**30).startswith("OOM")
    assert laid_out("SET", "a", "b") == "OK"


def test_capacity_beyond_32_bits(server):
    server("BF.RESERVE", "b", 0.01, 5_000_000_000)
    assert server("BF.ADD", "b", "a") == 1
    assert server("BF.MEXISTS", "b", "a", "b") == [1, 0]
    assert 6.5e9 < server("BF.INFO", "b", "SIZE")[0] <= server("MEMORY", "USAGE", "b") < 8e9
    assert int(server.info("memory")["used_memory_rss"]) < 100e6


@pytest.mark.parametrize(
    ("reserve", "items", "target"),
    [("0.001 10", 100_000, 0.001), ("0.01 100 EXPANSION 1", 200_000, 0.01)],
)
def test_rate_after_a_small_start(server, reserve, items, target):
    server("BF.RESERVE", "b", *reserve.split())
    assert len(bulk(server, "BF.BULKADD", "b", urls(items))) == items
    assert b"0" not in bulk(server, "BF.BULKEXISTS", "b", urls(items))
    # Four standard deviations of sampling error.
    assert rate(server, "BF", "b", 200_000) <= target + 4 * (target / 200_000) ** 0.5


def test_half_applied_batch(pair):
    primary, replica = pair
    reply = primary("BF.INSERT", "b", "CAPACITY", 3, "NONSCALING", "ITEMS", *"abcde")
    assert reply == [1, 1, 1, "ERR non scaling filter is full"]
    assert_follows(replica, primary)


@pytest.mark.parametrize("route", ["rdb", "aof", "rewritten aof"])
@pytest.mark.parametrize("sent", [1, 2])
@pytest.mark.parametrize(("family", "reserve"), [("BF", [0.01, 10**6]), ("CF", [10**6])])
def test_half_loaded_dump(start, family, reserve, sent, route):
    server = start(
        "--appendonly", "no" if route == "rdb" else "yes", "--aof-use-rdb-preamble", "no"
    )
    server(f"{family}.RESERVE", "whole", *reserve)
    bulk(server, f"{family}.BULKADD", "whole", urls(50_000))
    dump = chunks(server, family, "whole")
    load_chunks(server, family, "copy", dump[:sent])
    {"rdb": lambda: server("SAVE"), "aof": list, "rewritten aof": server.rewrite_aof}[route]()
    server.restart()
    for command in (
        "EXISTS copy a",
        "MEXISTS copy a",
        "ADD copy a",
        "INFO copy",
        "BULKEXISTS copy LINES a",
    ):
        assert refused(server.ask(*f"{family}.{command}".split()), "still loading")
    load_chunks(server, family, "copy", dump[sent:])
    assert digests(server)[b"copy"] == digests(server)[b"whole"]


@pytest.mark.parametrize(("capacity", "size"), [(16_000_000, 10_000_000), (50_000, 1000)])
def test_chunks_cut_by_another_tool(server, capacity, size):
    server("BF.RESERVE", "b", 0.01, capacity, "LAYOUT", "redisbloom")
    bulk(server, "BF.BULKADD", "b", urls(20_000))
    header, *pieces = chunks(server, "BF", "b")
    data = b"".join(piece for _, piece in pieces)
    recut = [
        (min(at + size, len(data)) + 1, data[at : at + size]) for at in range(0, len(data), size)
    ]
    load_chunks(server, "BF", "copy", [header, *recut])
    assert digests(server)[b"copy"] == digests(server)[b"b"]


def test_chunks_are_propagated(pair):
    primary, replica = pair
    primary("CF.INSERT", "c", "ITEMS", *urls(500))
    load_chunks(primary, "CF", "copy", chunks(primary, "CF", "c"))
    replica.catch_up(primary)
    assert replica("CF.MEXISTS", "copy", *urls(500)) == [1] * 500


def test_a_failed_write_makes_no_key(start, layout):
    primary = start(load=["layout", layout, "cf-max-expansions", 1], tcp=True)
    replica = start().follow(primary)
    assert primary.ask("CF.ADD", "c", "a") == "Maximum expansions reached"
    assert primary("EXISTS", "c") == 0
    assert_follows(replica, primary)


def test_settings_do_not_leak_into_replay(start, layout):
    settings = ["cf-max-expansions", 100, "bf-initial-size", 7, "cf-initial-size", 8]
    primary = start(load=["layout", layout, "cf-expansion-factor", 1, *settings], tcp=True)
    replica = start().follow(primary)
    primary.link.pipeline(
        [f"{family}.ADD", family, url] for url in urls(500) for family in ("BF", "CF")
    )
    assert fields(primary("CF.INFO", "CF"))["Number of filters"] > 32
    assert_follows(replica, primary)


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


def test_an_empty_native_filter_has_a_dump(server):
    server("CF.RESERVE", "c", 500, "BUCKETSIZE", 3, "MAXITERATIONS", 9)
    load_chunks(server, "CF", "copy", chunks(server, "CF", "c"))
    assert server("CF.INFO", "copy") == server("CF.INFO", "c")


def test_top_k_items_are_any_bytes(laid_out):
    items = [b"", b"x\x00y", b"x\x00z"]
    laid_out("TOPK.RESERVE", "t", 3, 2000, 7, 0.9)
    laid_out("TOPK.ADD", "t", *items)
    laid_out("SAVE")
    assert sorted(laid_out.restart()("TOPK.LIST", "t")) == items


def test_large_increments_on_a_crowded_top_k(server):
    """Unit by unit these would be 70 billion trials. `make bench` times the increment."""
    server("TOPK.RESERVE", "t", 10, 8, 7, 0.9)
    pairs = [word for url in urls(50) for word in (url, 100_000)]
    assert {
        len(reply) for reply in server.link.pipeline([["TOPK.INCRBY", "t", *pairs]] * 2000)
    } == {50}
    assert server("TOPK.LIST", "t", "WITHCOUNT")[1] == 2000 * 100_000


def test_derived_state_survives_a_load(server):
    server("TOPK.RESERVE", "t", 1, 1, 1, 0.9)
    server("TOPK.ADD", "t", "a")
    server("SAVE")
    assert server.restart()("TOPK.INCRBY", "t", "b", 1000) == [b"a"]
    assert server("TOPK.LIST", "t") == [b"b"]


def test_size_counts_top_k_items(server):
    server("TOPK.RESERVE", "t", 5)
    before = server("MEMORY", "USAGE", "t")
    server("TOPK.ADD", "t", b"x" * 10**6)
    assert server("MEMORY", "USAGE", "t") >= before + 10**6


@pytest.mark.parametrize("family", ["bloom", "cuckoo", "topk", "cms", "tdigest"])
def test_a_write_is_signalled(laid_out, family):
    laid_out(*creation(family, "k"))
    laid_out("WATCH", "k")
    other = laid_out.connect()
    other(*addition(family, "k", [1]))
    other.close()
    assert laid_out.link.pipeline([["MULTI"], ["PING"], ["EXEC"]])[-1] is None


def test_a_rewrite_keeps_the_database(start, layout):
    server = start("--appendonly", "yes", "--aof-use-rdb-preamble", "no", load=["layout", layout])
    server("SELECT", 3)
    populate(server)
    before = digests(server)
    server.rewrite_aof()
    assert server.restart()("DBSIZE") == 0
    server("SELECT", 3)
    assert digests(server) == before
