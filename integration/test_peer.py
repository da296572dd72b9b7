"""Beside a real RedisBloom 8.8.0, which `PEER` names."""

import shutil

import pytest

from harness.payload import module_value
from harness.server import PEER
from harness.wire import Error
from harness.workload import Workload
from support import (
    FAMILIES,
    addition,
    assert_estimates_agree,
    chunks,
    creation,
    load_chunks,
    needs_peer,
    populate,
)
from test_replication import LOOSE

pytestmark = needs_peer

PLAIN = ["--rdbcompression", "no"]
COMPAT = ["layout", "redisbloom"]


def assert_same_values(one, other):
    """Equal bytes, but for t-digests, which RedisBloom compresses when it reads them."""
    keys = sorted(one("KEYS", "*"))
    assert keys == sorted(other("KEYS", "*")) != []
    for key in keys:
        if one("TYPE", key) == "TDIS-TYPE":
            assert_estimates_agree(one, other, key)
            for name in ("TDIGEST.MIN", "TDIGEST.MAX"):
                assert one(name, key) == other(name, key)
        else:
            assert module_value(one("DUMP", key)) == module_value(other("DUMP", key)), key
            assert (one("TTL", key) > 0) == (other("TTL", key) > 0), key


@pytest.mark.parametrize("seed", range(5))
def test_random_commands_give_equal_replies_and_bytes(start, seed):
    ours, peer = start(*PLAIN, load=COMPAT), start(*PLAIN, module=PEER)
    for step, command in enumerate(Workload(seed, ours=False).commands(20_000)):
        mine, theirs = ours.ask(*command), peer.ask(*command)
        if command[0] == "TDIGEST.QUANTILE" and not isinstance(theirs, Error):
            assert mine[::2] == theirs[::2] or b"nan" in theirs, command
            assert float(mine[1]) == pytest.approx(float(theirs[1]), abs=40, nan_ok=True)
        else:
            assert mine == theirs, command
        if step % 1000 == 999:
            assert_same_values(ours, peer)


def test_our_replica_follows_it_and_takes_over(start):
    peer, workload = start(*PLAIN, module=PEER, tcp=True), Workload(10, ours=False)
    peer.link.pipeline(workload.commands(3000))
    replica = start(*PLAIN).follow(peer)
    for script in LOOSE:
        peer("DEL", "a", "s")
        for command in script.split("; "):
            peer(*command.split())
        peer.link.pipeline(workload.commands(1000))
        replica.catch_up(peer)
        assert_same_values(replica, peer)
    assert "CRITICAL" not in replica.log()
    replica("REPLICAOF", "NO", "ONE")
    for command in workload.commands(3000):
        # RedisBloom takes negative increments only from 8.12.
        is_new = command[0] == "CMS.INCRBY" and -1 in command
        if not (is_new or command[0].startswith(("TDIGEST", "DEL"))) and peer("EXISTS", command[1]):
            assert replica.ask(*command) == peer.ask(*command), command


def test_it_follows_us_and_loads_our_files(start):
    ours = start(
        *PLAIN, "--appendonly", "yes", "--aof-use-rdb-preamble", "no", load=COMPAT, tcp=True
    )
    workload = Workload(11, ours=True)
    ours.link.pipeline(workload.commands(3000))
    peer = start(*PLAIN, module=PEER).follow(ours)
    for _ in range(20):
        ours.link.pipeline(workload.commands(1000))
        peer.catch_up(ours)
        assert_same_values(ours, peer)
        assert all((ours("TTL", key) > 0) == (peer("TTL", key) > 0) for key in ours("KEYS", "*"))
    # It answers a saturated count-min counter with an error, on a replica too.
    assert all("INCRBY overflow" in line for line in peer.log().splitlines() if "CRITICAL" in line)

    ours("SAVE")
    ours.rewrite_aof()
    for route in ("no", "yes"):
        reader = start(*PLAIN, module=PEER)
        reader.kill()
        shutil.copy(ours.folder / "dump.rdb", reader.folder)
        shutil.copytree(ours.folder / "appendonlydir", reader.folder / "appendonlydir")
        reader.args += ["--appendonly", route]
        assert_same_values(ours, reader.start())


def test_with_default_settings_it_follows_us_after_a_failover(start):
    peer = start(*PLAIN, module=PEER, tcp=True)
    populate(peer)
    ours = start(*PLAIN, tcp=True).follow(peer)
    ours("REPLICAOF", "NO", "ONE")
    peer.follow(ours)
    ours("BF.RESERVE", "k", 0.000001, 100_000)
    ours("BF.BULKADD", "k", "LINES", "c")
    for family in FAMILIES:
        # At a decay of 1 RedisBloom leaves nothing to chance.
        ours(*(1 if it == "0.9" else it for it in creation(family, f"new-{family}")))
        ours(*addition(family, f"new-{family}", range(15)))
    ours.link.pipeline(Workload(12, ours=True).commands(5000))
    for is_synced_afresh in (False, True):
        if is_synced_afresh:
            ours("TOPK.RESERVE", "default-topk", 10)
            ours("TOPK.ADD", "default-topk", *range(50))
            peer.restart().follow(ours)
            assert ours.info("stats")["sync_full"] == "1"
        peer.catch_up(ours)
        assert_same_values(ours, peer)
        assert peer("BF.EXISTS", "k", "c") == 1
        assert peer("BF.INFO", "k", "CAPACITY") == [100_000]


def test_single_keys_move_in_and_back(start):
    ours, peer = start(*PLAIN, tcp=True), start(*PLAIN, module=PEER, tcp=True)
    populate(peer)
    keys = peer("KEYS", "*")
    peer("MIGRATE", "127.0.0.1", ours.port, "", 0, 5000, "COPY", "KEYS", *keys)
    for prefix, key in [("BF", "bloom"), ("CF", "cuckoo")]:
        load_chunks(ours, prefix, f"{key} in chunks", chunks(peer, prefix, key))
        load_chunks(peer, prefix, f"{key} in chunks", chunks(ours, prefix, key))
    assert_same_values(ours, peer)
    ours("MIGRATE", "127.0.0.1", peer.port, "", 0, 5000, "COPY", "REPLACE", "KEYS", *keys)
    assert_same_values(ours, peer)


def test_it_lists_what_our_top_k_lists(start):
    ours, peer = start(), start(module=PEER)
    ours("TOPK.RESERVE", "t", 100)
    ours("TOPK.ADD", "t", *(number * number % 7919 // 3 for number in range(50_000)))
    peer("RESTORE", "t", 0, ours("DUMP", "t"))
    assert peer("TOPK.LIST", "t", "WITHCOUNT") == ours("TOPK.LIST", "t", "WITHCOUNT")
