"""Rules and exceptions from the Python package."""

import asyncio
import random

import pytest
import redis
import redis.asyncio

import rustbloom.asyncio
from python_support import Awaited
from rustbloom import Error, Explanation, Filter
from rustbloom._shards import usual_site
from support import fields, tool
from test_rules import COVERED, ENTRIES, EXCEPTIONS, NOT_COVERED
from tool_support import cluster, in_a_scratch_folder, lines, names, remote  # noqa: F401

EXPECTED = [True] * len(COVERED) + [False] * len(NOT_COVERED)


@pytest.fixture(params=["blocking resp2 decoding", "asyncio resp3"])
def blocked(request, server):
    if request.param.startswith("blocking"):
        with redis.Redis(
            unix_socket_path=str(server.socket), protocol=2, decode_responses=True
        ) as client:
            yield Filter(client, "k")
        return
    with asyncio.Runner() as runner:
        client = redis.asyncio.Redis(unix_socket_path=str(server.socket), protocol=3)
        yield Awaited(runner, rustbloom.asyncio.Filter(client, "k"))
        runner.run(client.aclose())


@pytest.mark.parametrize("shards", [None, 5])
def test_a_blocklist(blocked, server, shards):
    assert blocked.create(100, match="address", shards=shards)
    assert len(names(server)) == (shards or 0) + 1
    assert blocked.add_many(ENTRIES) == [True] * len(ENTRIES)
    assert blocked.add_exceptions(EXCEPTIONS) == [True] * 3
    assert blocked.contains_many(COVERED + NOT_COVERED) == EXPECTED
    asked = lines(map(str.encode, COVERED + NOT_COVERED))
    assert tool("filter", "k", *remote(server), stdin=asked).decode().splitlines() == COVERED
    assert blocked.exceptions() == [
        b"198.51.100.128/25",
        b"http://web.example/a/ok",
        b"ok.example.org",
    ]
    assert blocked.explain("a.bücher.example") == Explanation(b"xn--bcher-kva.example", None)
    assert blocked.explain("198.51.100.200") == Explanation(None, b"198.51.100.128/25")
    assert (blocked.stats().match, blocked.stats().error_rate) == ("address", 1e-6)
    assert not blocked.add_exception("ok.example.org") and blocked.add("ok.example.org")
    assert blocked.contains("ok.example.org")
    for write in (blocked.add, blocked.add_exception):
        with pytest.raises(redis.ResponseError, match="is not a host name"):
            write("two words")


def test_a_cluster_has_the_shards_that_the_tool_gives(start):
    nodes = cluster(start, 3)
    entries, asked = (lines(map(str.encode, it)) for it in (ENTRIES, EXCEPTIONS))
    url = ["--server", f"redis://127.0.0.1:{nodes[0].port}"]
    tool("add", "k", "--match", "address", "--shards", 9, *url, stdin=entries)
    tool("remove", "k", *url, stdin=asked)
    with redis.RedisCluster("127.0.0.1", nodes[0].port) as client:
        assert Filter(client, "k").contains_many(COVERED + NOT_COVERED) == EXPECTED


def test_the_usual_spellings_have_the_site_that_the_server_gives(server):
    server("BF.RESERVE", "k", 0.01, 100, "MATCH", "address")
    pieces = [*"aB1.../@-_+?#:\\ \n", "http://", "*.", "org", "0x1", "255", "010", "1.2.", "é"]
    draws = random.Random(28)
    items = {"".join(draws.choices(pieces, k=draws.randint(2, 8))).encode() for _ in range(200_000)}
    usual = {item: site for item in items if (site := usual_site(item))}
    replies = server.link.pipeline(["BF.EXPLAIN", "k", item] for item in usual)
    theirs = {item: fields(reply)["site"] for item, reply in zip(usual, replies, strict=True)}
    # An item that is no address is absent from any shard, and refused by any.
    sited = {item: site for item, site in theirs.items() if site}
    assert len(sited) > 500 and sited == {item: usual[item] for item in sited}
    replies = server.link.pipeline(["BF.ADD", "k", it] for it in theirs.keys() - sited.keys())
    assert 1 not in replies


@pytest.mark.parametrize("cuckoo", [False, True])
def test_one_filter_needs_no_description(blocked, server, cuckoo):
    blocked.create(lowercase=True, trim=True, cuckoo=cuckoo)
    blocked.add(" Ann ")
    assert names(server) == ["k"] and server(f"{'CF' if cuckoo else 'BF'}.EXISTS", "k", "ANN")
    assert blocked.stats().lowercase and blocked.stats().trim and blocked.contains("aNN\n")
    with pytest.raises(Error, match="exists with match=None"):
        blocked.create(match="address")


def test_what_cannot_work_is_refused(blocked, server):
    for options in (
        {"match": "name"},
        {"match": "address", "cuckoo": True},
        {"match": "address", "window": 60},
    ):
        with pytest.raises(ValueError, match="match is"):
            blocked.create(**options)
    with pytest.raises(rustbloom.NotFound):
        blocked.add_exception("a")
    blocked.create(cuckoo=True)
    with pytest.raises(Error, match="has no exceptions"):
        blocked.add_exception("a")
