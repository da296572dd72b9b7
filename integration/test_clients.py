"""The clients that people already have, unchanged."""

import subprocess

import pytest
import redis

from harness.server import ROOT, program, provide
from support import needs

protocols = pytest.mark.parametrize("protocol", [2, pytest.param(3, marks=needs(7, 0))])


@pytest.fixture
def client(laid_out, protocol):
    with redis.Redis(unix_socket_path=str(laid_out.socket), protocol=protocol) as client:
        yield client


def field(info, attribute, name):
    """redis-py gives an object or a dict, by protocol."""
    return info[name.encode()] if isinstance(info, dict) else getattr(info, attribute)


def copy_by_chunks(commands, source, target):
    iterator = 0
    while (reply := commands.scandump(source, iterator))[0]:
        iterator = reply[0]
        commands.loadchunk(target, *reply)


@protocols
def test_redis_py_bf(client):
    bf = client.bf()
    assert bf.create("b", 0.001, 1000, expansion=4)
    assert (bf.add("b", "a"), bf.madd("b", "a", "b")) == (1, [0, 1])
    assert bf.insert("fixed", ["x"], capacity=5, error=0.01, noScale=True) == [1]
    assert (bf.exists("b", "a"), bf.mexists("b", "b", "c"), bf.card("b")) == (1, [1, 0], 2)
    assert field(bf.info("b"), "expansionRate", "Expansion rate") == 4
    copy_by_chunks(bf, "b", "copy")
    assert bf.mexists("copy", "a", "c") == [1, 0]


@protocols
def test_redis_py_cf(client):
    cf = client.cf()
    assert cf.create("c", 1000, expansion=2, bucket_size=4, max_iterations=30)
    assert (cf.add("c", "a"), cf.addnx("c", "a"), cf.insert("c", ["a", "b"])) == (1, 0, [1, 1])
    assert cf.insertnx("c", ["b", "c"], nocreate=True) == [0, 1]
    assert (cf.count("c", "a"), cf.delete("c", "b"), cf.exists("c", "b")) == (2, 1, 0)
    assert field(cf.info("c"), "bucketSize", "Bucket size") == 4
    copy_by_chunks(cf, "c", "copy")
    assert cf.mexists("copy", "a", "b") == [1, 0]


@protocols
def test_redis_py_topk(client):
    topk = client.topk()
    assert topk.reserve("test", 50, 2000, 7, 0.925)
    assert topk.add("test", "a", "b", "a") == [None] * 3
    assert topk.incrby("test", ["c"], [9]) == [None]
    assert topk.query("test", "a", "z") == [1, 0]
    assert client.execute_command("TOPK.COUNT", "test", "a") == [2]
    assert topk.list("test", withcount=True)[1::2] == [9, 2, 1]
    assert float(field(topk.info("test"), "decay", "decay")) == 0.925


@protocols
def test_redis_py_cms(client):
    cms = client.cms()
    assert cms.initbydim("a", 2000, 7) and cms.initbyprob("b", 0.001, 0.01)
    assert cms.incrby("a", ["x", "y"], [3, 4]) == [3, 4]
    assert cms.merge("b", 1, ["a"], [2])
    assert cms.query("b", "x", "z") == [6, 0]
    assert field(cms.info("b"), "count", "count") == 14


@protocols
def test_redis_py_tdigest(client):
    digest = client.tdigest()
    assert digest.create("t", 100) and digest.add("t", list(range(1, 11)))
    assert digest.merge("m", 1, "t", compression=50, override=True)
    assert (digest.min("m"), digest.max("m"), digest.quantile("m", 0.5)) == (1, 10, [6])
    assert (digest.cdf("m", 5.5), digest.rank("m", 3), digest.revrank("m", 3)) == ([0.5], [2], [7])
    assert (digest.byrank("m", 1), digest.byrevrank("m", 1)) == ([2], [9])
    assert digest.trimmed_mean("m", 0.1, 0.9) == 5.5
    assert field(digest.info("m"), "compression", "Compression") == 50
    assert digest.reset("m")


@protocols
def test_node_redis(laid_out, protocol):
    node = provide("node")
    script = ROOT / "integration/node/client.js"
    assert (
        subprocess.check_output([node, script, laid_out.socket, str(protocol)], timeout=60)
        == b"5 families\n"
    )


def test_redis_cli_sends_a_file(server):
    cli = program().removesuffix("server") + "cli"
    argv = [cli, "-s", server.socket, "-x", "BF.BULKADD", "k", "LINES"]
    assert subprocess.check_output(argv, input=b"\xef\xbb\xbfa\r\n\r\nb\r\na\r\n") == b"1010\n"
