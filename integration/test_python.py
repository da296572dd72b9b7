"""The Python package, through each kind of client."""

import asyncio
import contextlib
import functools
import multiprocessing
import pickle
import random
import sys
import threading
import unicodedata
import uuid
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import redis
import redis.asyncio

import rustbloom
import rustbloom.asyncio
from python_support import Awaited
from rustbloom import Error, Filter, NotFound
from support import FUTURE_MS, fields, tool, urls
from tool_support import (  # noqa: F401
    EXACT,
    SAMPLES,
    TRIMMING,
    Proxy,
    at_nth,
    cluster,
    in_a_scratch_folder,
    lines,
    names,
    remote,
    replaced_twice,
)

AWKWARD = [
    *(b"\xef\xbb\xbfa", b"a", b"", b"\n", b"\r", b"\r\n", b"a\r", b"a\n", b"a\nb", b"b\r\nc"),
    *(b"\xff\xfea\0", b"\0", b" a", "é".encode(), b"\xe9", b"0", b"1"),
]


@pytest.fixture(
    params=[
        "plain resp2",
        "plain resp3 decoding",
        pytest.param("asyncio resp2 decoding", marks=pytest.mark.any_server),
        pytest.param("asyncio resp3", marks=pytest.mark.any_server),
        "cluster resp3",
        pytest.param("asyncio cluster resp2 decoding", marks=pytest.mark.any_server),
    ]
)
def make(request, start):
    """Makes an object of the package from the name of its class and its key."""
    kind = request.param.split()
    nodes = cluster(start, 2) if "cluster" in kind else [start(tcp=True)]
    library = redis.asyncio if "asyncio" in kind else redis
    client = (library.RedisCluster if "cluster" in kind else library.Redis)(
        host="127.0.0.1",
        port=nodes[0].port,
        protocol=2 + ("resp3" in kind),
        decode_responses="decoding" in kind,
    )
    with asyncio.Runner() as runner:

        def make(name, key):
            if "asyncio" in kind:
                return Awaited(runner, getattr(rustbloom.asyncio, name)(client, key))
            return getattr(rustbloom, name)(client, key)

        make.nodes = nodes
        yield make
        runner.run(client.aclose()) if "asyncio" in kind else client.close()


@pytest.fixture
def server(start):
    """With a port, because redis-py 8.0.0 cannot connect to a Unix socket by default."""
    return start(tcp=True)


@pytest.fixture
def client(server):
    with redis.Redis("127.0.0.1", server.port) as client:
        yield client


@contextlib.contextmanager
def watched(server, hook):
    with Proxy(server, hook) as proxy, redis.Redis("127.0.0.1", proxy.port, retry=None) as client:
        yield client


def test_filters(make):
    for key, options in {"b": {}, "s": {"shards": 5}, "c": {"shards": 2, "cuckoo": True}}.items():
        seen = make("Filter", key)
        assert seen.create(30_000, 1e-9, **options) and not seen.create(5, **options)
        for count, item in enumerate(AWKWARD):
            assert seen.contains_many(AWKWARD) == [at < count for at in range(len(AWKWARD))]
            assert seen.add_many([item]) == [True]
        assert seen.add_many(it.decode() for it in urls(12_000)) == [True] * 12_000
        assert seen.add_many(["x", b"x", "é"]) == [True, key == "c", key == "c"]
        flags = seen.contains_many(urls(25_000))
        assert flags == [True] * 12_000 + [False] * 13_000 and set(map(type, flags)) == {bool}
        assert seen.contains_many([]) == seen.add_many(iter(())) == []

        stats = seen.stats()
        assert stats.items == len(AWKWARD) + 12_001 + 2 * (key == "c")
        assert (stats.shards, stats.cuckoo) == (options.get("shards"), key == "c")
        assert (stats.layout, stats.error_rate, stats.window) == ("native", 1e-9, None)
        if key == "c":
            assert seen.remove_many(["", "a\n", "absent", "a\n"]) == [True, True, False, False]
        seen.reset()
        assert not any(seen.contains_many(AWKWARD))
        assert seen.delete() and not seen.delete()
    assert not any(node("DBSIZE") for node in make.nodes)


