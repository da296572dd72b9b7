"""What `BF.*` has beyond RedisBloom: seeds, layouts, windows, merges and stats."""

import time

import pytest

from support import FUTURE_MS, assert_follows, bulk, digests, fields, rate, refused, urls


def test_a_key_has_the_layout_that_it_asks_for(laid_out, layout):
    types = {"native": "rbloom-BF", "native1": "rbloom-BF", "RedisBloom": "MBbloom--"}
    for name, type_name in types.items():
        laid_out("BF.RESERVE", name, 0.01, 100, "LAYOUT", name)
        assert laid_out("TYPE", name) == type_name
    laid_out("BF.ADD", "default", "a")
    assert fields(laid_out("BF.STATS", "default"))["layout"] == layout.encode()


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("LAYOUT native3", "bad layout"),
        ("LAYOUT", "wrong number"),
        ("SEED -1", "bad seed"),
        ("SEED 1 LAYOUT redisbloom", "cannot honour SEED"),
        ("LAYOUT redisbloom WINDOW 5", "cannot honour WINDOW"),
        ("WINDOW 0", "bad window"),
        ("EX 0", "invalid expire time"),
        ("EX 9223372036854775807", "invalid expire time"),
    ],
)
def test_bad_options(server, options, error):
    assert refused(server.ask("BF.RESERVE", "k", 0.01, 100, *options.split()), error)
    items = [] if options == "LAYOUT" else ["ITEMS", "a"]
    assert refused(server.ask("BF.INSERT", "k", *options.split(), *items), error)
    assert server("DBSIZE") == 0


def test_a_seed_changes_which_items_collide(server):
    for seed in (1, 2):
        server("BF.INSERT", seed, "ERROR", 0.2, "SEED", seed, "ITEMS", *urls(100))
    one, two = (server("BF.MEXISTS", seed, *urls(2000)) for seed in (1, 2))
    assert one[:100] == two[:100] == [1] * 100 and one != two


def test_a_window_follows_the_primarys_clock(start):
    primary = start("--appendonly", "yes", tcp=True)
    replica = start().follow(primary)
    primary("BF.RESERVE", "w", 1e-6, 100, "WINDOW", 1)
    primary("BF.RESERVE", "long", 1e-6, 100, "WINDOW", 1000)
    for key in ("w", "long"):
        assert primary("BF.MADD", key, "a", "b", "a") == [1, 1, 0]
        assert primary("BF.BULKADD", key, "LINES", "c") == b"1"
    time.sleep(1.3)
    assert_follows(replica, primary)
    before = digests(primary)
    for server, restarts in [(replica, False), (primary, False), (primary, True)]:
        if restarts:
            server.restart()
        assert server("BF.MEXISTS", "w", *"abc") == [0, 0, 0]
        assert server("BF.MEXISTS", "long", *"abcd") == [1, 1, 1, 0]
        assert (server("BF.CARD", "w"), server("BF.CARD", "long")) == (0, 3)
        assert digests(server) == before
    assert primary("BF.ADD", "w", "a") == 1


def test_an_add_that_answers_0_refreshes_unless_told_not_to(start):
    primary = start(tcp=True)
    replica = start().follow(primary)

    def insert(seconds, *words):
        return primary(
            "BF.INSERT", "w", "WINDOW", 100, "ERROR", 1e-6, "AT", FUTURE_MS + 1000 * seconds, *words
        )

    assert insert(0, "ITEMS", "kept", "left") == [1, 1]
    assert insert(100, "ITEMS", "kept") == [0]
    assert insert(100, "NOREFRESH", "ITEMS", "left", "new") == [0, 1]
    insert(125, "ITEMS", "tick")
    assert_follows(replica, primary)
    assert replica("BF.MEXISTS", "w", "kept", "left", "new") == [1, 0, 1]
    assert fields(primary("BF.STATS", "w"))["window"] == 100


@pytest.mark.parametrize("form", ["BF.INSERT {} AT {} ITEMS z", "BF.BULKADD {} LINES z AT {}"])
def test_a_time_far_ahead_cannot_wipe_a_window(server, form):
    def add(key, at_ms):
        return server.ask(*form.format(key, at_ms).split())

    now_ms, accepted = time.time_ns() // 10**6, ([1], [0], b"1", b"0")
    for key in ("w", "empty"):
        server("BF.RESERVE", key, 0.001, 1000, "WINDOW", 86400)
    server("BF.ADD", "w", "a")
    before = digests(server)
    for key, at_ms in [("w", 1000 * now_ms), ("empty", 1000 * now_ms), ("w", now_ms + 120_000)]:
        assert refused(add(key, at_ms), "milliseconds, not microseconds")
    assert refused(add("new", f"{1000 * now_ms} WINDOW 5"), "century")
    assert digests(server) == before
    assert add("w", now_ms + 30_000) in accepted and server("BF.EXISTS", "w", "a") == 1
    assert now_ms - 21_600_000 < fields(server("BF.STATS", "w"))["time"] <= now_ms + 30_000
    # An empty filter may jump, and then go on from there.
    for at_ms in (now_ms + 120_000, now_ms + 121_000, FUTURE_MS):
        assert add("empty", at_ms) in accepted
    assert fields(server("BF.STATS", "empty"))["time"] == FUTURE_MS - FUTURE_MS % 21_600_000


