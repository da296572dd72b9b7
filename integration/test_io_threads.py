"""Many clients at once, on a server with I/O threads, the AOF and a replica."""

import contextlib
import random

import pytest

from harness import cluster
from harness.server import is_valkey
from harness.wire import Error, frame
from harness.workload import LAYOUTS, Workload, mangled
from support import (
    FULL,
    assert_agrees,
    assert_follows,
    chunks,
    digests,
    our_commands,
    put_off_expiry,
    refused,
)
from test_valkey_layout import BLOBS

MERGES = [f"{prefix}.MERGE" for prefix in ("BF", "CMS", "TOPK", "TDIGEST")]


def io_threads():
    """With the switches that put them to work under a test's light load."""
    always = ["--events-per-io-thread", 0] if is_valkey() else []
    return ["--io-threads", 4, "--io-threads-do-reads", "yes", *always]


def crowd(server, commands, clients=50, depth=1):
    """Each client sends `depth` commands before any reads. Returns all the replies."""
    commands, replies = list(commands), []
    with contextlib.ExitStack() as stack:
        links = [
            stack.enter_context(contextlib.closing(server.connect(tcp=True)))
            for _ in range(clients)
        ]
        for start in range(0, len(commands), clients * depth):
            batches = [commands[start + at * depth :][:depth] for at in range(clients)]
            for link, batch in zip(links, batches, strict=True):
                link.socket.sendall(b"".join(map(frame, batch)))
            replies += [
                link.read() for link, batch in zip(links, batches, strict=True) for _ in batch
            ]
    return replies


@pytest.fixture(params=["alone", "cluster"])
def site(request, start):
    """A primary and its replica."""
    args = [*io_threads(), *cluster.NODE_ARGS * (request.param == "cluster")]
    primary = start(*args, "--appendonly", "yes", load=["max-key-bytes", 30_000], tcp=True)
    replica = start(*args, tcp=True)
    if request.param == "alone":
        return primary, replica.follow(primary)
    cluster.form([primary])
    return primary, cluster.attach(replica, primary, [primary])


def test_the_mixed_workload(site):
    primary, replica = site
    workload = Workload(20, ours=True, layouts=LAYOUTS, prefix=cluster.TAG)
    replies = crowd(primary, workload.commands(6000), depth=2)
    assert sum(isinstance(reply, Error) for reply in replies) < len(replies) / 2
    assert_follows(replica, primary)
    expected = digests(primary)
    assert digests(primary.restart()) == expected


def other_commands(source, key):
    """Valid forms of the commands that the workload lacks."""
    source("BF.ADD", "BF", "a")
    source("CF.ADD", "CF", "a")
    commands = [["BF.LOAD", key("bf"), BLOBS["0/default"]], ["TDIGEST.INFO", key("td")]]
    commands.append(["TDIGEST.TRIMMED_MEAN", key("td"), 0.1, 0.9])
    commands.append(["BF.EXPLAIN", key("bf"), "item.example"])
    for name in ("CDF", "RANK", "REVRANK", "BYRANK", "BYREVRANK"):
        commands.append([f"TDIGEST.{name}", key("td"), 1])
    for family in ("BF", "CF"):
        name = key(family.lower())
        commands += [[f"{family}.EXISTS", name, "a"], [f"{family}.SCANDUMP", name, 0]]
        commands.append([f"{family}.BULKEXISTS", name, "LINES", "a\nb"])
        for pair in chunks(source, family, family):
            commands.append([f"{family}.LOADCHUNK", f"{cluster.TAG}{family} copy", *pair])
    return commands


def test_every_command_valid_and_mangled(site, start):
    primary, replica = site
    workload, draws = (
        Workload(24, ours=True, layouts=LAYOUTS, prefix=cluster.TAG),
        random.Random(24),
    )
    others, commands = other_commands(start(), workload.key), []
    for command in workload.commands(200_000 if FULL else 15_000):
        commands += [mangled(command, draws), ["INCR", f"{cluster.TAG}counter"]]
        if draws.random() < 0.1:
            commands.append(mangled(draws.choice(others), draws))
    assert {command[0] for command in commands} >= set(our_commands(primary))
    replies = crowd(primary, commands, clients=30, depth=8)
    assert not any(refused(reply, "internal error") for reply in replies)
    put_off_expiry(primary, primary("KEYS", "*"))
    replica.catch_up(primary)
    assert "CRITICAL" not in replica.log()
    assert_agrees(replica, primary)


def test_merges_with_any_count(site):
    primary, replica = site
    for command in ("BF.ADD {}BF a", "CMS.INITBYDIM {}CMS 9 2", "TOPK.RESERVE {}TOPK 2"):
        primary(*command.format(cluster.TAG).split())
    primary("TDIGEST.CREATE", f"{cluster.TAG}TDIGEST", "COMPRESSION", 5)
    commands = []
    for name in MERGES:
        key = cluster.TAG + name.split(".")[0]
        for count in (1, 2, 0, -1, "x"):
            commands += [[name, key, count, key], ["INCR", f"{cluster.TAG}counter"]]
    replies = crowd(primary, commands * 2500, clients=30, depth=12)
    assert set(replies[::10]) == {"OK"}
    assert all(isinstance(reply, Error) for at in (2, 4, 6, 8) for reply in replies[at::10])
    assert_follows(replica, primary)
    if primary.info("cluster")["cluster_enabled"] == "1":
        for name, key, *_ in commands[::10]:
            assert refused(primary.ask(name, key, 2, key, "{other}"), "CROSSSLOT")