def test_merges_and_sketches(make):
    for key, items in {"{m}a": "xy", "{m}b": "yz"}.items():
        make("Filter", key).create(100, 1e-9)
        make("Filter", key).add_many(list(items))
    merged = make("Filter", "{m}all")
    for intersect in (False, True):
        merged.merge(["{m}a", "{m}b"], intersect=intersect)
        assert merged.contains_many(list("xyzw")) == [not intersect, True, not intersect, False]

    hour = timedelta(hours=1)
    for name, size in {"TopK": 10, "CountMin": 0.01, "TDigest": 50}.items():
        sketch = make(name, f"{{m}}{name}")
        assert sketch.create(size, window=hour, slices=6) and not sketch.create(size, window=3600)
        assert (sketch.stats().window, sketch.stats().slices) == (hour, 6)
        with pytest.raises(Error, match="exists with window=1:00:00, not 0:01:00"):
            sketch.create(size, window=60)
    [node] = [it for it in make.nodes if it("KEYS", "{m}*")]
    node("TOPK.ADD", "{m}TopK", "a", "b", "a")
    world = make("TopK", "{m}world")
    world.merge(["{m}TopK"])
    assert (node("TOPK.LIST", "{m}world"), world.stats().total) == ([b"a", b"b"], 3)
    world.reset()
    assert world.stats().total == 0


@pytest.mark.parametrize(
    "load", [[], ["layout", "redisbloom"], ["layout", "valkey", "replies", "valkey"]]
)
def test_any_bytes_are_the_items_that_single_commands_mean(start, load):
    server, draw = start(load=load, tcp=True), random.Random(19)
    pieces = [b"\n", b"\r", b"a", b"\0", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]
    seen, known = Filter(redis.Redis("127.0.0.1", server.port), "k"), set()
    seen.create(100_000, 1e-9)
    for _ in range(300):
        items = [b"".join(draw.choices(pieces, k=draw.randrange(6))) for _ in range(8)]
        assert seen.contains_many(items) == [it in known for it in items]
        expected = [not (it in known or known.add(it)) for it in items]
        assert seen.add_many(items, refresh=draw.random() < 0.5) == expected
        assert server("BF.MEXISTS", "k", *items) == [1] * 8
    assert server("BF.CARD", "k") == len(known)


@pytest.mark.parametrize("options", [{}, {"shards": 3}, {"cuckoo": True}])
def test_integers_uuids_and_columns_are_their_usual_text(client, options):
    seen, name = Filter(client, "k"), uuid.UUID(int=0xABC)
    seen.create(100, 1e-9, **options)
    for items, texts in [
        ([0, -1, 2**64], ["0", "-1", "18446744073709551616"]),
        ([0, "", 1, "a\n", name], ["0", "", "1", "a\n", "00000000-0000-0000-0000-000000000abc"]),
        (np.array([0, 2**64 - 1], np.uint64), ["0", "18446744073709551615"]),
        (np.arange(-1, 2, dtype=np.int8), ["-1", "0", "1"]),
        (np.array(["é", "", "bc"]), ["é", "", "bc"]),
        (np.array([b"a", b"bc"]), ["a", "bc"]),
        (pd.Series([7, 0], dtype="Int64"), ["7", "0"]),
        (pd.DataFrame({"path": ["/a", "/b"]})["path"], ["/a", "/b"]),
    ]:
        seen.reset()
        assert seen.add_many(items) == [True] * len(texts)
        assert seen.contains_many(texts) == seen.contains_many(items) == [True] * len(texts)
        assert seen.stats().items == len(texts)


def test_an_integer_is_the_item_that_redis_py_sends(client):
    client.bf().madd("k", 0, -42)
    assert Filter(client, "k").contains_many([0, np.int32(-42), 42]) == [True, True, False]


def test_single_items(make):
    seen = make("Filter", "k")
    assert [seen.add("ab"), seen.add(b"ab"), seen.add(0)] == [True, False, True]
    assert [seen.contains("ab"), seen.contains("0"), seen.contains("a")] == [True, True, False]
    cuckoo = make("Filter", "c")
    cuckoo.create(cuckoo=True)
    assert [cuckoo.add("a"), cuckoo.remove("a"), cuckoo.remove("a")] == [True, True, False]


def test_in(client):
    seen = Filter(client, "k")
    seen.add("ab")
    assert "ab" in seen and "a" not in seen
    with pytest.raises(TypeError, match="await filter.contains"):
        _ = "ab" in rustbloom.asyncio.Filter(redis.asyncio.Redis(), "k")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_filter_goes_to_worker_processes(server, method):
    seen = Filter.from_url(f"redis://127.0.0.1:{server.port}", "k")
    seen.create(1000, 1e-9, shards=2)
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as workers:
        assert sum(workers.map(seen.add, [*range(50)] * 2, chunksize=10)) == 50
        seen_once = pickle.dumps(seen)
    assert all(seen.contains_many(range(50)))
    server("FLUSHALL")
    with pytest.raises(NotFound):
        pickle.loads(seen_once).add("a")


