"""What operators watch: events, `INFO`, memory, defragmentation and the command table."""

import time

import pytest

from harness.server import ROOT, api_version, wait_for
from harness.wire import Error
from support import (
    FAMILIES,
    FULL,
    addition,
    chunks,
    creation,
    fields,
    needs,
    our_commands,
    populate,
)

EVENTS = [
    ("BF.ADD b x", "bloom.reserve bloom.add"),
    ("BF.ADD b x", ""),
    ("BF.BULKADD b LINES y", "bloom.add"),
    ("BF.RESERVE r 0.1 5", "bloom.reserve"),
    ("BF.RESERVE r 0.1 5", ""),
    ("BF.MERGE m 1 b", "bloom.merge"),
    ("BF.RESET b", "bloom.reset"),
    ("CF.INSERT c ITEMS x y", "cuckoo.reserve cuckoo.add"),
    ("CF.DEL c x", "cuckoo.del"),
    ("CF.MDEL c y", "cuckoo.del"),
    ("CF.COMPACT c", "cuckoo.compact"),
    ("CF.ADD c z", "cuckoo.add"),
    ("CF.RESET c", "cuckoo.reset"),
    ("TOPK.RESERVE t 3", "topk.reserve"),
    ("TOPK.INCRBY t a 2", "topk.add"),
    ("TOPK.MERGE u 1 t", "topk.merge"),
    ("TOPK.RESERVE w 3 WINDOW 60 LAYOUT native", "topk.reserve"),
    ("TOPK.ADD w a", "topk.add"),
    ("TOPK.ADVANCE w 4000000000000", "topk.advance"),
    ("TOPK.ADVANCE w 4000000000001", ""),
    ("TOPK.RESET t", "topk.reset"),
    ("CMS.INITBYPROB s 0.1 0.1", "cms.init"),
    ("CMS.INCRBY s a 1", "cms.incrby"),
    ("CMS.MERGE s 1 s", "cms.merge"),
    ("CMS.RESET s", "cms.reset"),
    ("TDIGEST.CREATE d", "tdigest.create"),
    ("TDIGEST.ADD d 1", "tdigest.add"),
    ("TDIGEST.QUANTILE d 0.5", ""),
    ("TDIGEST.MERGE d 1 d", "tdigest.merge"),
    ("TDIGEST.RESET d", "tdigest.reset"),
]


@pytest.mark.parametrize("classes", ["Eg", "Ed"])
def test_keyspace_events(laid_out, classes):
    laid_out("CONFIG", "SET", "notify-keyspace-events", classes)
    listener = laid_out.connect()
    listener("PSUBSCRIBE", "__keyevent*")

    def events_of(*command):
        laid_out.ask(*command)
        laid_out("PUBLISH", "__keyevent:end", "")
        return " ".join(iter(lambda: listener.read()[2].split(b":")[1].decode(), "end"))

    for command, events in EVENTS:
        assert events_of(*command.split()) == events, command
    assert events_of("BF.LOADCHUNK", "copy", *chunks(laid_out, "BF", "m")[0]) == "bloom.loadchunk"
    listener.close()


def test_info_counts_keys_and_bytes(laid_out, layout):
    def usage():
        laid_out.wait_for_frees()
        fields = laid_out.info("bf").items()
        return {name: int(value) for name, value in fields if name.endswith(("_keys", "_bytes"))}

    assert laid_out.info("bf")["bf_rustbloom_version"] in (ROOT / "Cargo.toml").read_text()
    populate(laid_out)
    for family in ("bloom", "cuckoo"):
        # The allocator's rounding and the server's own bytes are in `MEMORY USAGE` alone.
        charged = laid_out("MEMORY", "USAGE", family)
        assert 0.8 * charged - 100 < usage()[f"bf_{family}_{layout}_bytes"] < charged
    # Loading leaves no spare room in a value.
    laid_out("DEBUG", "RELOAD")
    before = usage()
    assert sum(count for name, count in before.items() if name.endswith("_keys")) == 5
    laid_out("DEBUG", "RELOAD")
    assert usage() == before
    laid_out("FLUSHALL", "ASYNC")
    assert not any(usage().values())


