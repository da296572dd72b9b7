"""Every route by which a value is stored, golden files, and crashes."""

import base64
import json
import random
import shutil
import threading

import pytest

from harness.payload import sealed
from harness.server import ROOT, Server, wait_for
from support import (
    FAMILIES,
    FULL,
    addition,
    answers,
    bulk,
    chunks,
    creation,
    digests,
    fields,
    full_only,
    linux_only,
    load_chunks,
    populate,
    refused,
    tool,
    urls,
)

GOLDEN = ROOT / "integration/golden"


def populate_all(server):
    populate(server)
    server(
        "BF.INSERT",
        "window",
        "LAYOUT",
        "native",
        "WINDOW",
        600,
        "CAPACITY",
        20,
        "ITEMS",
        *range(300),
    )
    server("CF.INSERT", "cuckoo", "ITEMS", *range(40))
    server("EXPIRE", "bloom", 1000)


@pytest.mark.parametrize("route", ["rdb", "aof", "preamble", "no preamble"])
def test_a_restart_keeps_every_value(start, layout, route):
    args = ["--appendonly", "no" if route == "rdb" else "yes"]
    args += ["--aof-use-rdb-preamble", "no" if route == "no preamble" else "yes"]
    server = start(*args, load=["layout", layout])
    populate_all(server)
    before = digests(server)
    if route == "rdb":
        server("SAVE")
    elif route != "aof":
        server.rewrite_aof()
    server.load = []
    assert digests(server.restart()) == before
    assert server("BF.MEXISTS", "bloom", *range(300)) == [1] * 300


def test_copies_are_equal_and_independent(laid_out, start):
    populate_all(laid_out)
    laid_out("PERSIST", "bloom")
    target, before = start(tcp=True), digests(laid_out)
    for key, digest in before.items():
        laid_out("RESTORE", "restored", 0, laid_out("DUMP", key), "REPLACE")
        laid_out("COPY", key, "copied", "REPLACE")
        assert laid_out("DEBUG", "DIGEST-VALUE", "restored", "copied") == [digest] * 2
        laid_out(
            *addition("bloom" if key == b"window" else key.decode(), "copied", range(1000, 1100))
        )
        assert digests(laid_out)[key] == digest != digests(laid_out)[b"copied"]
        laid_out("MIGRATE", "127.0.0.1", target.port, key, 0, 5000)
    assert digests(target) == before


def test_empty_and_numeric_items_are_saved(laid_out):
    """Redis 6.2 reads a short string past its end, to see whether it is a number."""
    items = ["", "7", "-12345", "12345678901"]
    laid_out("TOPK.RESERVE", "plain", 5)
    laid_out("TOPK.RESERVE", "windowed", 5, "WINDOW", 600, "LAYOUT", "native")
    for key in ("plain", "windowed"):
        laid_out("TOPK.ADD", key, *items)
    laid_out("DEBUG", "RELOAD")
    for key in ("plain", "windowed"):
        assert sorted(laid_out("TOPK.LIST", key)) == sorted(map(str.encode, items))


def test_a_bloom_dump_under_adds_holds_all_earlier_items(server):
    server("BF.RESERVE", "b", 0.001, 400_000)
    bulk(server, "BF.BULKADD", "b", urls(399_000))
    iterator, added = 0, 399_000
    while (pair := server("BF.SCANDUMP", "b", iterator))[0]:
        server("BF.LOADCHUNK", "copy", *pair)
        server("BF.MADD", "b", *urls(added + 2000, added))
        iterator, added = pair[0], added + 2000
    assert server("BF.INFO", "b", "FILTERS") == [2]
    assert b"0" not in bulk(server, "BF.BULKEXISTS", "copy", urls(399_000))


