"""What a write tells the server: only real changes, and to a key that stays the same key."""

import contextlib

import pytest

from support import FAMILIES, SKETCHES, addition, assert_follows, creation, logged

PREFIXES = {"bloom": "BF", "cuckoo": "CF", **SKETCHES}
LONG_WINDOW = "WINDOW 1000000000 LAYOUT native"

# Commands that set up the key, and last one that changes nothing.
IDLE_WRITES = [
    "CMS.INITBYDIM k 9 2; CMS.INCRBY k a 0",
    "CMS.INITBYDIM k 9 2; CMS.INCRBY k a 1; CMS.INCRBY k a 0 b 0",
    "CMS.INITBYDIM k 9 2; CMS.INCRBY k a -1",
    "CMS.INITBYDIM k 9 2 CELL_SIZE 1; CMS.INCRBY k a 256",
    f"CMS.INITBYDIM k 9 2 {LONG_WINDOW}; CMS.INCRBY k a 0",
    f"CMS.INITBYDIM k 9 2 CELL_SIZE 1 {LONG_WINDOW}; CMS.INCRBY k a 1; CMS.INCRBY k a 256",
    "TOPK.RESERVE k 3; TOPK.INCRBY k a 0",
    "BF.ADD k a; BF.MADD k a a",
    "CF.ADD k a; CF.ADDNX k a",
    "CF.ADD k a; CF.DEL k b",
    "CF.ADD k a; CF.COMPACT k",
    "BF.RESERVE k 0.01 9 LAYOUT valkey; BF.RESET k",
    "CF.RESERVE k 9 LAYOUT redisbloom; CF.RESET k",
    *(
        f"{' '.join(creation(family, 'k'))} {options}; {PREFIXES[family]}.RESET k"
        for family in FAMILIES
        for options in ([""] if family == "cuckoo" else ["", LONG_WINDOW])
    ),
]


@pytest.mark.parametrize("script", IDLE_WRITES)
def test_a_write_that_changes_nothing_is_not_replicated_or_signalled(start, script):
    server = start("--appendonly", "yes", "--appendfsync", "always")
    *setup, write = (command.split() for command in script.split("; "))
    for command in setup:
        server(*command)
    before = logged(server)
    with contextlib.closing(server.connect()) as watcher:
        watcher("WATCH", "k")
        server(*write)
        assert watcher.pipeline([["MULTI"], ["PING"], ["EXEC"]])[-1] == ["PONG"]
    assert logged(server) == before


@pytest.mark.parametrize(
    ("family", "options"),
    [("bloom", ""), *((family, it) for family in SKETCHES for it in ("", LONG_WINDOW))],
)
def test_a_merge_changes_only_the_value_of_its_key(start, family, options):
    policy = ["--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", 0, "--lfu-decay-time", 0]
    primary = start(*policy, tcp=True)
    replica = start().follow(primary)
    # While it has a child, the server counts no access.
    primary.wait_for_save()
    for key in ("k", "source"):
        primary(*creation(family, key), *options.split())
    primary.link.pipeline([addition(family, "k", [1])] * 100)
    primary.ask("CONFIG", "SET", "notify-keyspace-events", "Eg")
    primary.ask("CONFIG", "SET", "notify-keyspace-events", "Egn")
    with contextlib.closing(primary.connect()) as listener:
        listener("PSUBSCRIBE", "__keyevent*")
        primary(f"{PREFIXES[family]}.MERGE", "k", 1, "source")
        assert listener.read()[2].endswith(b".merge")
    assert primary("OBJECT", "FREQ", "k") > 100
    assert_follows(replica, primary)


def test_a_key_that_changes_its_type_keeps_its_frequency(start):
    server = start(
        "--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", 0, "--lfu-decay-time", 0
    )
    server("BF.RESERVE", "source", 0.01, 10, "LAYOUT", "redisbloom")
    server.link.pipeline([["BF.ADD", "k", "a"]] * 100)
    server("BF.MERGE", "k", 1, "source")
    assert server("TYPE", "k") == "MBbloom--" and server("OBJECT", "FREQ", "k") > 100


@pytest.mark.parametrize("family", ["bloom", "cuckoo", "topk", "cms", "tdigest"])
def test_a_write_is_signalled(laid_out, family):
    laid_out(*creation(family, "k"))
    laid_out("WATCH", "k")
    other = laid_out.connect()
    other(*addition(family, "k", [1]))
    other.close()
    assert laid_out.link.pipeline([["MULTI"], ["PING"], ["EXEC"]])[-1] is None
