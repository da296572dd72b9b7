"""Windows, merges and `STATS` for Top-K, count-min and t-digest. `tests/` has their accuracy."""

import time

import pytest

from harness.payload import sealed
from harness.server import api_version
from harness.wire import Error, frame
from support import (
    FUTURE_MS,
    SKETCHES,
    addition,
    answers,
    assert_follows,
    creation,
    digests,
    fields,
    refused,
)

pytestmark = pytest.mark.parametrize("family", SKETCHES)


def create(server, family, key, options="WINDOW 4000"):
    return server.ask(*creation(family, key), *options.split())


def stats(server, family, key):
    return fields(server(f"{SKETCHES[family]}.STATS", key))


def advance(server, family, key, step):
    """Each step is a slice of 1,000 seconds, so that real time opens none."""
    server(f"{SKETCHES[family]}.ADVANCE", key, FUTURE_MS + 1_000_000 * step)


def merge(server, family, destination, *sources):
    return server.ask(f"{SKETCHES[family]}.MERGE", destination, len(sources), *sources)


def reads(server, family, key):
    """Every read that tells of its events, for items and values below 8."""
    commands = {
        "topk": ["LIST {} WITHCOUNT", "QUERY {} 0 1 2 3 4 5 6 7", "COUNT {} 0 1 2 3 4 5 6 7"],
        "cms": ["QUERY {} 0 1 2 3 4 5 6 7", "INFO {}"],
        "tdigest": [
            *("MIN {}", "MAX {}", "QUANTILE {} 0 0.3 1", "CDF {} 3 5", "TRIMMED_MEAN {} 0 1"),
            *("RANK {} 4", "REVRANK {} 4", "BYRANK {} 2", "BYREVRANK {} 2"),
        ],
    }
    replies = [server(*f"{SKETCHES[family]}.{it}".format(key).split()) for it in commands[family]]
    return [*replies, stats(server, family, key)["total"]]


def fill(server, family, key, steps):
    """In step `n`, item `n` comes `n` + 1 times."""
    for step in steps:
        if stats(server, family, key)["window"]:
            advance(server, family, key, step)
        server(*addition(family, key, [step] * (step + 1)))


def plain_reads(server, family, steps):
    server("DEL", "model")
    create(server, family, "model", "")
    fill(server, family, "model", steps)
    return reads(server, family, "model")


def test_every_read_answers_for_the_window(server, family):
    create(server, family, "k")
    for step in range(13):
        advance(server, family, "k", step)
        fill(server, family, "k", [step] * (step < 8))
        live = range(max(0, step - 4), min(8, step + 1))
        assert reads(server, family, "k") == plain_reads(server, family, live)


def test_an_idle_key_empties_with_no_write(start, family):
    primary = start(tcp=True)
    replica, empty = start().follow(primary), plain_reads(primary, family, [])
    create(primary, family, "k", "WINDOW 1 SLICES 5")
    began = time.time()
    primary(*addition(family, "k", [1, 2, 2]))
    added, before = time.time(), digests(primary)
    while (asked := time.time()) and stats(primary, family, "k")["total"]:
        assert asked < added + 1.21
        time.sleep(0.02)
    assert time.time() > began + 1
    assert reads(primary, family, "k") == reads(replica, family, "k") == empty
    assert digests(primary) == digests(replica) == before


def test_a_replay_keeps_events_in_the_slices_that_they_had(start, family):
    primary = start("--appendonly", "yes", tcp=True)
    replica = start(load=["simd", "no", "layout", "redisbloom", "max-key-bytes", 1]).follow(primary)
    create(primary, family, "k", "SLICES 60 EX 1000 WINDOW 1")
    for step in range(30):
        primary(*addition(family, "k", range(step, 9 * step + 1)))
        time.sleep(0.004)
        if step == 15:
            late = start().follow(primary)
    for copy in (replica, late):
        assert_follows(copy, primary)
        assert copy("TTL", "k") > 900
    log = b"".join(path.read_bytes() for path in primary.folder.rglob("*.aof"))
    assert frame(["WINDOW", 1, "SLICES", 60, "LAYOUT", "native1"])[4:] in log
    assert 5 < log.count(b".ADVANCE") <= 30
    expected = digests(primary)
    assert digests(primary.restart()) == expected