@pytest.mark.parametrize(
    "writes",
    [
        "BF.RESET b; BF.MADD b a b c",
        "DEL b; BF.INSERT b CAPACITY 500000 ITEMS x y z",
        "BF.MERGE b 1 b INTERSECT",
    ],
)
def test_a_bloom_dump_across_a_replacement_is_refused(server, writes):
    server("BF.INSERT", "b", "CAPACITY", 500_000, "ITEMS", "a", "b")
    load_chunks(server, "BF", "copy", chunks(server, "BF", "b")[:1])
    for command in writes.split("; "):
        server(*command.split())
    assert refused(
        server.ask("BF.LOADCHUNK", "copy", *server("BF.SCANDUMP", "b", 1)), "changed while"
    )


def test_chunks_come_in_order_and_may_be_sent_again(server):
    server("BF.INSERT", "b", "CAPACITY", 10**6, "ITEMS", "a")
    header, first, second, third = chunks(server, "BF", "b")
    load_chunks(server, "BF", "copy", [header, first, first])
    assert refused(server.ask("BF.LOADCHUNK", "copy", *third), "earlier chunk is missing")
    assert refused(server.ask("CF.LOADCHUNK", "other", *header), "another kind")
    load_chunks(server, "BF", "copy", [second, third])
    load_chunks(server, "BF", "copy", [first])
    assert digests(server)[b"copy"] == digests(server)[b"b"]


@pytest.mark.parametrize("route", ["rdb", "rewritten aof"])
@pytest.mark.parametrize("reserved", [100_000_000, pytest.param(100, marks=full_only)])
@linux_only
def test_a_filter_for_100_million_restarts_in_little_more_than_its_size(start, route, reserved):
    server = start("--aof-use-rdb-preamble", "no")
    server("BF.RESERVE", "b", 0.01, reserved)
    # A million items already touch every page.
    count, draws = 100 if FULL else 1, random.Random(2)
    for _ in range(count):
        last = draws.randbytes(8 * 10**6)
        server("BF.BULKADD", "b", "WIDTH", 8, last)
    size, before = server("BF.INFO", "b", "SIZE")[0], digests(server)
    if route == "rdb":
        server("SAVE")
    else:
        server("CONFIG", "SET", "appendonly", "yes")
        server.rewrite_aof()
        server.args += ["--appendonly", "yes"]
    server.restart()
    with open(f"/proc/{server.process.pid}/status") as status:
        peak = next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))
    print(f"peak memory is {peak / size:.3f} times the filter")
    assert peak < 1.2 * size
    assert digests(server) == before
    assert b"0" not in server("BF.BULKEXISTS", "b", "WIDTH", 8, last)


