"""Dumps that run during adds, and chunks that are sent twice or across a change of settings."""

import contextlib

import pytest

from harness.wire import frame
from support import (
    assert_follows,
    bulk,
    chunks,
    digests,
    fields,
    load_chunks,
    needs,
    rate,
    refused,
    urls,
)

BLOOM_LAYOUTS = ["native1", "native2", "redisbloom", "valkey"]


def dump_during(server, key, items):
    """The header from before these items were added, and the other chunks from after."""
    header = server("BF.SCANDUMP", key, 0)
    bulk(server, "BF.BULKADD", key, items)
    return [header, *chunks(server, "BF", key)[1:]]


@pytest.mark.any_server
@pytest.mark.parametrize("before", [0, 500_000])
@pytest.mark.parametrize("layout", BLOOM_LAYOUTS)
def test_a_copy_of_a_busy_filter_keeps_its_rate(start, layout, before):
    primary = start("--appendonly", "yes", tcp=True)
    replica = start().follow(primary)
    primary("BF.RESERVE", "k", 0.01, 1_000_000, "LAYOUT", layout)
    bulk(primary, "BF.BULKADD", "k", urls(before))
    *pairs, last = dump_during(primary, "k", urls(1_000_000, before))
    load_chunks(primary, "BF", "copy", pairs)
    primary("DEBUG", "RELOAD")
    load_chunks(primary, "BF", "copy", [last, last])
    assert primary("BF.CARD", "copy") == pytest.approx(primary("BF.CARD", "k"), rel=0.005)
    for key in ("k", "copy"):
        bulk(primary, "BF.BULKADD", key, urls(2_000_000, 1_000_000))
    # A grown `valkey` filter is above its target anyway.
    measured = rate(primary, "BF", "copy")
    assert measured <= (1.05 * rate(primary, "BF", "k") if layout == "valkey" else 0.01)
    estimate = float(fields(primary("BF.STATS", "copy"))["estimated_error_rate"])
    assert estimate == pytest.approx(measured, rel=0.15)
    assert_follows(replica, primary)
    # The replica comes first, since it cannot answer while it syncs with the restarted primary.
    assert digests(replica) == digests(primary.restart())


@pytest.mark.parametrize("layout", ["redisbloom", "valkey"])
def test_the_count_reaches_replicas_in_another_modules_commands(start, layout):
    primary = start(load=["layout", layout], tcp=True)
    replica = start().follow(primary)
    primary("BF.RESERVE", "k", 0.01, 10_000)
    load_chunks(primary, "BF", "copy", dump_during(primary, "k", urls(8000)))
    assert primary("BF.CARD", "copy") == pytest.approx(8000, rel=0.02)
    assert_follows(replica, primary)


def test_a_copy_of_a_busy_table_keeps_its_rate(server):
    bulk(server, "BF.BULKADD", "k", urls(100_000))
    load_chunks(server, "BF", "copy", dump_during(server, "k", urls(600_000, 100_000)))
    bulk(server, "BF.BULKADD", "copy", urls(1_500_000, 600_000))
    assert rate(server, "BF", "copy") <= 0.01
    assert b"0" not in bulk(server, "BF.BULKEXISTS", "copy", urls(100_000))


