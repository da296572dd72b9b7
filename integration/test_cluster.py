"""Three primaries and a replica."""

import itertools
import os
import subprocess
import threading

import pytest
import redis

from harness import cluster
from harness.server import MODULE, ROOT, api_version, free_port, program, wait_for
from harness.wire import Error
from support import FAMILIES, addition, answers, creation, fields, moves, refused, tool, urls

KEYS = {family: cluster.TAG + family for family in FAMILIES}
MERGES = {"BF.MERGE": "bloom", "TOPK.MERGE": "topk", "CMS.MERGE": "cms", "TDIGEST.MERGE": "tdigest"}


@pytest.fixture
def start_node(start, layout):
    return lambda: start(*cluster.NODE_ARGS, load=["layout", layout], tcp=True)


@pytest.fixture
def nodes(start_node):
    """The first one owns the slot of `KEYS`."""
    nodes = [start_node() for _ in range(3)]
    cluster.form(nodes)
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


@moves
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
            move(source, target, nodes)
        write_some_more()
    finally:
        done.set()
        writer.join()
    assert failures == []
    assert_holds(nodes[2], written[0])


def test_a_replica_takes_over_with_all_it_acknowledged(nodes, start_node):
    primary, replica = nodes[0], cluster.attach(start_node(), nodes[0], nodes)
    replica("READWRITE")
    for number in range(600):
        primary.link.pipeline(additions(number))
        if number == 499:
            assert primary("WAIT", 1, 10_000) == 1
    primary.kill()
    wait_for(lambda: not isinstance(replica.ask("TYPE", KEYS["cms"]), Error), "the failover")
    assert_holds(replica, 500)


def test_merges_route_by_all_their_keys(nodes):
    for command, family in MERGES.items():
        key = KEYS[family]
        assert nodes[0](command, key, 1, key) == "OK"
        assert refused(nodes[1].ask(command, key, 1, key), "MOVED")
        assert refused(nodes[0].ask(command, key, 2, key, "elsewhere"), "CROSSSLOT")


@pytest.mark.parametrize("command", MERGES)
def test_merges_obey_acls_by_all_their_keys(server, command):
    assert server("COMMAND", "GETKEYS", command, "d", 2, "a", "b", "OPTION") == [b"d", b"a", b"b"]
    patterns = ["%R~shared:*"] if api_version() >= (7, 0) else []
    server("ACL", "SETUSER", "user", "on", "nopass", "+@all", "~mine:*", *patterns)
    server("SET", "secret", "x")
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
    # Key specs find no key in a command whose count is wrong.
    script = "return redis.pcall(unpack(ARGV))"
    for count in (0, 2, "x"):
        assert refused(server.ask(command, "secret", count, "mine:a"), "NOPERM")
        replies = {
            server.ask("EVAL", script, 0, command, it, count, "x") for it in ("secret", "no")
        }
        assert len(replies) == 1


def test_make_cluster_serves_a_sharded_set(tmp_path):
    port = free_port()
    environment = os.environ | {"CLUSTER_PORT": str(port), "SERVER": program()}
    argv = [ROOT / "scripts/cluster", MODULE, tmp_path]
    with subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE) as script:
        try:
            assert b"The cluster is up" in script.stdout.readline()
            remote = ["--server", f"redis://127.0.0.1:{port}", "--shards", 8]
            lines = b"".join(url + b"\n" for url in urls(20_000))
            tool("add", "added", *remote, stdin=lines)
            tool("build", "-o", tmp_path / "built", "--shards", 8, stdin=lines)
            tool("push", tmp_path / "built", "odd}name", *remote)
            for key in ("added", "odd}name"):
                assert tool("filter", key, *remote, stdin=lines) == lines
            assert all(redis.Redis(port=port + index).dbsize() for index in range(3))
        finally:
            script.terminate()