LARGE = {
    "bloom": "BF.RESERVE k 0.001 1000",
    "cuckoo": "CF.RESERVE k 1000 EXPANSION 2",
    "topk": "TOPK.RESERVE k 5000 500 3 0.9",
    "cms": "CMS.INITBYDIM k 33000 2",
    "tdigest": "TDIGEST.CREATE k COMPRESSION 3000",
}


def test_deleting_one_string_always_frees_the_same(start):
    """Tests and benchmarks take this measure for a key's true size."""
    server, sizes = start("--lazyfree-lazy-user-del", "no"), set()
    server("SET", "other", "x")
    for _ in range(100):
        server("SET", "k", "x" * 1000)
        sizes.add(server.freed_by_deleting("k"))
    assert 1000 < min(sizes) <= max(sizes) < min(sizes) + 32


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("keys", "items"), [(1, 60_000), (3000, 30)])
def test_memory_usage_is_what_deleting_frees(start, layout, family, keys, items):
    lazy = ["--lazyfree-lazy-user-del", "no", "--slowlog-log-slower-than", -1]
    server = start(*lazy, load=["layout", layout])
    names = [f"k{number}" for number in range(keys)]
    for name in names:
        create = (
            LARGE[family].replace(" k ", f" {name} ").split()
            if keys == 1
            else creation(family, name)
        )
        server.link.pipeline([create, *[addition(family, name, range(items))] * 2])
    reported = sum(server.link.pipeline(["MEMORY", "USAGE", name] for name in names))
    # Only the last connection is left, with no large buffers, and each command has run once.
    server.link.close()
    server.link = server.connect()
    server("DEL", "nothing")
    wait_for(lambda: server.info("clients")["connected_clients"] == "1", "the old client to go")
    before = (server.used_memory(), server.used_memory())[1]
    for name in names:
        server("DEL", name)
    print(f"MEMORY USAGE is {reported / (before - server.used_memory()):.3f} of what was freed")
    assert reported == pytest.approx(before - server.used_memory(), rel=0.1, abs=40 * keys)


def test_a_large_value_is_freed_in_the_background(server):
    server("BF.RESERVE", "b", 0.01, 10**7)
    server("UNLINK", "b")
    wait_for(lambda: server.info("memory")["lazyfreed_objects"] == "1", "the lazy free")


MAKE_MANY = """
for i = tonumber(ARGV[1]), ARGV[2] - 1 do
  local key, kind = 'k' .. i, i % 5
  if kind == 0 then redis.call('BF.MADD', key, i, 'b')
  elseif kind == 1 then redis.call('CF.INSERT', key, 'CAPACITY', 32, 'ITEMS', i, i, 'b')
  elseif kind == 2 then redis.call('TOPK.RESERVE', key, 2, 4, 2, 0.5) redis.call('TOPK.ADD', key, i, 'b')
  elseif kind == 3 then redis.call('CMS.INITBYDIM', key, 8, 2) redis.call('CMS.INCRBY', key, i, 1)
  else redis.call('TDIGEST.CREATE', key, 'COMPRESSION', 2) redis.call('TDIGEST.ADD', key, i, 1) end
end
"""


def make_many(server, count):
    for first in range(0, count, 10_000):
        server("EVAL", MAKE_MANY, 0, first, first + 10_000)


def test_many_small_values_scale_and_give_their_memory_back(start, layout):
    server = start("--slowlog-log-slower-than", -1, load=["layout", layout])

    def cycle(count):
        make_many(server, count)
        used, began = server.used_memory(), time.monotonic()
        server("DEBUG", "RELOAD")
        assert server("DBSIZE") == count
        server("FLUSHALL", "SYNC")
        server.wait_for_frees()
        print(
            f"{count} keys: {used} bytes; save, load and delete take {time.monotonic() - began:.2f} s"
        )
        return used

    cycle(10_000)
    empty = server.used_memory()
    few, many = (
        cycle(count) - empty for count in ((100_000, 10**6) if FULL else (10_000, 100_000))
    )
    assert many == pytest.approx(10 * few, rel=0.1)
    assert server.used_memory() == pytest.approx(empty, abs=100_000)


