"""`native2`: Bloom filters whose size follows their items, by every route through a server."""

import random
import threading

import pytest

from harness.server import Server, wait_for
from support import (
    FULL,
    assert_follows,
    bulk,
    chunks,
    digests,
    fields,
    linux_only,
    load_chunks,
    needs,
    rate,
    refused,
    tool,
    urls,
)


def stats(server, key, family="BF"):
    return fields(server(f"{family}.STATS", key))


def add_random(server, key, count, draws):
    for start in range(0, count, 10**6):
        last = draws.randbytes(8 * min(10**6, count - start))
        server("BF.BULKADD", key, "WIDTH", 8, last)
    return last


@pytest.fixture
def metered(start):
    server = start("--lazyfree-lazy-user-del", "no")
    if not server.info("memory")["mem_allocator"].startswith("jemalloc"):
        pytest.skip("sizes are fitted to jemalloc")
    return server


@pytest.mark.parametrize(("target", "bits"), [(0.01, 18), (1e-6, 35)])
def test_a_default_filter_is_charged_little_at_every_size(metered, target, bits):
    draws = random.Random(40)
    for count in [10_000, 11_800, 17_000, 23_600, 100_000, 750_000] + [10**7, 10**8] * FULL:
        metered("BF.RESERVE", "k", target, 100)
        last = add_random(metered, "k", count, draws)
        assert b"0" not in metered("BF.BULKEXISTS", "k", "WIDTH", 8, last)
        assert rate(metered, "BF", "k", 50_000) <= max(target, 2 / 50_000)
        usage, charged = metered("MEMORY", "USAGE", "k"), metered.freed_by_deleting("k")
        print(f"{count} items at {target}: {8 * charged / count:.2f} bits, usage {usage / charged}")
        assert 8 * charged <= bits * count
        assert usage == pytest.approx(charged, rel=0.03)


@linux_only
def test_a_grown_filter_has_little_resident_memory_at_every_size(metered):
    draws = random.Random(46)
    empty = metered.resident_bytes()
    for count in range(10_000, (10**8 if FULL else 7 * 10**6) + 1, 10_000):
        add_random(metered, "k", 10_000, draws)
        if count >= 5 * 10**6 and count % 250_000 == 0:
            assert 8 * (metered.resident_bytes() - empty) <= 18 * count


def test_a_little_too_many_items_cost_a_little(metered):
    metered("BF.RESERVE", "k", 0.001, 1_000_000)
    add_random(metered, "k", 1_050_000, random.Random(41))
    bits = 8 * metered.freed_by_deleting("k") / 1_050_000
    print(f"{bits:.2f} bits an item")
    assert bits <= 16.5


@pytest.mark.parametrize("version", ["native1", "native2"])
def test_a_filter_is_charged_what_it_uses(metered, version):
    ratios = []
    for step in range(120):
        metered("BF.RESERVE", "k", 0.01, int(195_000 * 1.013**step), "LAYOUT", version)
        add_random(metered, "k", 300, random.Random(step))
        [size] = metered("BF.INFO", "k", "SIZE")
        ratios.append(metered.freed_by_deleting("k") / size)
    metered("BF.RESERVE", "k", 0.01, 100, "LAYOUT", version)
    add_random(metered, "k", 300_000, random.Random(42))
    metered("COPY", "k", "copied")
    metered("RESTORE", "restored", 0, metered("DUMP", "k"))
    [size] = metered("BF.INFO", "k", "SIZE")
    ratios += [metered.freed_by_deleting(key) / size for key in ("k", "copied", "restored")]
    print(f"at most {max(ratios):.4f}")
    assert min(ratios) > 0.99 and max(ratios) <= 1.03


@pytest.mark.parametrize(("setting", "version"), [("native", 2), ("native1", 1), ("native2", 2)])
def test_the_version_is_chosen_once_and_reaches_replicas(start, setting, version):
    primary = start(load=["layout", setting], tcp=True)
    replica = start(load=["layout", "native" if version == 1 else "native1"]).follow(primary)
    primary("BF.MADD", "default", *range(2000))
    primary("BF.INSERT", "window", "WINDOW", 60, "ITEMS", *range(2000))
    primary("BF.INSERT", "old", "LAYOUT", "native1", "ITEMS", *range(2000))
    primary("CF.ADD", "cuckoo", "a")
    assert_follows(replica, primary)
    expected = {"default": version, "window": version, "old": 1}
    assert {key: stats(replica, key)["format_version"] for key in expected} == expected
    assert {(replica("TYPE", it), stats(replica, it)["layout"]) for it in expected} == {
        ("rbloom-BF", b"native")
    }
    assert stats(replica, "cuckoo", "CF")["format_version"] == 1


@needs(7, 0)
def test_native1_survives_a_config_rewrite(start):
    server = start(config="")
    server("CONFIG", "SET", "bf.layout", "native1")
    server("CONFIG", "REWRITE")
    server.restart(from_config=True)("BF.ADD", "k", "a")
    assert stats(server, "k")["format_version"] == 1


def test_a_merge_takes_the_first_sources_version(server):
    for version in (1, 2):
        server("BF.INSERT", version, "LAYOUT", f"native{version}", "ITEMS", version)
    for first, second in [(1, 2), (2, 1)]:
        server("BF.MERGE", "both", 2, first, second)
        assert stats(server, "both")["format_version"] == first
        assert server("BF.MEXISTS", "both", 1, 2) == [1, 1]
    server("BF.MADD", 2, *range(200))
    assert refused(server.ask("BF.MERGE", "both", 2, 1, 2), "source 2: it has grown")