@pytest.mark.parametrize("route", ["rdb", "preamble", "no preamble"])
def test_every_route_keeps_it_to_the_byte(start, family, route):
    preamble = ["--aof-use-rdb-preamble", "yes" if route == "preamble" else "no"]
    server, target = (
        start("--appendonly", "no" if route == "rdb" else "yes", *preamble),
        start(tcp=True),
    )
    for key in ("empty", "k"):
        create(server, family, key)
    for step in range(7):
        advance(server, family, "k", step)
        server(*addition(family, "k", range(50 * step, 200 * step + 1)))
    expected = digests(server)
    server("SAVE") if route == "rdb" else server.rewrite_aof()
    assert digests(server) == digests(server.restart()) == expected
    server("COPY", "k", "copied")
    server("RESTORE", "restored", 0, server("DUMP", "k"))
    server("MIGRATE", "127.0.0.1", target.port, "k", 0, 5000, "COPY")
    for where, key in [(server, "k"), (server, "copied"), (server, "restored"), (target, "k")]:
        advance(where, family, key, 8)
        where(*addition(family, key, range(700, 1000)))
        assert digests(where)[key.encode()] == digests(server)[b"k"]
    assert (
        server("TYPE", "k")
        == {"topk": "rbloom-TK", "cms": "rbloom-CM", "tdigest": "rbloom-TD"}[family]
    )
    assert server.info("bf")[f"bf_{family}_native_keys"] == "4"
    for version in (0, 2):
        value = bytearray(server("DUMP", "k")[:-10])
        value[9] = version
        assert isinstance(server.ask("RESTORE", "other", 0, sealed(bytes(value))), Error)


def test_merges_go_slice_by_slice_and_reach_replicas(start, family):
    primary = start("--appendonly", "yes", tcp=True)
    replica = start().follow(primary)
    for key, steps in {"a": [0, 2, 4], "b": [1, 3, 5], "like": []}.items():
        create(primary, family, key)
        fill(primary, family, key, steps)
    primary("EXPIRE", "like", 1000)
    for key in ("new", "like"):
        assert merge(primary, family, key, "a", "b") == "OK"
        for step in range(5, 11):
            advance(primary, family, key, step)
            assert reads(primary, family, key) == plain_reads(primary, family, range(step - 4, 6))
    assert_follows(replica, primary)
    assert replica("TTL", "like") > 900
    expected = digests(primary)
    assert digests(primary.restart()) == expected


def test_a_plain_destination_gets_the_present_window(pair, family):
    primary, replica = pair
    create(primary, family, "w", "WINDOW 4000 LAYOUT native")
    create(primary, family, "d", "")
    fill(primary, family, "w", range(7))
    assert merge(primary, family, "d", "w") == "OK"
    assert reads(primary, family, "d") == plain_reads(primary, family, range(2, 7))
    # A Top-K's destination is always replaced.
    assert stats(primary, family, "d")["window"] == (4000 if family == "topk" else None)
    assert_follows(replica, primary)


def test_plain_sources_merge_too(pair, family):
    primary, replica = pair
    for key, steps in {"a": [0, 2, 7], "b": [2, 3], "d": []}.items():
        create(primary, family, key, "EX 1000")
        fill(primary, family, key, steps)
    assert merge(primary, family, "d", "a", "b") == "OK"
    assert reads(primary, family, "d") == plain_reads(primary, family, [0, 2, 2, 3, 7])
    assert primary("TYPE", "d") in ("TopK-TYPE", "CMSk-TYPE", "TDIS-TYPE")
    assert_follows(replica, primary)
    assert replica("TTL", "d") > 900 and replica("TTL", "a") > 900
    assert isinstance(merge(primary, family, "new", "a"), Error) == (family == "cms")


def test_unlike_sources_are_told_how_they_differ(server, family):
    create(server, family, "k")
    server("SET", "text", "x")
    for options, how in {
        "WINDOW 5": "length",
        "WINDOW 4000 SLICES 5": "slices",
        "": "has none",
    }.items():
        server("DEL", "other")
        create(server, family, "other", options)
        before = digests(server)
        assert refused(merge(server, family, "new", "k", "other"), how)
        if family != "topk":
            assert refused(merge(server, family, "k", "other"), how)
        assert digests(server) == before
    assert refused(merge(server, family, "new", "k", "missing"), "does not exist")
    assert refused(merge(server, family, "new", "k", "text"), "WRONGTYPE")
    assert refused(merge(server, family, "text", "k"), "WRONGTYPE")


def test_stats(start, family):
    server = start(load=["sparse", "no"])
    for key, options in {"plain": "", "windowed": "WINDOW 60000 SLICES 6"}.items():
        create(server, family, key, options)
        fill(server, family, key, [3, 12])
    error = {"topk": 1 / 50, "cms": 2 / 200, "tdigest": 1 / 20}[family]
    for key, expected in {
        "plain": [b"redisbloom", None, None, 17, error, None, None],
        "windowed": [b"native", 60_000, 6, 17, error, FUTURE_MS + 10_000_000, 1],
    }.items():
        found = stats(server, family, key)
        assert found.pop("bytes") == pytest.approx(server("MEMORY", "USAGE", key), rel=0.25)
        assert list((found | {"error": float(found["error"])}).values()) == expected
    assert refused(server.ask(f"{SKETCHES[family]}.STATS", "missing"), "does not exist")


