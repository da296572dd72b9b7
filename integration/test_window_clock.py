"""A window goes on ageing after its time has been pushed ahead of the server's clock."""

import time

import pytest

from harness.server import wait_for
from support import SKETCHES, addition, assert_follows, creation, digests, fields

pytestmark = pytest.mark.any_server

DAY_MS = 86_400_000
PREFIXES = {"bloom": "BF", **SKETCHES}
families = pytest.mark.parametrize("family", PREFIXES)


def now_ms():
    return int(1000 * time.time())


def push_ahead(server, family, key):
    """What one write under a clock that is a day fast leaves in the key, the AOF and replicas."""
    if family == "bloom":
        server("BF.INSERT", key, "AT", now_ms() + DAY_MS, "ITEMS", 0)
    else:
        server(f"{PREFIXES[family]}.ADVANCE", key, now_ms() + DAY_MS)
        server(*addition(family, key, [0]))


def stats(server, family, key="k"):
    return fields(server(f"{PREFIXES[family]}.STATS", key))


def events(server, family, key="k"):
    return stats(server, family, key)["items" if family == "bloom" else "total"]


def assert_expires_in_a_window(server, family, added_from, key="k"):
    """The window is a second. The key's last event came between `added_from` and now."""
    added_by = time.time()
    while (asked := time.time()) and events(server, family, key):
        assert asked < added_by + 1.3
        time.sleep(0.02)
    assert time.time() > added_from + 0.99


@families
def test_events_go_on_expiring_on_the_primary_and_its_replica(start, family):
    primary = start(tcp=True)
    replica = start().follow(primary)
    primary(*creation(family, "k"), "WINDOW", 1)
    push_ahead(primary, family, "k")
    time.sleep(0.5)
    began = time.time()
    primary(*addition(family, "k", [1]))
    assert_follows(replica, primary)
    assert_expires_in_a_window(primary, family, began)
    assert_expires_in_a_window(replica, family, began)

    # Once it is empty, the key returns to the server's clock.
    time.sleep(0.3)
    primary(*addition(family, "k", [2]))
    assert stats(primary, family)["time"] == pytest.approx(now_ms(), abs=60_000)
    assert_follows(replica, primary)


@families
@pytest.mark.parametrize("route", ["aof", "rdb"])
def test_events_go_on_expiring_after_a_restart(start, family, route):
    server = start("--appendonly", "yes" if route == "aof" else "no")
    server(*creation(family, "k"), "WINDOW", 1)
    began = time.time()
    push_ahead(server, family, "k")
    server("SAVE")
    before = digests(server)
    assert digests(server.restart()) == before
    assert_expires_in_a_window(server, family, began)


@families
def test_a_busy_key_that_is_ahead_holds_only_a_window_of_events(server, family):
    server(*creation(family, "k"), "WINDOW", 1)
    push_ahead(server, family, "k")
    added = []

    def has_lost_the_first_events():
        added.append(time.time())
        server(*addition(family, "k", [len(added)]))
        alive = events(server, family)
        # A Bloom filter does not count a false positive.
        assert alive >= 0.9 * sum(it > time.time() - 0.99 for it in added)
        time.sleep(0.05)
        return alive < len(added) - 10

    wait_for(has_lost_the_first_events, "events to expire")


@pytest.mark.parametrize("family", SKETCHES)
def test_a_source_that_is_ahead_does_not_expire_the_others_events_in_a_merge(server, family):
    for key in ("ahead", "usual"):
        server(*creation(family, key), "WINDOW", 600)
    push_ahead(server, family, "ahead")
    server(*addition(family, "usual", [1, 2]))
    server(f"{PREFIXES[family]}.MERGE", "k", 2, "usual", "ahead")
    assert events(server, family) == 3


def test_a_client_whose_clock_is_a_little_fast_expires_nothing(pair):
    primary, replica = pair
    primary("BF.INSERT", "k", "WINDOW", 30, "LAYOUT", "native", "ITEMS", "a", "b")
    assert primary("BF.INSERT", "k", "AT", now_ms() + 59_000, "ITEMS", "c") == [1]
    assert_follows(replica, primary)
    for server in pair:
        assert server("BF.MEXISTS", "k", "a", "b", "c") == [1, 1, 1]