@pytest.mark.parametrize(
    "route", ["dump.rdb", "commands.aof", "rewritten.aof", "payloads", "chunks"]
)
@pytest.mark.parametrize("version", sorted(it.name for it in GOLDEN.iterdir() if it.is_dir()))
def test_golden_data_opens_whole(version, route):
    """Never rewrite these files: a new format gets a new version and a new folder."""
    golden = json.loads((GOLDEN / version / "values.json").read_text())
    # What the same commands give since t-digest compression and `TOPK.INCRBY` were corrected.
    corrected = json.loads((GOLDEN / "v1-corrected-replay.json").read_text())
    with Server(
        "--rdbcompression", "no", "--appendonly", "yes" if route.endswith("aof") else "no"
    ) as server:
        if route == "dump.rdb":
            # Some are Redis 8's, whose version others refuse. A checksum of 0 is not checked.
            body = (GOLDEN / version / route).read_bytes()[9:-8]
            (server.folder / route).write_bytes(b"REDIS0009" + body + bytes(8))
        elif route.endswith("aof"):
            shutil.copy(GOLDEN / version / route, server.folder / "appendonly.aof")
        server.start()
        for key, stored in golden.items():
            value = base64.b64decode(stored["payload"])
            if route == "chunks" and "chunks" in stored:
                pairs = [
                    (iterator, base64.b64decode(chunk)) for iterator, chunk in stored["chunks"]
                ]
                load_chunks(server, key[:2], key, pairs)
            elif "." not in route:
                server("RESTORE", key, 0, sealed(value[:-10]))
            if (version, route) == ("v1", "commands.aof") and key in corrected:
                value = base64.b64decode(corrected[key])
            assert server("DUMP", key)[:-10] == value[:-10], key


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*/files/*.rbf")), ids=lambda it: it.stem)
def test_golden_files_in_other_layouts_open_whole(start, path):
    server = start("--rdbcompression", "no")
    stored = json.loads((path.parents[1] / "values.json").read_text())[path.stem]
    assert (
        tool("push", path, "k", "--server", f"unix://{server.socket}", check=False).returncode == 0
    )
    assert server("DUMP", "k")[:-10] == base64.b64decode(stored["payload"])[:-10]


def test_a_digest_that_was_saved_with_too_many_centroids_opens(server):
    """The first release did not bound the centroids of a digest that was merged into itself."""
    golden = json.loads((GOLDEN / "v1-overfull-digest.json").read_text())
    assert golden["Merged nodes"] > golden["Capacity"]
    server("RESTORE", "k", 0, sealed(base64.b64decode(golden["payload"])[:-10]))
    info = fields(server("TDIGEST.INFO", "k"))
    assert info["Merged nodes"] < info["Capacity"]
    # Weights are stored as doubles.
    assert info["Observations"] == pytest.approx(golden["Observations"], rel=1e-15)
    assert [float(server(f"TDIGEST.{it}", "k")) for it in ("MIN", "MAX")] == golden["extremes"]
    server("RESTORE", "copy", 0, server("DUMP", "k"))
    assert digests(server)[b"copy"] == digests(server)[b"k"]


def test_every_acknowledged_item_survives_a_kill(start, layout):
    server = start("--appendonly", "yes", "--appendfsync", "always", load=["layout", layout])
    server("BF.RESERVE", "ballast", 0.01, 3_000_000)
    bulk(server, "BF.BULKADD", "ballast", urls(300_000))
    for family in FAMILIES:
        server(
            *(
                ["TOPK.RESERVE", "topk", 1, 1, 1, 0.9]
                if family == "topk"
                else creation(family, family)
            )
        )
    draws, acknowledged = random.Random(3), 0
    for round_number in range(50 if FULL else 4):
        server("CONFIG", "SET", "aof-use-rdb-preamble", draws.choice(["yes", "no"]))
        killer = threading.Timer(draws.uniform(0.01, 0.15), server.process.kill)
        killer.start()
        with pytest.raises(OSError):
            while True:
                if round_number % 3:
                    server.ask(["BGSAVE", "BGREWRITEAOF"][round_number % 3 - 1])
                batch = range(acknowledged, acknowledged + 10)
                for family in FAMILIES:
                    server(*addition(family, family, [0] * 10 if family == "topk" else batch))
                acknowledged += 10
        killer.join()
        server.restart()
        wait_for(lambda: server.info("persistence")["loading"] == "0", "the replay")
        for family in ("bloom", "cuckoo", "cms") if acknowledged else ():
            assert 0 not in answers(server, family, family, range(acknowledged))
        assert server("TOPK.COUNT", "topk", 0)[0] >= acknowledged
        assert fields(server("CMS.INFO", "cms"))["count"] >= acknowledged
        assert fields(server("TDIGEST.INFO", "tdigest"))["Observations"] >= acknowledged
    assert acknowledged > 0


def test_derived_state_survives_a_load(server):
    server("TOPK.RESERVE", "t", 1, 1, 1, 0.9)
    server("TOPK.ADD", "t", "a")
    server("SAVE")
    assert server.restart()("TOPK.INCRBY", "t", "b", 1000) == [b"a"]
    assert server("TOPK.LIST", "t") == [b"b"]


def test_a_rewrite_keeps_the_database(start, layout):
    server = start("--appendonly", "yes", "--aof-use-rdb-preamble", "no", load=["layout", layout])
    server("SELECT", 3)
    populate(server)
    before = digests(server)
    server.rewrite_aof()
    assert server.restart()("DBSIZE") == 0
    server("SELECT", 3)
    assert digests(server) == before
