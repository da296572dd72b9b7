"""The mixed workload and its replicas, under the settings that large sites use."""

import re

import pytest

from harness import cluster
from harness.server import api_version, is_valkey
from harness.wire import Error
from harness.workload import LAYOUTS, Workload
from support import (
    assert_agrees,
    assert_follows,
    digests,
    moves,
    needs,
    refused,
    urls,
)

POLICIES = [
    "noeviction",
    "allkeys-lru",
    "allkeys-lfu",
    "allkeys-random",
    "volatile-lru",
    "volatile-ttl",
]


@pytest.mark.parametrize("policy", POLICIES)
def test_eviction(start, policy):
    primary = start("--maxmemory-policy", policy, "--repl-backlog-size", "16kb", tcp=True)
    replica = start().follow(primary)
    workload, ballast = Workload(21, ours=True, layouts=LAYOUTS), urls(10**6)
    primary.link.pipeline(workload.commands(200))
    limit, replies = primary.used_memory() + 1_000_000, []
    for _ in range(4):
        primary("CONFIG", "SET", "maxmemory", limit)
        for command in workload.commands(1000):
            replies += primary.link.pipeline(
                [["SET", next(ballast), "x" * 1000, "EX", 1000], command]
            )
        # Or the comparison itself would evict.
        primary("CONFIG", "SET", "maxmemory", 0)
        assert_follows(replica, primary)
    evicted = int(primary.info("stats")["evicted_keys"])
    short = sum(refused(reply, "OOM") for reply in replies)
    assert (evicted == 0 and short > 0) if policy == "noeviction" else (evicted > 0 and short == 0)


@moves
@pytest.mark.parametrize("shortage", ["maxmemory", "max-key-bytes"])
def test_slots_move_into_a_node_that_is_short_of_memory(start, move, shortage):
    """A lone server gets every command that the cluster accepted, and must end up the same."""
    source, source_replica, target_replica = (start(*cluster.NODE_ARGS, tcp=True) for _ in range(3))
    tight = ["max-key-bytes", "1mb"] * (shortage == "max-key-bytes")
    target, lone = start(*cluster.NODE_ARGS, load=tight, tcp=True), start()
    nodes = [source, target]
    cluster.form(nodes)
    cluster.attach(source_replica, source, nodes)
    cluster.attach(target_replica, target, nodes)
    workload = Workload(22, ours=True, layouts=LAYOUTS, prefix=cluster.TAG, windows=(10**8, 10**9))
    large = [f"{cluster.TAG}large-{name}" for name in ("bf", "cms", "copy")]
    small = [f"{cluster.TAG}small-{name}" for name in ("bf", "cms", "td", "topk")]

    def run(commands):
        for command in commands:
            reply = source.ask(*command)
            if refused(reply, "ASK "):
                reply = target.link.pipeline([["ASKING"], command])[1]
            if not isinstance(reply, Error) or "went in" in reply:
                assert isinstance(lone.ask(*command), Error) == isinstance(reply, Error), command

    run([["BF.INSERT", large[0], "CAPACITY", 5_000_000, "ITEMS", "a"]])
    run([["CMS.INITBYDIM", large[1], 500_000, 3], ["CMS.INCRBY", large[1], "a", 1]])
    run(
        [["BF.ADD", small[0], "a"], ["CMS.INITBYDIM", small[1], 9, 2], ["TDIGEST.CREATE", small[2]]]
    )
    run([["TOPK.RESERVE", small[3], 2], ["TOPK.ADD", small[3], "a"]])
    run(workload.commands(1500))
    assert_follows(source_replica, source)
    if shortage == "maxmemory":
        target("CONFIG", "SET", "maxmemory", target.used_memory() + 3_000_000)

    if move is cluster.move_by_keys:
        # `MIGRATE` deletes only what has arrived, so here a refusal is loud and loses nothing.
        with pytest.raises(RuntimeError, match="Target instance replied with error"):
            move(source, target, nodes)
        assert source("DBSIZE") + target("DBSIZE") == lone("DBSIZE")
        if shortage == "max-key-bytes":
            return
        target("CONFIG", "SET", "maxmemory", 0)
        move(source, target, nodes, lambda: run(workload.commands(20)))
    elif is_valkey() and shortage == "maxmemory":
        # Valkey itself calls off an import that passes `maxmemory`, and the source keeps its keys.
        with pytest.raises(RuntimeError, match="OOM"):
            move(source, target, nodes)
        assert_agrees(source, lone)
        return
    else:
        copy = ["COPY", large[1], large[2], "REPLACE"]
        # With the flag `getkeys-api`, propagating one of these overflows the stack of Redis 8.
        merges = [
            [f"{it}.MERGE", key, 1, key]
            for it, key in zip(("BF", "CMS", "TDIGEST", "TOPK"), small, strict=True)
        ]
        move(source, target, nodes, lambda: run([copy, *merges, *workload.commands(20)]))
        assert lone("EXISTS", large[2]) == 1
        # The limits hold again once the slot has arrived.
        assert isinstance(target.ask(*copy), Error)
        target("CONFIG", "SET", "maxmemory", 0)
    assert_agrees(target, lone)
    target_replica.catch_up(target)
    assert_agrees(target_replica, target)


def test_config_rewrite_and_a_restart(start, layout):
    primary = start("--appendonly", "yes", load=["layout", layout], tcp=True, config="")
    replica = start().follow(primary)
    workload = Workload(23, ours=True, layouts=LAYOUTS)
    primary.link.pipeline(workload.commands(2000))
    before, settings = digests(primary), primary("CONFIG", "GET", "*[bc]f[.-]*")
    if api_version() < (7, 0):
        primary.config.write_text(f"loadmodule {primary.module} layout {layout}\n")
    primary("CONFIG", "REWRITE")
    assert digests(primary.restart(from_config=True)) == before
    assert sorted(primary("CONFIG", "GET", "*[bc]f[.-]*")) == sorted(settings)
    primary.link.pipeline(workload.commands(2000))
    replica.catch_up(primary)
    assert_agrees(replica, primary)


def our_lines(server):
    server("CONFIG", "REWRITE")
    return re.findall(r"^[bc]f[.-].*", server.config.read_text().replace('"', ""), re.MULTILINE)


def cuckoo_expansions(server):
    """What a new filter gets in each layout."""
    server("FLUSHALL")
    layouts = ("native", "redisbloom")
    for layout in layouts:
        server("CF.RESERVE", layout, 100, "LAYOUT", layout)
    return [server("CF.INFO", layout)[13] for layout in layouts]


@needs(7, 0)
@pytest.mark.parametrize(
    ("config", "load"), [("", []), ("", ["layout", "redisbloom"]), ("bf.layout redisbloom", [])]
)
def test_config_rewrite_writes_nothing_that_is_unset(start, config, load):
    server = start(config=config, load=load)
    assert our_lines(server) == [config] * bool(config)
    assert cuckoo_expansions(server.restart(from_config=True)) == [2, 1]


@needs(7, 0)
@pytest.mark.parametrize("value", [1, 2, 8])
def test_a_config_that_names_the_cuckoo_expansion_keeps_it(start, value):
    line = f"{'' if api_version() >= (8, 0) else 'bf.'}cf-expansion-factor {value}"
    server = start(config=f"{line}\nbf.max-key-bytes 12345\n")
    assert our_lines(server) == [line, "bf.max-key-bytes 12345"]
    assert cuckoo_expansions(server.restart(from_config=True)) == [value, value]
