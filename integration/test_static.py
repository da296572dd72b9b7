"""Static filters, from the tool to a server and back."""

import gzip
import json
import os
import re

import pytest

from support import (
    assert_follows,
    bulk,
    chunks,
    digests,
    fields,
    load_chunks,
    rate,
    refused,
    tool,
    urls,
)


@pytest.fixture
def push(tmp_path):
    def push(server, key, items, *options):
        tool("build", "--static", "-o", tmp_path / key, *options, stdin=b"\n".join(items))
        tool("push", tmp_path / key, key, "--server", f"unix://{server.socket}")

    return push


def test_it_is_a_bloom_filter_to_every_client(server, push):
    push(server, "s", urls(1_000_000), "--error", 0.001)
    assert server("TYPE", "s") == "rbloom-BF"
    assert b"0" not in bulk(server, "BF.BULKEXISTS", "s", urls(1_000_000))
    assert (
        server("BF.MEXISTS", "s", *urls(3)) == [server("BF.EXISTS", "s", *urls(1))] * 3 == [1] * 3
    )
    assert 0.0007 < rate(server, "BF", "s", 10**6) <= 0.001
    info, stats = fields(server("BF.INFO", "s")), fields(server("BF.STATS", "s"))
    size = info.pop("Size")
    assert list(info.values()) == [10**6, 1, 10**6, 2]
    assert (stats["static"], stats["items"], stats["bytes"]) == (1, 10**6, size)
    assert server("BF.CARD", "s") == 10**6
    if server.info("memory")["mem_allocator"].startswith("jemalloc"):
        assert server("MEMORY", "USAGE", "s") == pytest.approx(size, rel=0.03)

    assert server("BF.ADD", "s", *urls(1)) == 0
    server("BF.MADD", "s", *urls(1_002_000, 1_000_000))
    assert size < server("BF.INFO", "s", "SIZE")[0] < 1.02 * size
    assert b"0" not in bulk(server, "BF.BULKEXISTS", "s", urls(1_002_000, 990_000))
    assert len(server("BF.DEBUG", "s")) == 3


@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_every_route_keeps_it(start, push, layout, preamble, tmp_path):
    args = ["--appendonly", "yes", "--aof-use-rdb-preamble", preamble]
    primary = start(*args, load=["layout", layout], tcp=True)
    early = start(load=["simd", "no", "max-key-bytes", 1]).follow(primary)
    for key in ("plain", "grown", "reset"):
        push(primary, key, urls(400_000), "--error", 1e-4, "--seed", 5)
    bulk(primary, "BF.BULKADD", "grown", urls(450_000, 390_000))
    primary("BF.RESET", "reset")
    primary("BF.MADD", "reset", *range(500))
    primary("COPY", "grown", "copied")
    primary("RESTORE", "restored", 0, primary("DUMP", "grown"))
    load_chunks(primary, "BF", "chunked", chunks(primary, "BF", "grown"))
    expected = digests(primary)
    assert {expected[it] for it in (b"copied", b"restored", b"chunked")} == {expected[b"grown"]}
    for replica in (early, start().follow(primary)):
        assert_follows(replica, primary)
        assert b"0" not in bulk(replica, "BF.BULKEXISTS", "grown", urls(450_000))
    assert digests(primary.restart()) == expected
    primary.rewrite_aof()
    assert digests(primary.restart()) == expected
    tool("pull", "plain", "-o", tmp_path / "pulled", "--server", f"unix://{primary.socket}")
    assert (tmp_path / "pulled").read_bytes() == (tmp_path / "plain").read_bytes()


def test_a_reset_leaves_an_ordinary_filter(server, push):
    push(server, "s", urls(5000), "--error", 1e-6, "--seed", 3, "--nonscaling")
    assert refused(server.ask("BF.ADD", "s", "new"), "non scaling filter is full")
    [old, new] = server.ask("BF.MADD", "s", *urls(1), "new", "never tried")
    assert old == 0 and refused(new, "full")
    server("BF.RESET", "s")
    server("BF.RESERVE", "ordinary", 1e-6, 100, "SEED", 3)
    assert digests(server)[b"s"] == digests(server)[b"ordinary"]


def test_a_merge_is_refused_with_the_reason(server, push, tmp_path):
    push(server, "s", urls(100))
    server("BF.ADD", "b", "a")
    assert refused(server.ask("BF.MERGE", "d", 2, "b", "s"), "source 2: it is a static filter")
    done = tool("merge", tmp_path / "s", tmp_path / "s", "-o", tmp_path / "d", check=False)
    assert done.returncode == 1 and b"it is a static filter" in done.stderr


