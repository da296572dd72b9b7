"""Beside a build of each release: what it wrote opens, and its replicas can upgrade first."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.server import LIBRARY, ROOT, Server, provide
from harness.workload import LAYOUTS, Workload
from support import (
    assert_estimates_agree,
    bulk,
    chunks,
    digests,
    fields,
    full_only,
    load_chunks,
    needs,
    our_commands,
    tool,
    urls,
)

FILTERS = {
    "rbloom-BF": "BF",
    "bloomfltr": "BF",
    "MBbloom--": "BF",
    "rbloom-CF": "CF",
    "MBbloomCF": "CF",
}


[RELEASED] = re.findall(r"^RELEASED := (.+)", (ROOT / "Makefile").read_text(), re.MULTILINE)

pytestmark = full_only


@functools.cache
def released(commit, name):
    folder = provide("release", commit)
    return Path(folder) / name


def write(server, seed):
    version = server.info("bf")["bf_rustbloom_version"]
    layouts = ("native", "redisbloom") if version == "0.1.0" else LAYOUTS
    lacking = ("BF.EXCEPT", "BF.EXCEPTIONS") if version in ("0.1.0", "0.2.0") else ()
    commands = Workload(seed, ours=True, layouts=layouts).commands(4000)
    server.link.pipeline([it for it in commands if it[0] not in lacking])
    server.ask("TOPK.RESERVE", "only adds", 20)
    server("TOPK.ADD", "only adds", *(number * number % 4999 // 3 for number in range(20_000)))
    server.ask("BF.RESERVE", "several chunks", 0.001, 500_000)
    server.ask("CF.RESERVE", "many repeats", 100_000)
    for family, key in [("BF", "several chunks"), ("CF", "many repeats"), ("CF", "many repeats")]:
        bulk(server, f"{family}.BULKADD", key, urls(60_000))


def assert_replays(new, old):
    """Equal, but for the answers that were corrected in place: see `docs/formats.md`."""
    ours, theirs = digests(new), digests(old)
    assert ours.keys() == theirs.keys()
    for key in (key for key in ours if ours[key] != theirs[key]):
        if old("TYPE", key) == "TDIS-TYPE":
            assert_estimates_agree(new, old, key)
        else:
            # Only a decay that leaves the counts to chance.
            assert 0.01 < float(old("TOPK.INFO", key)[7]) < 1
    assert "CRITICAL" not in new.log()


@pytest.fixture(params=RELEASED.split())
def commit(request):
    return request.param


@pytest.fixture
def old(start, layout, commit):
    load = ["layout", layout]
    return start("--appendonly", "yes", module=released(commit, LIBRARY), load=load, tcp=True)


def test_a_new_replica_follows_an_old_primary(old, start):
    early = start().follow(old)
    write(old, 30)
    late = start().follow(old)
    write(old, 31)
    for replica in (early, late):
        replica.catch_up(old)
        assert_replays(replica, old)


def opened(old, *args):
    """The new module on a copy of the old one's files."""
    new = Server(*args)
    shutil.copytree(
        old.folder, new.folder, ignore=shutil.ignore_patterns("socket", "log"), dirs_exist_ok=True
    )
    return new


def test_its_files_open(old):
    write(old, 32)
    with opened(old, "--appendonly", "yes") as new:
        assert_replays(new.start(), old)
    old("SAVE")
    with opened(old) as new:
        assert digests(new.start()) == digests(old)
    for preamble in ("yes", "no"):
        old("CONFIG", "SET", "aof-use-rdb-preamble", preamble)
        old.rewrite_aof()
        with opened(old, "--appendonly", "yes") as new:
            assert digests(new.start()) == digests(old)


def test_its_keys_move_in_and_back(old, commit, start, tmp_path):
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
            subprocess.run([released(commit, "rustbloom"), *pull], check=True)
            tool("push", tmp_path / "f", "file", "--server", f"unix://{new.socket}", check=False)
            assert new("EXISTS", "file") == 1
        assert set(digests(new).values()) == set(old("DEBUG", "DIGEST-VALUE", key)), key
        old("RESTORE", key, 0, new("DUMP", "payload"), "REPLACE")
        assert old("DEBUG", "DIGEST-VALUE", key) == [digests(new)[b"payload"]]


@needs(7, 0)
def test_command_docs_say_which_commands_the_release_lacks(server, start, commit):
    def versions(node):
        docs = fields(node("COMMAND", "DOCS", *our_commands(node)))
        return {
            name: tuple(map(int, fields(it)[b"since"].split(b"."))) for name, it in docs.items()
        }

    before, now = versions(start(module=released(commit, LIBRARY))), versions(server)
    assert {name: since for name, since in now.items() if since <= max(before.values())} == before