def test_a_window_that_cannot_grow_refuses_only_new_items(start):
    primary = start(load=["max-key-bytes", "2kb"], tcp=True)
    replica = start().follow(primary)
    primary("BF.RESERVE", "w", 1e-6, 10, "EXPANSION", 1000, "WINDOW", 1000)
    primary("BF.INSERT", "w", "AT", FUTURE_MS, "ITEMS", "old")
    *new, old = primary("BF.INSERT", "w", "AT", FUTURE_MS + 500_000, "ITEMS", *urls(60), "old")
    assert (new[0], new[-1][:3], old) == (1, "OOM", 0)
    assert_follows(replica, primary)
    # That add has started its window again.
    assert primary("BF.INSERT", "w", "AT", FUTURE_MS + 1_400_000, "ITEMS", "old") == [0]


def test_a_union_answers_as_the_whole(laid_out):
    for key, items in {
        "even": range(0, 40_000, 2),
        "odd": range(1, 40_000, 2),
        "whole": range(40_000),
    }.items():
        laid_out("BF.INSERT", key, "CAPACITY", 40_000, "ITEMS", *items)
    laid_out("EXPIRE", "even", 1000)
    assert laid_out("BF.MERGE", "even", 2, "even", "odd") == "OK"
    assert laid_out("BF.MEXISTS", "even", *range(90_000)) == laid_out(
        "BF.MEXISTS", "whole", *range(90_000)
    )
    assert laid_out("BF.CARD", "even") == pytest.approx(40_000, rel=0.02)
    assert laid_out("TTL", "even") > 990


def test_an_intersection_holds_every_common_item(laid_out):
    for index, key in enumerate("abc"):
        laid_out(
            "BF.INSERT",
            key,
            "CAPACITY",
            9000,
            "ITEMS",
            *range(3000),
            *urls(5000 * (index + 1), 5000 * index),
        )
    laid_out("BF.ADD", "d", "replaced")
    laid_out("BF.MERGE", "d", 3, *"abc", "INTERSECT")
    assert laid_out("BF.MEXISTS", "d", *range(3000)) == [1] * 3000
    assert sum(laid_out("BF.MEXISTS", "d", *urls(15_000))) < 150


@pytest.mark.parametrize(
    ("other", "error"),
    [
        ("CAPACITY 101 ITEMS x", "source 2: its shape"),
        ("ERROR 0.001 ITEMS x", "source 2: its shape"),
        ("SEED 1 ITEMS x", "source 2: its seed"),
        ("LAYOUT redisbloom ITEMS x", "source 2: its layout"),
        ("WINDOW 9 ITEMS x", "source 2: it has a window"),
        ("ITEMS " + " ".join(map(str, range(150))), "source 2: it has grown"),
        ("ITEMS " + " ".join(map(str, range(100, 190))), "more items than its capacity"),
    ],
    ids=lambda text: text[:24],
)
def test_a_merge_says_what_is_wrong(server, other, error):
    server("BF.MADD", "a", *range(90))
    server("BF.INSERT", "b", *other.split())
    before = digests(server)
    assert refused(server.ask("BF.MERGE", "a", 2, "a", "b"), error)
    assert digests(server) == before


def test_a_merge_checks_its_arguments_and_keys(server):
    server("BF.ADD", "a", "x")
    server("SET", "text", "x")
    errors = {
        "d 0 a": "numkeys",
        "d 2 a": "wrong number",
        "d 1 a UNION": "Unknown",
        "d 1 no": "not found",
    }
    for words, error in (errors | {"text 1 a": "WRONGTYPE", "d 1 text": "WRONGTYPE"}).items():
        assert refused(server.ask("BF.MERGE", *words.split()), error)
    assert server("DBSIZE") == 2


def test_stats(laid_out, layout):
    laid_out("BF.RESERVE", "b", 0.02, 100_000)
    bulk(laid_out, "BF.BULKADD", "b", urls(290_000))
    stats, info = fields(laid_out("BF.STATS", "b")), fields(laid_out("BF.INFO", "b"))
    assert float(stats.pop("estimated_error_rate")) == pytest.approx(
        rate(laid_out, "BF", "b"), rel=0.2
    )
    assert float(stats.pop("error_rate")) == float(laid_out("BF.INFO", "b", "ERROR")[0]) == 0.02
    counts = {
        "items": laid_out("BF.CARD", "b"),
        "capacity": 300_000,
        "layers": 2,
        "bytes": info["Size"],
        "reserved_capacity": 100_000,
        "format_version": 2 if layout == "native" else None,
    }
    assert stats == {"layout": layout.encode(), "window": None, **counts}
    assert laid_out.ask("BF.STATS", "missing") == "ERR not found"