def test_a_dump_survives_adds_and_not_a_replacement(server, push):
    push(server, "s", urls(800_000))
    header, first, _ = chunks(server, "BF", "s")
    for key in ("copy", "mixed"):
        load_chunks(server, "BF", key, [header, first])
    server("BF.MADD", "s", *range(1000))
    load_chunks(server, "BF", "copy", chunks(server, "BF", "s")[2:])
    assert b"0" not in bulk(server, "BF.BULKEXISTS", "copy", urls(800_000))
    push(server, "s", urls(800_002, 1))
    assert refused(server.ask("BF.LOADCHUNK", "mixed", *chunks(server, "BF", "s")[2]), "changed")


def test_limits_hold(start, push, tmp_path):
    server = start(load=["max-key-bytes", "20kb"])
    push(server, "s", urls(20_000))
    assert refused(
        server.ask("BF.BULKADD", "s", "LINES", b"\n".join(urls(40_000))), "max-key-bytes"
    )
    assert server("BF.INFO", "s", "SIZE")[0] <= 20 * 1024
    tool("build", "--static", "-o", tmp_path / "big", stdin=b"\n".join(urls(30_000)))
    done = tool("push", tmp_path / "big", "big", "--server", f"unix://{server.socket}", check=False)
    assert b"max-key-bytes" in done.stderr and server("DBSIZE") == 1


def test_the_tool_builds_from_columns_into_shards(tmp_path):
    names = [f"user{number}@example.org" for number in range(20_000)]
    rows = "".join(f"{number};{name.upper()}\r\n" for number, name in enumerate(names * 2))
    (tmp_path / "in.gz").write_bytes(gzip.compress(f"id;Email\r\n{rows}".encode("utf-8-sig")))
    options = ["--static", "--shards", 3, "--lowercase"]
    tool("build", tmp_path / "in.gz", "--column", "email", *options, "-o", tmp_path / "a")
    tool("build", *options, "-o", tmp_path / "b", stdin="\n".join(reversed(names)).encode())
    for shard in range(3):
        assert (tmp_path / f"a.{shard}").read_bytes() == (tmp_path / f"b.{shard}").read_bytes()
    about = json.loads(tool("info", "--json", tmp_path / "a"))
    assert (about["static"], about["items"], about["shards"]) == (True, 20_000, 3)
    tool("add", tmp_path / "a", stdin=b"Later")
    asked = "\n".join([*names, "later"]).encode()
    assert tool("filter", "--count", tmp_path / "a", stdin=asked) == b"20001\n"


def test_an_empty_set_matches_nothing(tmp_path):
    done = tool("build", "--static", "--error", 0.25, "-o", tmp_path / "f", check=False)
    assert done.returncode == 0 and b"no items" in done.stderr
    assert tool("filter", tmp_path / "f", stdin=b"\n".join(urls(1000))) == b""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--error 1e-10", "at least 1e-9"),
        ("--cuckoo", "--cuckoo"),
        ("--window 1h", "--window"),
        ("--capacity 5", "--capacity"),
        ("--layout native1", "--layout"),
    ],
)
def test_what_cannot_be_static_is_refused(tmp_path, options, cause):
    done = tool(
        "build", "--static", *options.split(), "-o", tmp_path / "f", stdin=b"a", check=False
    )
    assert done.returncode and cause in done.stderr.decode() and not any(tmp_path.iterdir())


def test_a_missing_temporary_folder_is_named(tmp_path):
    lines, environment = b"a\n" * 5_000_000, os.environ | {"TMPDIR": str(tmp_path / "missing")}
    done = tool(
        "build", "--static", "-o", tmp_path / "f", stdin=lines, check=False, env=environment
    )
    assert done.returncode == 1 and b"TMPDIR" in done.stderr and not any(tmp_path.iterdir())


def test_the_plan_comes_true(tmp_path):
    plan = tool("plan", "--static", "--memory", "1.5MB", "--error", 0.001).decode()
    items, line = int(re.findall(r"items +(\d+)", plan)[0]), plan.splitlines()[-1]
    tool(*line.split()[1:], stdin=b"\n".join(urls(items)), cwd=tmp_path)
    assert (tmp_path / "FILTER").stat().st_size == pytest.approx(1_500_000, rel=0.01)
    assert b"1e-9" in tool("plan", "--static", "--items", 10, "--memory", "1GB")