def test_any_client_can_be_made_in_a_worker(start, client):
    [node] = cluster(start, 1)
    connect = functools.partial(redis.RedisCluster, "127.0.0.1", node.port)
    assert pickle.loads(pickle.dumps(Filter(connect, "k"))).add("a")
    original = rustbloom.asyncio.Filter.from_url(
        f"redis://127.0.0.1:{node.port}", "k", cluster=True
    )
    copy = pickle.loads(pickle.dumps(original))
    with asyncio.Runner() as runner:
        assert runner.run(copy.contains("a"))
        runner.run(copy.client.aclose())
    with pytest.raises(TypeError, match=r"Filter.from_url"):
        pickle.dumps(Filter(client, "k"))


def test_revisit_sets_the_window_that_the_tool_sets(client, server):
    tool("dedupe", "--state", "k", "--revisit", "7d", "--capacity", 10, *remote(server))
    assert not Filter(client, "k").create(revisit=timedelta(weeks=1))
    with pytest.raises(Error, match="exists with window"):
        Filter(client, "k").create(revisit=timedelta(days=8))


def test_long_items_go_in_commands_of_bounded_size(server):
    sizes = []
    with watched(server, lambda words: sizes.append(sum(map(len, words)))) as client:
        items = [b"%0*d" % (1 << 20, it % 30) for it in range(40)]
        assert Filter(client, "k").add_many(items) == [True] * 30 + [False] * 10
    assert 1 << 20 < max(sizes) < 17 << 20


def test_bad_arguments_change_nothing(client, server):
    seen = Filter(client, "k")
    frame = pd.DataFrame({"path": ["/a", "/b"]})
    for items in (
        *("abc", b"abc", memoryview(b"abc"), 5, ["a", None], [1.0], [True], [b"a", np.float64(1)]),
        *(frame, frame[["path"]], frame.to_numpy(), np.array("abc"), np.array([True])),
        *(np.array([1], "datetime64[ns]"), np.array([1], "timedelta64[ns]")),
        *(pd.Series([1, None]), pd.Series([1, None], dtype="Int64"), pd.Series(["a", None])),
    ):
        with pytest.raises(TypeError):
            seen.add_many(items)
    for options in (
        {"shards": 0},
        {"shards": 16385},
        {"window": 0},
        {"window": timedelta(seconds=1.5)},
        {"window": 5, "cuckoo": True},
        {"window": 5, "revisit": 5},
        {"revisit": 1},
    ):
        with pytest.raises(ValueError, match="shards|window|revisit"):
            seen.create(100, **options)
    for options in ({}, {"shards": 3}, {"trim": True}):
        with pytest.raises(redis.ResponseError, match="rate"):
            seen.create(100, 2.0, **options)
    with pytest.raises(TypeError, match="asyncio"):
        rustbloom.asyncio.Filter(client, "k")
    with pytest.raises(TypeError, match="asyncio"):
        Filter(redis.asyncio.Redis(), "k")
    assert names(server) == []


def test_other_data_is_never_overwritten(client, server):
    for taken, options in {"a": {}, "b:2": {"shards": 3}, "c": {"shards": 2}}.items():
        server("SET", taken, "mine")
        with pytest.raises(Error, match=taken):
            Filter(client, taken[0]).create(100, **options)
    for call in (Filter(client, "a").delete, lambda: Filter(client, "a").add_many(["x"])):
        with pytest.raises(Error, match="a holds a string"):
            call()
    assert server("MGET", *names(server)) == [b"mine"] * 3


def test_an_existing_filter_must_have_the_options_that_are_asked_for(client):
    Filter(client, "k").create(100, shards=2, window=60)
    for options in ({"shards": 3}, {"window": 61}, {"lowercase": True}, {"cuckoo": True}):
        with pytest.raises(Error, match=f"k exists with {next(iter(options))}="):
            Filter(client, "k").create(100, **options)
    Filter(client, "old").create(100)
    client.set("old:description", TRIMMING)
    for source, fault in {"k": "shards", "old": "same lowercase", "none": "not exist"}.items():
        with pytest.raises(Error, match=fault):
            Filter(client, "merged").merge([source])
    with pytest.raises(Error, match="only a cuckoo"):
        Filter(client, "k").remove_many(["a"])