def test_operators_can_find_filters_that_outgrew_their_plan(server):
    def counts():
        info = server.info("bf")
        return int(info["bf_filters_past_capacity"]), int(info["bf_refusals"])

    server("BF.RESERVE", "b", 1e-9, 10)
    server("CF.RESERVE", "c", 10)
    server("BF.MADD", "b", *range(10))
    assert counts() == (0, 0)
    server("BF.ADD", "b", "one more")
    server("CF.INSERT", "c", "ITEMS", *range(30))
    server("COPY", "b", "copy")
    assert counts() == (3, 0)
    assert server("BF.STATS", "b")[-4:] == ["reserved_capacity", 10, "format_version", 2]
    assert server("CF.STATS", "c")[-4:] == ["reserved_capacity", 10, "format_version", 1]
    server("BF.RESET", "b")
    server("DEL", "c")
    server.ask("BF.INSERT", "full", "CAPACITY", 1, "NONSCALING", "ITEMS", "a", "b")
    server.ask("BF.RESERVE", "huge", 0.01, 2**40)
    assert counts() == (1, 2)


@pytest.mark.parametrize("route", ["rdb", "rewritten aof"])
def test_a_dump_under_adds_survives_restarts_while_it_loads(start, route):
    source, target = start(), start("--aof-use-rdb-preamble", "no", tcp=True)
    if route != "rdb":
        target.args += ["--appendonly", "yes"]
        target.restart()
    source("BF.RESERVE", "b", 1e-12, 100)
    bulk(source, "BF.BULKADD", "b", urls(200_000))
    iterator, added, waits = 0, 200_000, []
    while (pair := source("BF.SCANDUMP", "b", iterator))[0]:
        if iterator:
            waits.append(target.ask("BF.EXISTS", "b", "a"))
        load_chunks(target, "BF", "b", [pair] if iterator < 2**46 else [pair, pair])
        before = digests(target)
        target("SAVE") if route == "rdb" else target.rewrite_aof()
        assert digests(target.restart()) == before
        bulk(source, "BF.BULKADD", "b", urls(added + 40_000, added))
        iterator, added = pair[0], added + 40_000
    assert len(waits) > 3 and all(refused(it, "still loading") for it in waits)
    assert b"0" not in bulk(target, "BF.BULKEXISTS", "b", urls(200_000))
    replica = start().follow(target)
    bulk(target, "BF.BULKADD", "b", urls(added))
    assert_follows(replica, target)


def test_pull_reads_a_growing_table_from_a_replica(start, tmp_path):
    primary = start(tcp=True)
    bulk(primary, "BF.BULKADD", "b", urls(600_000))
    replica, done = start().follow(primary), threading.Event()

    def add():
        link, draws = primary.connect(), random.Random(43)
        while not done.is_set():
            link("BF.BULKADD", "b", "WIDTH", 8, draws.randbytes(800))

    adder = threading.Thread(target=add)
    adder.start()
    try:
        tool("pull", "b", "-o", tmp_path / "f", "--server", f"unix://{replica.socket}")
    finally:
        done.set()
        adder.join()
    assert tool("filter", "--count", tmp_path / "f", stdin=b"\n".join(urls(600_000))) == b"600000\n"


def test_the_tool_makes_either_version(server, tmp_path):
    url, lines = f"unix://{server.socket}", b"\n".join(urls(3000))
    for key, options, version in [("new", [], 2), ("old", ["--layout", "native1"], 1)]:
        tool("build", "-o", tmp_path / key, "--capacity", 100, *options, stdin=lines)
        tool("push", tmp_path / key, "pushed", "--server", url)
        tool("add", key, "--capacity", 100, *options, "--server", url, stdin=lines)
        assert stats(server, key)["format_version"] == version
        assert digests(server)[b"pushed"] == digests(server)[key.encode()]


def test_limits_stop_a_table_and_replicas_agree(start):
    primary = start(load=["max-key-bytes", "100kb"], tcp=True)
    replica, items = start(load=["max-key-bytes", "1kb"]).follow(primary), list(urls(60_000))
    answers = primary.ask("BF.MADD", "b", *items)
    accepted = [item for item, it in zip(items, answers, strict=True) if it in (0, 1)]
    assert refused(answers[-1], "max-key-bytes") or refused(answers[-2], "max-key-bytes")
    assert 98 * 1024 < primary("BF.INFO", "b", "SIZE")[0] <= 100 * 1024
    assert b"0" not in bulk(primary, "BF.BULKEXISTS", "b", accepted)
    assert_follows(replica, primary)
    dump = chunks(primary, "BF", "b")
    for limit, refused_at in [("50kb", 0), ("90kb", len(dump) - 1)]:
        target = start(load=["max-key-bytes", limit])
        load_chunks(target, "BF", "b", dump[:refused_at])
        assert refused(target.ask("BF.LOADCHUNK", "b", *dump[refused_at]), "max-key-bytes")


def test_a_large_table_is_freed_in_the_background(server):
    add_random(server, "b", 600_000, random.Random(44))
    server("UNLINK", "b")
    wait_for(lambda: int(server.info("memory")["lazyfreed_objects"]) == 1, "the lazy free")


def test_defragmentation_moves_pages_and_changes_nothing():
    eager = ["--active-defrag-ignore-bytes", 1, "--active-defrag-threshold-lower", 0]
    with Server(*eager, "--active-defrag-max-scan-fields", 10, "--hz", 100) as server:
        server.start()
        draws = random.Random(45)
        # Only a table that is too small for slabs has pages to move.
        for _ in range(50):
            for key in "ab":
                add_random(server, key, 10_000, draws)
        server("DEL", "b")
        before = digests(server)
        if server.ask("CONFIG", "SET", "activedefrag", "yes") != "OK":
            pytest.skip("this server cannot defragment")
        wait_for(lambda: int(server.info("bf")["bf_bloom_defrag_hits"]) > 500, "pages to move")
        assert digests(server) == before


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