def test_four_slices_take_at_most_six_times_the_memory(start, family):
    server, ratios = start("--lazyfree-lazy-user-del", "no", load=["sparse", "no"]), []
    # Or deleting the last key would free the server's own table too.
    server("SET", "other", "x")
    for size in [1, 3, 10, 37, 100, 128, 160, 1000]:
        sizes = {"topk": [size], "cms": [20 * size, 5], "tdigest": ["COMPRESSION", size]}[family]
        charges = []
        for options in ([], ["WINDOW", 4000]):
            server(creation(family, "k")[0], "k", *sizes, *options)
            for step in range(5):
                if options:
                    advance(server, family, "k", step)
                server(*addition(family, "k", range(9 * size)))
            answers(server, family, "k", [1])
            usage = server("MEMORY", "USAGE", "k")
            charges.append(server.freed_by_deleting("k"))
            assert usage == pytest.approx(charges[-1], rel=0.03, abs=100)
        ratios.append(charges[1] / charges[0])
    print(f"{min(ratios):.2f} to {max(ratios):.2f} times")
    assert max(ratios) <= 6


def test_limits_count_every_slice(start, family):
    server = start(load=["max-key-bytes", "50kb"])
    assert create(server, family, "k") == "OK"
    assert refused(create(server, family, "large", "WINDOW 4000 SLICES 60"), "OOM")
    free = start()
    create(free, family, "large", "WINDOW 4000 SLICES 60")
    assert isinstance(server.ask("RESTORE", "large", 0, free("DUMP", "large")), Error)
    before = digests(server)
    bad = {"topk": ["x" * 60_000], "cms": ["a", -1], "tdigest": ["inf"]}[family]
    assert isinstance(server.ask(*addition(family, "k", []), *bad), Error)
    assert digests(server) == before


def test_wrong_options_change_nothing(start, family):
    server = start()
    for options, error in {
        "WINDOW": "wrong number",
        "WINDOW 5 SLICES": "wrong number",
        "WINDOW 5 BOGUS 1": "wrong number",
        "WINDOW 0": "bad window",
        "WINDOW 1.5": "bad window",
        "WINDOW 4294967296": "bad window",
        "WINDOW 5 SLICES 0": "bad slices",
        "WINDOW 5 SLICES 61": "bad slices",
        "SLICES 4": "need WINDOW",
        "EX 0": "expire time",
        "WINDOW 5 LAYOUT redisbloom": "cannot honour WINDOW",
    }.items():
        assert refused(create(server, family, "k", options), error), options
    assert refused(
        create(start(load=["layout", "redisbloom"]), family, "k"), "cannot honour WINDOW"
    )
    assert server("DBSIZE") == 0
    create(server, family, "plain", "")
    create(server, family, "k", "window 4294967295 slices 1")
    before, command = digests(server), f"{SKETCHES[family]}.ADVANCE"
    for words, error in [
        (["plain", 5], "no window"),
        (["k", -1], "bad time"),
        (["k", 10**15], "century"),
    ]:
        assert refused(server.ask(command, *words), error)
    assert server(command, "k", 0) == "OK" and digests(server) == before


def test_a_reset_takes_the_clock_back(pair, family):
    primary, replica = pair
    for key in ("used", "new"):
        create(primary, family, key, "WINDOW 4000 LAYOUT native")
    fill(primary, family, "used", range(8))
    primary(f"{SKETCHES[family]}.RESET", "used")
    assert digests(primary)[b"used"] == digests(primary)[b"new"]
    primary(*addition(family, "used", [1]))
    assert stats(primary, family, "used")["time"] == pytest.approx(
        1000 * time.time(), abs=1_060_000
    )
    assert_follows(replica, primary)


@pytest.mark.skipif(api_version() >= (7, 0), reason="only Redis 6.2 sends scripts whole")
def test_a_script_that_is_sent_whole_cannot_use_the_clock(start, family):
    server = start("--lua-replicate-commands", "no")
    create(server, family, "k")
    before = digests(server)
    for command in [
        [*creation(family, "new"), "WINDOW", 4],
        [*creation(family, "new"), "EX", 4],
        addition(family, "k", [1]),
        [f"{SKETCHES[family]}.MERGE", "new", 1, "k"],
    ]:
        reply = server.ask("EVAL", "return redis.call(unpack(ARGV))", 0, *command)
        assert refused(reply, "lua-replicate-commands")
    assert digests(server) == before