def test_a_window(client, server):
    seen = Filter(client, "k")
    seen.create(100, 1e-6, window=timedelta(seconds=40))
    later = ["BF.INSERT", "k", "AT"]
    # Only a filter that is far ahead already lets a client move its time on.
    server(*later, FUTURE_MS, "ITEMS", "tick")
    seen.add_many(["kept", "refreshed", "kept\n"])
    server(*later, FUTURE_MS + 30_000, "ITEMS", "tick")
    assert (
        seen.add_many(["kept", "kept\n"], refresh=False) + seen.add_many(["refreshed"])
        == [False] * 3
    )
    server(*later, FUTURE_MS + 58_000, "ITEMS", "tick")
    assert seen.contains_many(["kept", "refreshed", "kept\n"]) == [False, True, False]


@pytest.mark.parametrize("item", ["a", "", "a\n"])
@pytest.mark.parametrize("lost", ["k", "k:0", "k:description"])
def test_a_key_that_has_gone_is_never_taken_for_an_empty_filter(client, server, lost, item):
    seen = Filter(client, "k")
    with pytest.raises(NotFound):
        seen.contains_many([item])
    if lost != "k":
        Filter(client, "k").create(100, shards=1 if lost == "k:0" else None)
    if lost == "k:description":
        server("SET", lost, TRIMMING)
    assert seen.add_many([item]) == [True]
    server("DEL", lost)
    left = names(server)
    for call in (seen.contains_many, seen.add_many, seen.contains_many):
        with pytest.raises(Error, match="missing|not exist|lost its description"):
            call([item])
    assert names(server) == left


def test_a_filter_may_take_over_the_rules_of_its_description(client, server):
    server("BF.ADD", "k", "a")
    server("SET", "k:description", TRIMMING)
    seen = Filter(client, "k")
    assert " a " in seen
    tool("pull", "k", "-o", "f", *remote(server))
    tool("push", "f", "k", *remote(server))
    assert names(server) == ["k"] and " a " in seen and seen.stats().trim


def test_a_full_filter_is_an_error(client, server):
    server("BF.RESERVE", "b", 1e-9, 2, "NONSCALING")
    server("CF.RESERVE", "c", 4, "EXPANSION", 0)
    for key in "bc":
        for end in ("", "\n"):
            with pytest.raises(redis.RedisError, match="full|no room"):
                Filter(client, key).add_many(f"{it}{end}" for it in range(500))


def test_sets_are_made_as_the_tool_makes_them(client, server):
    options = {"shards": 3, "lowercase": True, "window": 3600}
    flags = ["--shards", 3, "--lowercase", "--window", "1h", "--capacity", 1000, "--error", 0.001]
    tool("add", "theirs", *flags, *remote(server), stdin=lines(urls(500)))
    ours = Filter(client, "ours")
    ours.create(1000, 0.001, **options)
    ours.add_many(urls(500))
    assert server("GET", "ours") == server("GET", "theirs")
    for shard in range(3):
        stats = [fields(server("BF.STATS", f"{key}:{shard}")) for key in ("ours", "theirs")]
        assert stats[0] | {"time": 0} == stats[1] | {"time": 0}
    assert len(names(server)) == 8


@pytest.mark.parametrize(("name", "item"), [("sharded", "école"), ("single", "\u2003plain\t")])
def test_golden_sets_open(client, server, name, item):
    tool("push", SAMPLES / "sets-v1" / name, name, *remote(server))
    assert Filter(client, name).contains_many([item, "other"]) == [True, False]


def test_every_character_is_trimmed_and_lowercased_as_by_the_tool(client, server):
    letters = (chr(it) for it in range(1, sys.maxunicode + 1) if it not in (10, 13))
    known = [it for it in letters if unicodedata.category(it) not in ("Cn", "Cs", "Co", "Lo")]
    items = [f"{it}Σx{it}".encode() for it in known] + ["ΟΔΟΣ".encode(), b"\x0b\xffA\x1c\xa0 "]
    flags = ["--trim", "--lowercase", "--whole-lines", "--shards", 7, *EXACT]
    # The tool drops one byte order mark from a line's start, and one item starts with another.
    text = lines(b"\xef\xbb\xbf" + item for item in items)
    assert tool("add", "k", *flags, *remote(server), stdin=text, check=False).returncode == 0
    flags = Filter(client, "k").contains_many(items)
    assert [item for item, flag in zip(items, flags, strict=True) if not flag] == []


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ('"rustbloom_set":3,"new":1', "newer release"),
        ('"rustbloom_set":2', "damaged"),
        ('"rustbloom_set":2,"match":"other"', "damaged"),
        ('"rustbloom_set":1,"match":"address"', "damaged"),
        ('"rustbloom_set":1,"new":1', "damaged"),
        ('"rustbloom_set":"1"', "damaged"),
        ('"rustbloom_set":1,"replacing":"all"', "damaged"),
        ('"rustbloom_set":1,', "damaged"),
    ],
)
def test_a_description_that_is_not_understood_is_refused(client, server, change, fault):
    Filter(client, "k").create(100, shards=2)
    server("SET", "k", server("GET", "k").decode().replace('"rustbloom_set":1', change))
    with pytest.raises(Error, match=fault):
        Filter(client, "k").contains_many(["a"])