def test_active_defrag_moves_values_without_harm(laid_out):
    if isinstance(laid_out.ask("CONFIG", "SET", "activedefrag", "yes"), Error):
        pytest.skip("this server was built without active defrag")
    laid_out("CONFIG", "SET", "activedefrag", "no")
    count = 10**6 if FULL else 50_000
    make_many(laid_out, count)
    laid_out(
        "EVAL",
        "for i = 0, ARGV[1] do if i % 3 > 0 then redis.call('DEL', 'k' .. i) end end",
        0,
        count,
    )
    before = laid_out("DEBUG", "DIGEST")
    eager = {"ignore-bytes": 1, "threshold-lower": 1, "cycle-max": 90, "cycle-min": 80}
    for name, value in eager.items():
        laid_out("CONFIG", "SET", f"active-defrag-{name}", value)
    laid_out("CONFIG", "SET", "activedefrag", "yes")

    def has_passed_over_all():
        stats = laid_out.info("stats")
        return (
            int(stats["active_defrag_key_hits"]) + int(stats["active_defrag_key_misses"])
            > count / 3
        )

    wait_for(has_passed_over_all, "a pass of defrag")
    assert int(laid_out.info("stats")["active_defrag_hits"]) > count / 10
    assert laid_out("DEBUG", "DIGEST") == before


def test_the_manual_has_every_command(server):
    manual = "".join(page.read_text() for page in (ROOT / "docs/commands").iterdir())
    assert [name for name in our_commands(server) if f"`{name} " not in manual] == []


@needs(7, 0)
def test_command_docs(server):
    for name in our_commands(server):
        docs = fields(server("COMMAND", "DOCS", name)[1])
        assert docs[b"summary"] and docs[b"complexity"]
        assert fields(docs[b"arguments"][0])[b"type"] == b"key"
    arguments = fields(server("COMMAND", "DOCS", "CMS.MERGE")[1])[b"arguments"]
    weights = fields(arguments[-1])
    assert (weights[b"token"], weights[b"type"]) == (b"WEIGHTS", b"integer")
    assert sorted(weights[b"flags"]) == ["multiple", "optional"]


@needs(7, 0)
def test_clients_are_told_what_not_to_cache(server):
    for name in our_commands(server):
        tips = server("COMMAND", "INFO", name)[0][7]
        is_internal = name.split(".")[1] in ("INFO", "DEBUG", "SCANDUMP", "STATS")
        assert tips == [b"dont-cache", b"dont_cache"] * is_internal, name


@needs(7, 4)
def test_our_own_commands_have_acl_categories(server):
    categories = {"BF": "bloom", "CF": "cuckoo", "TOPK": "topk", "CMS": "cms", "TDIGEST": "tdigest"}
    for category in [*categories.values(), "write", "read"]:
        server("ACL", "SETUSER", category, "~*", f"+@{category}")
    # By their effect, since `ACL CAT` of Redis 7.4 lists no module's commands.
    for name in our_commands(server):
        _, arity, flags, *_ = server("COMMAND", "INFO", name)[0]
        words = [name, "k", *[1] * (abs(arity) - 2)]
        allowed = {
            it
            for it in [*categories.values(), "write", "read"]
            if server("ACL", "DRYRUN", it, *words) == "OK"
        }
        assert allowed == {categories[name.split(".")[0]], "write" if "write" in flags else "read"}


def test_the_log_says_where_acl_categories_are_missing(server):
    server("ACL", "SETUSER", "reader", "on", "nopass", "~*", "+@all", "-@write")
    server("BF.ADD", "k", "a")
    server("AUTH", "reader", "")
    has_run = server.ask("BF.RESET", "k") == "OK"
    assert has_run == (api_version() < (7, 2)) == ("-@write can still run" in server.log())


def test_info_always_has_valkey_blooms_fields(server):
    server("BF.INSERT", "k", "CAPACITY", 10, "ITEMS", *range(7))
    info = server.info("everything")
    expected = {"objects": "1", "filters_across_objects": "1", "items_across_objects": "7"}
    assert {name: info[f"bf_bloom_num_{name}"] for name in expected} == expected
    assert info["bf_bloom_capacity_across_objects"] == "10"
    assert int(info["bf_bloom_total_memory_bytes"]) == server("BF.INFO", "k", "SIZE")[0]
    assert info["bf_bloom_defrag_hits"] == info["bf_bloom_defrag_misses"] == "0"
