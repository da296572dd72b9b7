"""The Python package when replies are lost, with clients that retry as redis-py's defaults do."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
import redis
import redis.asyncio
import redis.asyncio.retry
import redis.retry
from redis.backoff import NoBackoff

import rustbloom.asyncio
from harness.cluster import NODE_ARGS, TAG, attach, form, move_by_keys, node_id
from harness.lossy import LossyProxy
from harness.sentinel import SERVICE, sentinel
from harness.server import ROOT, wait_for
from python_support import Awaited
from rustbloom import Filter
from support import FULL, full_only
from tool_support import cluster, names

pytestmark = pytest.mark.any_server

LOST = redis.ConnectionError, redis.TimeoutError
KEY = f"{TAG}k"
ITEMS = ["a", "b", "c"]


@contextlib.contextmanager
def connected(kind, port, **options):
    """Gives a function that makes a `Filter` from a key."""
    library = redis.asyncio if "asyncio" in kind else redis
    options["retry"] = library.retry.Retry(NoBackoff(), 5)
    with contextlib.ExitStack() as stack:
        if "sentinel" in kind:
            manager = library.Sentinel([("127.0.0.1", stack.enter_context(sentinel(port)))])
            client = manager.master_for(SERVICE, **options)
        else:
            client_type = library.RedisCluster if "cluster" in kind else library.Redis
            client = client_type(host="127.0.0.1", port=port, **options)
        if "asyncio" in kind:
            runner = stack.enter_context(asyncio.Runner())
            stack.callback(lambda: runner.run(client.aclose()))
            yield lambda key: Awaited(runner, rustbloom.asyncio.Filter(client, key))
        else:
            stack.callback(client.close)
            yield lambda key: Filter(client, key)


@pytest.fixture(
    params=["plain", "sentinel", "cluster", "asyncio", "asyncio sentinel", "asyncio cluster"]
)
def lossy(request, start):
    """A client, and a proxy in front of its server."""
    options = {"socket_timeout": 1}
    is_cluster = "cluster" in request.param
    server = start(*(NODE_ARGS if is_cluster else []), tcp=True)
    with LossyProxy(server) as proxy:
        if is_cluster:
            form([server])
            options["address_remap"] = lambda _: ("127.0.0.1", proxy.port)
        with connected(request.param, proxy.port, **options) as make:
            yield SimpleNamespace(make=make, proxy=proxy, server=server)


def test_a_write_whose_reply_is_lost_raises_and_is_not_repeated(lossy):
    server, proxy = lossy.server, lossy.proxy
    bloom, cuckoo = lossy.make("b"), lossy.make("c")
    bloom.create(100, 1e-9)
    cuckoo.create(100, 1e-9, cuckoo=True)
    cuckoo.add_many(["twice", "twice"])

    def counts(*items):
        return [server("CF.COUNT", "c", it) for it in items]

    for loss in ("drop", "delay"):
        # A delay lasts until the client's timeout, so a quick run has one only.
        short = loss if FULL else "drop"
        items = [f"{loss}{it}" for it in ITEMS]
        for call, command, how in [
            (bloom.add_many, "BF.BULKADD", loss),
            (cuckoo.add_many, "CF.BULKADD", short),
        ]:
            proxy.lose_reply(command, how)
            with pytest.raises(LOST):
                call(items)
        assert counts(*items) == [1, 1, 1]
        proxy.lose_reply("CF.MDEL", short)
        with pytest.raises(LOST):
            cuckoo.remove_many(["twice"])
        assert counts("twice") == [1]
        # No late reply is taken for the next call's.
        assert cuckoo.add_many(["twice"]) == [True]
        assert bloom.add_many([loss, *items]) == [True, False, False, False]

        proxy.lose_reply("BF.BULKEXISTS", short)
        assert bloom.contains_many([*items, "absent"]) == [True, True, True, False]
    assert proxy.losses == 8


@full_only
def test_the_default_client_and_a_stall_longer_than_its_timeout(start):
    server = start(tcp=True)
    seen = Filter(redis.Redis("127.0.0.1", server.port), "k")
    seen.create(100)
    server.process.send_signal(signal.SIGSTOP)
    waking = threading.Timer(6, server.process.send_signal, [signal.SIGCONT])
    waking.start()
    # Before release 8, redis-py has no timeout by default.
    with contextlib.suppress(redis.TimeoutError):
        assert seen.add_many(ITEMS) == [True] * 3
    waking.join()
    assert seen.contains_many(ITEMS) == [True] * 3
    assert b"cmdstat_bf.bulkadd:calls=1," in server("INFO", "commandstats").lower()


@pytest.mark.parametrize("text", ["loading:lock", '"replacing"', "BF.RESERVE", '"generation":1}'])
def test_a_creation_whose_reply_is_lost_blocks_nobody(server, text):
    with LossyProxy(server) as proxy, connected("plain", proxy.port) as make:
        proxy.lose_reply(text, "drop")
        with pytest.raises(LOST):
            make("k").create(100, shards=2)
        assert names(server) in ([], ["k", "k:0", "k:1"])
        make("k").create(100, shards=2)
        assert make("k").add_many(ITEMS) == [True] * 3


@pytest.mark.parametrize("kind", ["plain", "cluster", "asyncio", "asyncio cluster"])
def test_a_connection_that_the_server_closed_while_idle_fails_no_write(start, kind):
    [server] = cluster(start, 1) if "cluster" in kind else [start(tcp=True)]
    with connected(kind, server.port) as make:
        seen = make("k")
        seen.create(100, 1e-9)
        server("CLIENT", "KILL", "TYPE", "normal")
        if "asyncio" in kind:
            # An event loop that runs all the time would have heard of it.
            seen.runner.run(asyncio.sleep(0.05))
        assert seen.add_many(ITEMS) == [True] * 3


@pytest.mark.parametrize("kind", ["cluster", "asyncio cluster"])
def test_writes_follow_a_slot_that_moves(start, kind):
    source, target = nodes = cluster(start, 2)
    with connected(kind, source.port) as make:
        filters = [make(f"{TAG}{it}") for it in ITEMS]
        for seen in filters:
            seen.create(100, 1e-9, cuckoo=True)

        def add_to_each():
            assert [seen.add_many(["x", ""]) for seen in filters] == [[True, True]] * 3

        move_by_keys(source, target, nodes, add_to_each)
        add_to_each()
    assert [target("CF.COUNT", f"{TAG}{key}", it) for key in ITEMS for it in ("x", "")] == [4] * 6


@full_only
@pytest.mark.parametrize("kind", ["cluster", "asyncio cluster"])
def test_writes_follow_a_failover_in_a_cluster(start, kind):
    *primaries, replica = [start(*NODE_ARGS, tcp=True) for _ in range(4)]
    form(primaries)
    attach(replica, primaries[0], primaries)
    with connected(kind, primaries[1].port) as make:
        seen = make(KEY)
        seen.create(100, 1e-9, cuckoo=True)
        replica.catch_up(primaries[0])
        primaries[0].kill()

        def has_taken_over(node):
            owners = [it[2][2].decode() for it in node("CLUSTER", "SLOTS")]
            return node_id(replica) in owners and b"state:ok" in node("CLUSTER", "INFO")

        wait_for(lambda: all(map(has_taken_over, [*primaries[1:], replica])), "the failover")
        assert seen.add_many(["a"]) == [True]
    assert replica("CF.COUNT", KEY, "a") == 1


@full_only
@pytest.mark.parametrize("version", ["6.0.0", "7.0.0", "8.0.0", "8.1.0"])
def test_with_an_older_redis_py(tmp_path, version):
    install = ["install", "--quiet", "--no-deps", "--target", tmp_path, f"redis=={version}"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    tests = [__file__, ROOT / "integration/test_python.py", "-k", "not older_redis_py"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], env=environment, check=True)