@pytest.mark.parametrize("target", [0.25, 0.01, 1e-9])
def test_a_copy_of_an_idle_redisbloom_filter_keeps_its_count(server, target):
    for capacity in (1, 10, 100, 3000, 200_000):
        for items in (1, capacity // 3, capacity * 9 // 10, 2 * capacity):
            server("DEL", "k", "copy")
            server("BF.RESERVE", "k", target, capacity, "LAYOUT", "redisbloom")
            bulk(server, "BF.BULKADD", "k", urls(items))
            load_chunks(server, "BF", "copy", chunks(server, "BF", "k"))
            assert digests(server)[b"copy"] == digests(server)[b"k"]


@pytest.mark.parametrize("layout", BLOOM_LAYOUTS)
def test_a_stream_that_raised_no_count_replays_whole(start, layout):
    """RedisBloom and earlier releases let such a copy fill past its capacity."""
    source, server = start(), start("--appendonly", "yes")
    source("BF.RESERVE", "k", 1e-6, 1000, "NONSCALING", "LAYOUT", layout)
    commands = [["BF.LOADCHUNK", "copy", *pair] for pair in dump_during(source, "k", urls(900))]
    commands.append(["BF.MADD", "copy", *urls(1800, 900)])
    server.kill()
    path = max(server.folder.rglob("*.aof"), key=lambda it: "incr" in it.name)
    path.write_bytes(b"".join(map(frame, commands)))
    assert b"0" not in bulk(server.start(), "BF.BULKEXISTS", "copy", urls(1800))


@pytest.mark.parametrize("items", [50, 5000])
@pytest.mark.parametrize(
    "creation",
    [
        *(f"BF.RESERVE k 0.01 100 LAYOUT {layout}" for layout in BLOOM_LAYOUTS),
        "BF.RESERVE k 0.01 1000000",
        "BF.RESERVE k 0.01 100 WINDOW 600",
        "CF.RESERVE k 1000",
        "CF.RESERVE k 1000000",
        "CF.RESERVE k 1000 LAYOUT redisbloom",
    ],
)
def test_every_chunk_may_be_sent_twice(server, creation, items):
    family = creation[:2]
    server(*creation.split())
    bulk(server, f"{family}.BULKADD", "k", urls(items))
    header, *data = chunks(server, family, "k")
    # RedisBloom refuses a second header, and so does its layout.
    load_chunks(server, family, "copy", [header] * (1 if "redisbloom" in creation else 2))
    load_chunks(server, family, "copy", [pair for pair in data for _ in range(2)] + data)
    assert digests(server)[b"copy"] == digests(server)[b"k"]


def test_a_complete_filter_refuses_the_chunks_of_another(server):
    for key, items in [("k", "abc"), ("empty", ""), ("earlier", "a"), ("other", "xyz")]:
        server("BF.RESERVE", key, 0.01, 100)
        bulk(server, "BF.BULKADD", key, map(str.encode, items))
    before, (_, last) = digests(server), chunks(server, "BF", "k")
    for key in ("empty", "earlier", "other"):
        assert refused(server.ask("BF.LOADCHUNK", key, *last), "already complete")
    assert digests(server) == before


def build(server, key, items):
    server("BF.RESERVE", key, 0.01, 1_000_000)
    bulk(server, "BF.BULKADD", key, [b"the same first item", *items])


@pytest.mark.parametrize("is_pooled", [False, True])
@pytest.mark.parametrize(
    "replacement", ["RENAME next k", "COPY next k REPLACE", "BF.MERGE k 1 next"]
)
def test_a_dump_across_a_fuller_rebuild_is_refused(server, replacement, is_pooled):
    build(server, "k", urls(1000))
    if "MERGE" in replacement:
        server("BF.MERGE", "k", 1, "k")
    build(server, "next", urls(3000, 1000))
    iterator, header = server("BF.SCANDUMP", "k", 0)
    server("BF.LOADCHUNK", "copy", iterator, header)
    server(*replacement.split())
    with contextlib.closing(server.connect()) as other:
        if not is_pooled:
            other("BF.SCANDUMP", "k", 0)
        chunk = (other if is_pooled else server)("BF.SCANDUMP", "k", iterator)
    assert refused(server.ask("BF.LOADCHUNK", "copy", *chunk), "changed while")
    load_chunks(server, "BF", "again", chunks(server, "BF", "k"))
    assert digests(server)[b"again"] == digests(server)[b"k"]


@pytest.mark.parametrize("switch_after", [1, 2])
@pytest.mark.parametrize(("before", "after"), [("valkey", "native"), ("native", "valkey")])
@needs(7, 0)
def test_a_valkey_filter_reaches_replicas_whole_if_the_layout_changes_in_mid_load(
    start, before, after, switch_after
):
    primary = start("--appendonly", "yes", load=["layout", before], tcp=True)
    replica = start().follow(primary)
    primary("BF.RESERVE", "k", 0.01, 1_000_000, "LAYOUT", "valkey")
    bulk(primary, "BF.BULKADD", "k", urls(10_000))
    pairs = chunks(primary, "BF", "k")
    load_chunks(primary, "BF", "copy", pairs[:switch_after])
    primary("CONFIG", "SET", "bf.layout", after)
    load_chunks(primary, "BF", "copy", pairs[switch_after:])
    assert_follows(replica, primary)
    assert b"0" not in bulk(replica, "BF.BULKEXISTS", "copy", urls(10_000))
    assert digests(replica) == digests(primary.restart())


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_a_valkey_load_across_a_restart_ends_whole_or_in_an_error(start, is_rewritten):
    primary = start("--appendonly", "yes", load=["layout", "valkey"], tcp=True)
    replica = start().follow(primary)
    primary("BF.RESERVE", "k", 0.01, 1_000_000)
    bulk(primary, "BF.BULKADD", "k", urls(10_000))
    header, *data = chunks(primary, "BF", "k")
    load_chunks(primary, "BF", "copy", [header])
    if is_rewritten:
        primary.rewrite_aof()
    primary.restart()
    replies = [primary.ask("BF.LOADCHUNK", "copy", *pair) for pair in data]
    assert set(replies) == {"OK" if is_rewritten else "ERR not found"}
    assert_follows(replica, primary)
    assert digests(replica).get(b"copy") == (digests(replica)[b"k"] if is_rewritten else None)
    assert digests(replica) == digests(primary.restart())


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


def test_an_empty_native_filter_has_a_dump(server):
    server("CF.RESERVE", "c", 500, "BUCKETSIZE", 3, "MAXITERATIONS", 9)
    load_chunks(server, "CF", "copy", chunks(server, "CF", "c"))
    assert server("CF.INFO", "copy") == server("CF.INFO", "c")
