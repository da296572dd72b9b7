"""`push` and `pull` of `rustbloom.local`, through each kind of client."""

import pytest
import redis
import redis.asyncio

from rustbloom.local import BloomFilter, CountMinSketch, CuckooFilter, Error, TDigest, TopK
from support import bulk, tool, urls
from tool_support import (  # noqa: F401
    SAMPLES,
    TRIMMING,
    Proxy,
    at_nth,
    cluster,
    in_a_scratch_folder,
    names,
    remote,
)


@pytest.fixture
def client(server):
    return redis.Redis(unix_socket_path=str(server.socket))


def large():
    """It has several chunks."""
    seen = BloomFilter(10**6)
    seen.add_many(urls(20_000))
    return seen


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (redis.Redis, {"protocol": 2, "decode_responses": True}),
        (redis.Redis, {"protocol": 3}),
        (redis.RedisCluster, {"protocol": 3, "decode_responses": True}),
    ],
)
def test_every_structure_goes_to_a_key_and_comes_back(start, kind, options):
    nodes = cluster(start, 2) if kind is redis.RedisCluster else [start(tcp=True)]
    client = kind(host="127.0.0.1", port=nodes[0].port, **options)
    keys = ["a", "{tag}b", "c{}{d}", b"\xff", "é", "f"]
    made = [large(), BloomFilter(10), CuckooFilter(10), TopK(3, window=99), CountMinSketch(0.01)]
    for key, each in zip(keys, [*made, TDigest()], strict=True):
        each.add_many([7] * 3 if isinstance(each, TDigest) else range(500))
        # The second replaces the first.
        each.push(client, key), each.push(client, key)
        pulled = type(each).pull(client, key)
        assert pulled.stats().total == 3 if key == "f" else pulled.to_bytes() == each.to_bytes()
        assert client.ttl(key) == -1
    assert sum(node("DBSIZE") for node in nodes) == len(keys)
    assert client.bf().exists("a", next(urls(1))) and client.cf().exists("c{}{d}", 7)


@pytest.mark.parametrize(
    ("kind", "creation"),
    [
        (BloomFilter, "BF.RESERVE k 0.01 100 LAYOUT redisbloom"),
        (BloomFilter, "BF.RESERVE k 0.01 100 LAYOUT valkey"),
        (CuckooFilter, "CF.RESERVE k 4000 LAYOUT redisbloom"),
    ],
)
def test_other_layouts_are_pulled_mapped_and_pushed_back(server, client, kind, creation):
    server(*creation.split())
    empty = kind.pull(client, "k")
    assert len(empty) == 0 and empty.stats().layout == creation.split()[-1]
    bulk(server, f"{creation[:2]}.BULKADD", "k", urls(100_000))
    asked = list(urls(101_000, 99_000))
    answers = list(map(bool, server(f"{creation[:2]}.MEXISTS", "k", *asked)))
    kind.pull(client, "k").save("f")
    # Each lookup is a file's first, which verifies only what it reads.
    assert [item in kind.open("f") for item in asked[::10]] == answers[::10]
    assert kind.open("f").contains_many(asked) == answers
    kind.open("f").push(client, "copy")
    assert list(map(bool, server(f"{creation[:2]}.MEXISTS", "copy", *asked))) == answers


def test_a_pull_is_whole_though_the_key_changes_under_it(server):
    server("CF.RESERVE", "k", 10**6)
    bulk(server, "CF.BULKADD", "k", urls(20_000))
    hook = at_nth("CF.SCANDUMP", 3, lambda _: server("CF.DEL", "k", next(urls(1))))
    with Proxy(server, hook) as proxy:
        pulled = CuckooFilter.pull(redis.Redis(port=proxy.port), "k")
    assert hook.seen >= 3 and len(pulled) == 19_999 and all(pulled.contains_many(urls(20_000, 1)))


def test_readers_see_the_old_filter_during_a_push_and_after_one_that_fails(server):
    server("BF.ADD", "k", "old")

    def evict(words):
        assert server("BF.EXISTS", "k", "old") == 1 and server("TTL", words[1]) > 0
        server("DEL", words[1])

    with Proxy(server, at_nth("BF.LOADCHUNK", 3, evict)) as proxy:
        client = redis.Redis(port=proxy.port)
        with pytest.raises(redis.ResponseError):
            large().push(client, "k")
        assert names(server) == ["k"] and server("BF.EXISTS", "k", "old") == 1

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    client = redis.Redis(unix_socket_path=str(server.socket))
    client.set_response_callback("PERSIST", interrupt)
    with pytest.raises(KeyboardInterrupt):
        large().push(client, "k")
    assert names(server) == ["k"] and server("BF.EXISTS", "k", "old") == 1


def test_other_data_is_neither_overwritten_nor_misread(server, client):
    server("HSET", "hash", "a", 1)
    server("TOPK.RESERVE", "top", 3)
    server("BF.ADD", "old", "a")
    server("SET", "old:description", TRIMMING)
    tool("add", "set", "--shards", 2, *remote(server), stdin=b"a\n")
    before = server("DEBUG", "DIGEST")
    causes = {"hash": "holds a hash", "top": "not a filter", "old": "description", "set": "shards"}
    for key, cause in causes.items():
        for transfer in (BloomFilter(10).push, BloomFilter.pull):
            with pytest.raises(Error, match=cause):
                transfer(client, key)
    with pytest.raises(Error, match="not a sketch"):
        TopK(3).push(client, "old")
    with pytest.raises(Error, match="holds a TopK, not a TDigest"):
        TDigest.pull(client, "top")
    with pytest.raises(Error, match="does not exist"):
        BloomFilter.pull(client, "missing")
    with pytest.raises(TypeError, match="blocking client"):
        BloomFilter(10).push(redis.asyncio.Redis(), "k")
    assert server("DEBUG", "DIGEST") == before


def test_a_user_who_may_only_read_one_key_can_pull_it(server):
    server("BF.ADD", "k", "a")
    server("ACL", "SETUSER", "reader", "on", ">secret", "~k", "+type", "+bf.scandump", "+hello")
    client = redis.Redis(unix_socket_path=str(server.socket), username="reader", password="secret")
    assert "a" in BloomFilter.pull(client, "k")
