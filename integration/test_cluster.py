"""Three primaries and a replica."""

import itertools
import os
import subprocess
import threading

import pytest
import redis

from harness.server import MODULE, ROOT, api_version, free_port, is_valkey, program, wait_for
from harness.wire import Error
from support import FAMILIES, addition, answers, creation, fields, refused, tool, urls

SLOTS = 16384
KEYS = {family: f"{{moving}}{family}" for family in FAMILIES}
MERGES = ["BF.MERGE", "CMS.MERGE", "TDIGEST.MERGE"]


def node_id(node):
    return node("CLUSTER", "MYID").decode()


@pytest.fixture
def start_node(start, layout):
    args = ["--cluster-enabled", "yes", "--cluster-node-timeout", 1500]
    return lambda: start(*args, load=["layout", layout], tcp=True)


@pytest.fixture
def nodes(start_node):
    """The first one owns the slot of `KEYS`."""
    nodes = [start_node() for _ in range(3)]
    slot = nodes[0]("CLUSTER", "KEYSLOT", "moving")
    for index, node in enumerate(nodes):
        first = slot + SLOTS * index // 3
        node(
            "CLUSTER",
            "ADDSLOTS",
            *(it % SLOTS for it in range(first, slot + SLOTS * (index + 1) // 3)),
        )
        node("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
    for node, other in itertools.combinations(nodes, 2):
        node("CLUSTER", "MEET", "127.0.0.1", other.port)
    wait_for(
        lambda: all(b"cluster_state:ok" in it("CLUSTER", "INFO") for it in nodes), "the cluster"
    )
    for family, key in KEYS.items():
        nodes[0](
            *(["TOPK.RESERVE", key, 1, 1, 1, 0.9] if family == "topk" else creation(family, key))
        )
    return nodes


def additions(number):
    return [
        addition(family, key, [0 if family == "topk" else number]) for family, key in KEYS.items()
    ]


def assert_holds(node, count):
    assert count > 0
    for family in ("bloom", "cuckoo", "cms"):
        assert 0 not in answers(node, family, KEYS[family], range(count))
    assert node("TOPK.COUNT", KEYS["topk"], 0)[0] >= count
    assert fields(node("TDIGEST.INFO", KEYS["tdigest"]))["Observations"] >= count


def move_by_keys(slot, source, target, nodes):
    target("CLUSTER", "SETSLOT", slot, "IMPORTING", node_id(source))
    source("CLUSTER", "SETSLOT", slot, "MIGRATING", node_id(target))
    for key in source("CLUSTER", "GETKEYSINSLOT", slot, 100):
        source("MIGRATE", "127.0.0.1", target.port, key, 0, 5000)
    for node in (target, *nodes):
        node("CLUSTER", "SETSLOT", slot, "NODE", node_id(target))


def move_atomically(slot, source, target, _nodes):
    if is_valkey():
        source("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", slot, slot, "NODE", node_id(target))
    elif api_version() >= (8, 4):
        target("CLUSTER", "MIGRATION", "IMPORT", slot, slot)
    else:
        pytest.skip("this server moves slots key by key only")
    wait_for(
        lambda: refused(source.ask("TYPE", KEYS["cms"]), f":{target.port}"), "the slot to move"
    )


@pytest.mark.parametrize("move", [move_by_keys, move_atomically])
def test_keys_move_under_writes(nodes, move):
    client = redis.RedisCluster("127.0.0.1", nodes[0].port, protocol=2)
    written, done, failures = [0], threading.Event(), []

    def write():
        try:
            while not done.is_set():
                for command in additions(written[0]):
                    client.execute_command(*command)
                written[0] += 1
        except redis.RedisError as error:
            failures.append(error)

    def write_some_more():
        goal = written[0] + 100
        wait_for(lambda: failures or written[0] > goal, "more writes")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for source, target in itertools.pairwise(nodes):
            write_some_more()
            move(source("CLUSTER", "KEYSLOT", "moving"), source, target, nodes)
        write_some_more()
    finally:
        done.set()
        writer.join()
    assert failures == []
    assert_holds(nodes[2], written[0])


def test_a_replica_takes_over_with_all_it_acknowledged(nodes, start_node):
    primary, replica = nodes[0], start_node()
    for node in nodes:
        replica("CLUSTER", "MEET", "127.0.0.1", node.port)
    wait_for(
        lambda: not isinstance(replica.ask("CLUSTER", "REPLICATE", node_id(primary)), Error),
        "gossip",
    )
    for node in nodes[1:]:
        wait_for(lambda node=node: node("CLUSTER", "REPLICAS", node_id(primary)), "gossip")
    replica.catch_up(primary)
    for number in range(600):
        primary.link.pipeline(additions(number))
        if number == 499:
            assert primary("WAIT", 1, 10_000) == 1
    primary.kill()
    wait_for(lambda: not isinstance(replica.ask("TYPE", KEYS["cms"]), Error), "the failover")
    assert_holds(replica, 500)


def test_merges_route_by_all_their_keys(nodes):
    for command, family in zip(MERGES, ["bloom", "cms", "tdigest"], strict=True):
        key = KEYS[family]
        assert nodes[0](command, key, 1, key) == "OK"
        assert refused(nodes[1].ask(command, key, 1, key), "MOVED")
        assert refused(nodes[0].ask(command, key, 2, key, "elsewhere"), "CROSSSLOT")


@pytest.mark.parametrize("command", MERGES)
def test_merges_obey_acls_by_all_their_keys(server, command):
    assert server("COMMAND", "GETKEYS", command, "d", 2, "a", "b", "OPTION") == [b"d", b"a", b"b"]
    patterns = ["%R~shared:*"] if api_version() >= (7, 0) else []
    server("ACL", "SETUSER", "user", "on", "nopass", "+@all", "~mine:*", *patterns)
    server("AUTH", "user", "any")
    assert refused(server.ask(command, "mine:d", 2, "mine:a", "other"), "NOPERM")
    assert refused(server.ask(command, "shared:d", 1, "mine:a"), "NOPERM")
    assert refused(server.ask(command, "mine:d", 1, "shared:a"), "NOPERM") == (not patterns)
    for words in (
        ["mine:d"],
        ["mine:d", 99, "mine:a"],
        ["mine:d", -1, "mine:a"],
        ["mine:d", "x", "mine:a"],
    ):
        assert isinstance(server.ask(command, *words), Error)


def test_make_cluster_serves_a_sharded_set(tmp_path):
    port = free_port()
    environment = os.environ | {"CLUSTER_PORT": str(port), "SERVER": program()}
    argv = [ROOT / "scripts/cluster", MODULE, tmp_path]
    with subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE) as cluster:
        try:
            assert b"The cluster is up" in cluster.stdout.readline()
            remote = ["--server", f"redis://127.0.0.1:{port}", "--shards", 8]
            lines = b"".join(url + b"\n" for url in urls(20_000))
            tool("add", "added", *remote, stdin=lines)
            tool("build", "-o", tmp_path / "built", "--shards", 8, stdin=lines)
            tool("push", tmp_path / "built", "odd}name", *remote)
            for key in ("added", "odd}name"):
                assert tool("filter", key, *remote, stdin=lines) == lines
            assert all(redis.Redis(port=port + index).dbsize() for index in range(3))
        finally:
            cluster.terminate()
