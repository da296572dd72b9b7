"""Beside a build of the released commit: what it wrote opens, and its replicas can upgrade first."""

import functools
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.server import LIBRARY, ROOT, Server
from harness.workload import Workload
from support import (
    assert_estimates_agree,
    bulk,
    chunks,
    digests,
    fields,
    load_chunks,
    needs,
    our_commands,
    tool,
    urls,
)

FILTERS = {"rbloom-BF": "BF", "MBbloom--": "BF", "rbloom-CF": "CF", "MBbloomCF": "CF"}


@functools.cache
def released(name):
    [commit] = re.findall(r"^RELEASED := (\w+)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    folder = subprocess.check_output([ROOT / "scripts/provide", "release", commit], text=True)
    return Path(folder.strip()) / name


def write(server, seed):
    """Returns the Top-K keys that had increments at a decay that leaves them to chance."""
    incremented = set()
    for command in Workload(seed, ours=True, layouts=("native", "redisbloom")).commands(4000):
        reply = server.ask(*command)
        is_increment = command[0] == "TOPK.INCRBY" and isinstance(reply, list)
        if is_increment and 0.01 < float(server("TOPK.INFO", command[1])[7]) < 1:
            incremented.add(command[1].encode())
    server.ask("TOPK.RESERVE", "only adds", 20)
    server("TOPK.ADD", "only adds", *(number * number % 4999 // 3 for number in range(20_000)))
    server.ask("BF.RESERVE", "several chunks", 0.001, 500_000)
    server.ask("CF.RESERVE", "many repeats", 100_000)
    for family, key in [("BF", "several chunks"), ("CF", "many repeats"), ("CF", "many repeats")]:
        bulk(server, f"{family}.BULKADD", key, urls(60_000))
    return incremented


def assert_replays(new, old, incremented):
    """Equal, but for the two corrected answers: t-digest compression and `TOPK.INCRBY`."""
    ours, theirs = digests(new), digests(old)
    assert ours.keys() == theirs.keys()
    for key in (key for key in ours if ours[key] != theirs[key]):
        if old("TYPE", key) == "TDIS-TYPE":
            assert_estimates_agree(new, old, key)
        else:
            assert key in incremented
    assert "CRITICAL" not in new.log()


@pytest.fixture
def old(start, layout):
    load = ["layout", layout]
    return start("--appendonly", "yes", module=released(LIBRARY), load=load, tcp=True)


def test_a_new_replica_follows_an_old_primary(old, start):
    early = start().follow(old)
    incremented = write(old, 30)
    late = start().follow(old)
    incremented |= write(old, 31)
    for replica in (early, late):
        replica.catch_up(old)
        assert_replays(replica, old, incremented)


def opened(old, *args):
    """The new module on a copy of the old one's files."""
    new = Server(*args)
    shutil.copytree(
        old.folder, new.folder, ignore=shutil.ignore_patterns("socket", "log"), dirs_exist_ok=True
    )
    return new


def test_its_files_open(old):
    incremented = write(old, 32)
    with opened(old, "--appendonly", "yes") as new:
        assert_replays(new.start(), old, incremented)
    old("SAVE")
    with opened(old) as new:
        assert digests(new.start()) == digests(old)
    for preamble in ("yes", "no"):
        old("CONFIG", "SET", "aof-use-rdb-preamble", preamble)
        old.rewrite_aof()
        with opened(old, "--appendonly", "yes") as new:
            assert digests(new.start()) == digests(old)


def test_its_keys_move_in_and_back(old, start, tmp_path):
    write(old, 33)
    new = start()
    for key in (key.decode() for key in old("KEYS", "*")):
        old("PERSIST", key)
        new("FLUSHALL")
        new("RESTORE", "payload", 0, old("DUMP", key))
        family = FILTERS.get(old("TYPE", key))
        if family and (dump := chunks(old, family, key)):
            load_chunks(new, family, "chunks", dump)
            pull = ["pull", key, "-o", tmp_path / "f", "--server", f"unix://{old.socket}"]
            subprocess.run([released("rustbloom"), *pull], check=True)
            tool("push", tmp_path / "f", "file", "--server", f"unix://{new.socket}", check=False)
            assert new("EXISTS", "file") == 1
        assert set(digests(new).values()) == set(old("DEBUG", "DIGEST-VALUE", key)), key
        old("RESTORE", key, 0, new("DUMP", "payload"), "REPLACE")
        assert old("DEBUG", "DIGEST-VALUE", key) == [digests(new)[b"payload"]]


def test_a_digest_that_it_saved_with_too_many_centroids_opens(old):
    """Merging a digest into itself doubles its weights, which the release did not bound."""
    draws = random.Random(1)
    old("TDIGEST.CREATE", "k", "COMPRESSION", 1)
    for step in range(1, 59):
        old("TDIGEST.ADD", "k", *(step * draws.uniform(-1, 1) for _ in range(2)))
        old("TDIGEST.MERGE", "k", 1, "k")
    old("SAVE")
    before = fields(old("TDIGEST.INFO", "k"))
    assert before["Merged nodes"] > before["Capacity"]
    with opened(old) as new:
        after = fields(new.start()("TDIGEST.INFO", "k"))
        assert after["Merged nodes"] < after["Capacity"]
        # Weights are stored as doubles.
        assert after["Observations"] == pytest.approx(before["Observations"], rel=1e-15)
        for extreme in ("TDIGEST.MIN", "TDIGEST.MAX"):
            assert new(extreme, "k") == old(extreme, "k")
        new("RESTORE", "copy", 0, new("DUMP", "k"))
        assert digests(new)[b"copy"] == digests(new)[b"k"]


@needs(7, 0)
def test_command_docs_say_which_commands_the_release_lacks(server, start):
    def versions(node):
        docs = fields(node("COMMAND", "DOCS", *our_commands(node)))
        return {
            name: tuple(map(int, fields(it)[b"since"].split(b"."))) for name, it in docs.items()
        }

    before, now = versions(start(module=released(LIBRARY))), versions(server)
    assert {name: since for name, since in now.items() if since <= max(before.values())} == before
