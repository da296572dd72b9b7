"""By default, what another module can read now stays readable. `test_peer.py` has a real failover."""

import pytest

from harness.workload import Workload
from support import FAMILIES, addition, assert_follows, creation, logged, needs

TYPES = {"redisbloom": "MBbloom--", "valkey": "bloomfltr", "native": "rbloom-BF"}
peers = pytest.mark.parametrize("peer", ["redisbloom", "valkey"])


def assert_in_force(server, layout):
    server("BF.ADD", "probe", "a")
    assert (server("TYPE", "probe"), server.info("bf")["bf_layout"]) == (TYPES[layout], layout)
    server("DEL", "probe")


def inherit(start, peer, route="rdb", *args):
    """A server with default settings, whose one filter came in that module's layout."""
    args = ["--appendonly", "yes" if route == "aof" else "no", *args]
    old = start(*args, load=["layout", peer], tcp=True)
    if route == "stream":
        server = start(*args, tcp=True).follow(old)
    old("BF.ADD", "old", "a")
    if route in ("rdb", "aof"):
        old("SAVE")
        old.load = []
        return old.restart()
    if route == "full sync":
        server = start(*args, tcp=True).follow(old)
    server.catch_up(old)
    server("REPLICAOF", "NO", "ONE")
    return server


def test_an_empty_server_is_native(server):
    assert_in_force(server, "native")
    assert "layout" not in server.log()


@peers
@pytest.mark.parametrize("route", ["rdb", "aof", "full sync", "stream"])
def test_inherited_filters_keep_new_ones_readable(start, peer, route):
    server = inherit(start, peer, route)
    assert_in_force(server, peer)
    assert server.log().count(f"keeps to the {peer} layout") == 1
    assert "CONFIG SET bf.layout native" in server.log()


def test_only_commands_that_redisbloom_has_are_replicated(start):
    server = inherit(start, "redisbloom", "aof", "--appendfsync", "always")
    server.link.pipeline(Workload(40, ours=True).commands(3000))
    ours = (b"BULKADD", b"MDEL", b"BF.MERGE", b"TOPK.MERGE", b"F.RESET", b"S.RESET", b"K.RESET")
    assert [
        name for name, *words in logged(server) if name.endswith(ours) or b"LAYOUT" in words
    ] == []
    assert_in_force(server, "redisbloom")


@pytest.mark.parametrize(
    "command",
    [
        "BF.RESERVE k 0.01 100 WINDOW 60",
        "BF.RESERVE k 0.01 100 LAYOUT native",
        "BF.INSERT k SEED 7 ITEMS a",
        "BF.BULKADD k LINES a WINDOW 60",
        "CF.RESERVE k 100 ERROR 0.001",
        "TOPK.RESERVE k 3 WINDOW 60",
        "CMS.INITBYDIM k 9 2 CELL_SIZE 1",
        "TDIGEST.CREATE k WINDOW 60",
    ],
)
@peers
def test_a_command_that_needs_the_native_layout_gets_it_for_good(start, peer, command):
    server = inherit(start, peer)
    replica = start().follow(server)
    server(*command.split())
    assert "now makes native filters" in server.log()
    assert_in_force(server, "native")
    assert_follows(replica, server)
    server.wait_for_save()
    server("SAVE")
    assert_in_force(server.restart(), "native")


def test_a_refused_command_changes_no_layout(start):
    server = inherit(start, "redisbloom")
    for command in ("BF.RESERVE old 0.01 9 WINDOW 5", "BF.RESERVE k 0.01 9 WINDOW 0"):
        assert server.ask(*command.split()).startswith("ERR")
    assert_in_force(server, "redisbloom")


def test_plain_sketches_and_filters_from_clients_show_no_other_module(start):
    server = start()
    for family in FAMILIES.keys() - {"bloom", "cuckoo"}:
        server.link.pipeline([creation(family, family), addition(family, family, [1])])
    server("SAVE")
    assert_in_force(server.restart(), "native")
    other = start()
    other("BF.RESERVE", "k", 0.01, 9, "LAYOUT", "redisbloom")
    assert_in_force(other, "native")


def test_an_emptied_server_is_native_unless_it_has_replicas(start):
    lone, primary = inherit(start, "redisbloom"), inherit(start, "redisbloom")
    start().follow(primary)
    for server, layout in [(lone, "native"), (primary, "redisbloom")]:
        server("FLUSHALL")
        assert_in_force(server, layout)


@needs(7, 0)
def test_the_setting_wins(start):
    server = inherit(start, "redisbloom")
    assert server("CONFIG", "GET", "bf.layout")[1] == b"auto"
    server("CONFIG", "SET", "bf.layout", "native")
    assert_in_force(server, "native")