def test_shards_without_a_description_are_refused(client, server):
    Filter(client, "k").create(100, shards=2)
    server("DEL", "k")
    with pytest.raises(Error, match="shards but no description"):
        Filter(client, "k").add_many(["a"])


def test_a_user_who_may_read_only_the_filter_is_warned(server):
    server("BF.ADD", "k", "a")
    server("ACL", "SETUSER", "reader", "on", ">secret", "~k", "+@all")
    client = redis.Redis("127.0.0.1", server.port, username="reader", password="secret")
    with pytest.warns(UserWarning, match="k:description may not be read"):
        assert Filter(client, "k").contains_many(["a"]) == [True]


def test_a_reader_misses_nothing_while_the_tool_replaces_the_set(make):
    shapes = [[], ["--shards", 3], ["--shards", 3, "--cuckoo"], ["--shards", 7], ["--cuckoo"]]
    for name, flags in enumerate(shapes):
        tool("build", "-o", name, *flags, stdin=lines(urls(2000)))
    place, items = ["k", "--server", f"redis://127.0.0.1:{make.nodes[0].port}"], list(urls(2000))
    tool("push", 0, *place)
    order, pushed = random.Random(2).choices(range(len(shapes)), k=25), []
    pusher = threading.Thread(
        target=lambda: pushed.extend(tool("push", it, *place) for it in order)
    )
    pusher.start()
    try:
        seen = make("Filter", "k")
        while pusher.is_alive():
            assert all(seen.contains_many(items))
    finally:
        pusher.join()
    assert len(pushed) == len(order)


@pytest.mark.parametrize("between", [["--cuckoo"], ["--shards", 3]])
def test_a_reader_follows_two_replacements_that_leave_the_set_as_it_was(server, between):
    def read(proxy):
        with redis.Redis("127.0.0.1", proxy.port, retry=None) as client:
            assert Filter(client, "k").contains_many(urls(50)) == [True] * 50

    replaced_twice(server, "k", between, read)


def test_a_write_that_meets_another_shape_says_so(client, server):
    seen = Filter(client, "k")
    seen.create(100, shards=2)
    tool("build", "-o", "f", "--shards", 5, *EXACT, stdin=b"a\n")
    tool("push", "f", "k", *remote(server))
    with pytest.raises(Error, match="changed its shape"):
        seen.add_many(urls(50))
    seen.add_many(urls(50))
    assert tool("filter", "k", *remote(server), stdin=lines(urls(50))) == lines(urls(50))


def test_crawlers_that_start_together_make_one_set(server):
    async def crawl():
        async with redis.asyncio.Redis(unix_socket_path=str(server.socket)) as client:
            seen = rustbloom.asyncio.Filter(client, key)
            return await seen.create(1000, 1e-9, shards=shards), *await seen.add_many(["a"])

    async def crawl_together():
        return await asyncio.gather(*(crawl() for _ in range(8)))

    for key, shards in {"one": None, "many": 20}.items():  # noqa: B007
        assert list(map(sum, zip(*asyncio.run(crawl_together()), strict=True))) == [1, 1]
    assert len(names(server)) == 22


def test_a_creation_that_is_cut_off_leaves_nothing(server):
    def cut_off(_):
        raise ConnectionError

    with (
        watched(server, at_nth("BF.RESERVE", 3, cut_off)) as client,
        pytest.raises(redis.ConnectionError),
    ):
        Filter(client, "k").create(100, shards=5)
    assert names(server) == []


def test_each_node_gets_one_pipeline_for_a_batch(start):
    nodes = cluster(start, 3)
    seen = Filter(redis.RedisCluster("127.0.0.1", nodes[0].port), "k")
    seen.create(1000, shards=90)

    def reads():
        return sum(int(it.info("stats")["total_reads_processed"]) for it in nodes)

    before = reads()
    seen.contains_many(map(str, range(500)))
    # One for each node, one for the description, and three for the counting.
    assert reads() - before <= 3 + 1 + 3
