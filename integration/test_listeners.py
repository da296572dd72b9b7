"""A creation is spelt out from the moment that a replica or the AOF could get it."""

import threading

import pytest

from harness.server import wait_for
from support import FAMILIES, assert_follows, creation, digests

# With these, a creation that was replicated as it was typed would make another filter.
OTHER_DEFAULTS = ["bf-initial-size", 7, "cf-initial-size", 16]
# The server's timer hardly runs, so only an event can end what the module knows of the backlog.
SLOW_TIMER = ["--hz", 1, "--dynamic-hz", "no"]


def create(link, name):
    adds = [["BF.ADD", f"{name} bf", 1], ["CF.ADD", f"{name} cf", 1]]
    link.pipeline([*adds, creation("topk", f"{name}-topk")[:3], ["BF.RESERVE", name, 0.01, 5]])


@pytest.mark.parametrize("diskless", ["yes", "no"])
def test_a_replica_that_comes_during_creations_misses_none(start, diskless):
    primary = start(*SLOW_TIMER, "--repl-diskless-sync", diskless, tcp=True)
    done = threading.Event()

    def keep_creating():
        link = primary.connect()
        for number in range(10**9):
            create(link, number)
            if done.wait(0.001):
                return link.close()

    writer = threading.Thread(target=keep_creating)
    writer.start()
    try:
        replica = start(load=OTHER_DEFAULTS).follow(primary)
        keys = primary("DBSIZE")
        wait_for(lambda: primary("DBSIZE") > keys + 40, "more creations")
    finally:
        done.set()
        writer.join()
    assert_follows(replica, primary)


def test_the_backlog_has_the_creations_while_its_replica_is_away(start):
    primary = start("--hz", 500, tcp=True)
    create(primary.link, "before")
    replica = start(load=OTHER_DEFAULTS).follow(primary)
    replica("CONFIG", "SET", "masterauth", "wrong")
    primary("CLIENT", "KILL", "TYPE", "replica")
    # The server may not yet have collected the child that wrote the replica's snapshot.
    primary.wait_for_save()
    primary("BGSAVE")
    primary.wait_for_save()
    assert primary.info("replication")["connected_slaves"] == "0"
    create(primary.link, "away")
    replica("CONFIG", "SET", "masterauth", "")
    assert_follows(replica, primary)
    assert primary.info("stats")["sync_partial_ok"] == "1"


def test_a_promoted_replica_spells_its_creations_out(start):
    old, new = start(tcp=True, load=OTHER_DEFAULTS), start(*SLOW_TIMER, tcp=True)
    create(new.link, "alone")
    new.follow(old)("REPLICAOF", "NO", "ONE")
    create(new.link, "promoted")
    assert_follows(old.follow(new), new)
    assert new.info("stats")["sync_partial_ok"] == "1"


def test_an_aof_that_is_turned_on_gets_the_creations(start):
    server = start(*SLOW_TIMER)
    create(server.link, "before")
    server("CONFIG", "SET", "appendonly", "yes")
    create(server.link, "during")
    wait_for(lambda: server.info("persistence")["aof_rewrite_in_progress"] == "0", "the rewrite")
    create(server.link, "after")
    before = digests(server)
    server.args += ["--appendonly", "yes"]
    server.load = OTHER_DEFAULTS
    assert digests(server.restart()) == before


@pytest.mark.parametrize("family", FAMILIES)
def test_a_creation_that_nobody_gets_still_counts_as_a_change(server, family):
    server(*creation(family, "k"))
    assert server.info("persistence")["rdb_changes_since_last_save"] == "1"


@pytest.mark.parametrize("layout", ["native", "redisbloom", "valkey"])
def test_a_filter_that_an_add_creates_and_leaves_empty_counts_as_a_change(start, layout):
    server = start(load=["replies", "valkey", "layout", layout])
    server("BF.INSERT", "k")
    assert server("EXISTS", "k") == 1
    assert server.info("persistence")["rdb_changes_since_last_save"] == "1"


def test_a_script_makes_more_keys_than_one_set_of_words_serves(start):
    primary = start(tcp=True)
    replica = start(load=OTHER_DEFAULTS).follow(primary)
    primary("EVAL", "for i = 1, 9000 do redis.call('BF.ADD', i, i) end", 0)
    assert_follows(replica, primary)
