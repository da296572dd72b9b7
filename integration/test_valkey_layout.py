"""The `valkey` layout with our own commands, the way back, and the faults that we do not copy."""

import base64
import json
import random

import pytest

from harness.payload import module_value
from harness.server import ROOT
from harness.wire import Error, frame, unframe
from harness.workload import Workload
from support import (
    assert_follows,
    bulk,
    chunks,
    digests,
    fields,
    load_chunks,
    logged,
    needs,
    refused,
    tool,
    urls,
)

STORED = ROOT / "integration/recorded/valkey/stored"
BLOBS = {
    key: base64.b64decode(it) for key, it in json.loads((STORED / "blobs.json").read_text()).items()
}
SEED = b"I" * 32
AOF = ["--appendonly", "yes", "--aof-use-rdb-preamble", "no"]
AS_VALKEY = ["layout", "valkey", "replies", "valkey"]


def replayed(start, commands, **options):
    server = start(**options)
    (server.folder / "appendonly.aof").write_bytes(b"".join(map(frame, commands)))
    server.args += AOF
    return server.restart()


@pytest.mark.parametrize("load", [[], AS_VALKEY], ids=["unset", "valkey"])
def test_a_filter_that_we_make_has_the_recorded_bytes(start, load):
    """The recorded commands, this time from a client."""
    server = start("--rdbcompression", "no", load=load)
    for command in unframe((STORED / "commands.aof").read_bytes()):
        server.ask(*command)
    manifest, values = (
        json.loads((STORED / it).read_text()) for it in ("manifest.json", "values.json")
    )
    keys = [key for key in manifest["keys"] if "aof-commands" in key["routes"]]
    for key in keys:
        server("SELECT", key["db"])
        value = module_value(server("DUMP", key["name"].encode("latin-1")))
        assert value == base64.b64decode(values[key["loaded"]["sha256"]]), key["name"]
    assert len(keys) > 10


def test_a_rewrite_gives_the_recorded_blobs(start):
    server = start(*AOF)
    for key, blob in BLOBS.items():
        server("BF.LOAD", key, blob)
    server.rewrite_aof()
    assert {key.decode("latin-1"): blob for _, key, blob in logged(server)} == BLOBS


@pytest.mark.parametrize("replies", ["redisbloom", "valkey"])
def test_only_what_valkey_bloom_has_is_replicated(start, tmp_path, replies):
    primary = start(*AOF, load=["layout", "valkey", "replies", replies], tcp=True)
    replica = start(load=["bloom-memory-usage-limit", 1, "bloom-capacity", 3]).follow(primary)
    url = ["--server", f"unix://{primary.socket}"]
    workload = Workload(80, ours=True)
    for _ in range(3000):
        primary.ask(*workload.random.choice(workload.bloom() + [["DEL", workload.key("bf")]]))
    tool("add", "added", "--nonscaling", "--capacity", 500_000, *url, stdin=b"\n".join(urls(3000)))
    tool("pull", "added", "-o", tmp_path / "f", *url)
    tool("push", tmp_path / "f", "pushed", *url)
    primary("BF.MERGE", "merged", 2, "added", "pushed")
    assert tool("filter", "--count", tmp_path / "f", stdin=b"\n".join(urls(3000))) == b"3000\n"
    assert {primary("TYPE", key) for key in primary("KEYS", "*")} == {"bloomfltr"}
    assert_follows(replica, primary)

    commands = logged(primary)
    assert {it[0] for it in commands if it[0].startswith(b"BF.")} == {
        b"BF.ADD",
        b"BF.MADD",
        b"BF.INSERT",
        b"BF.LOAD",
    }
    theirs = {
        b"CAPACITY",
        b"ERROR",
        b"TIGHTENING",
        b"SEED",
        b"EXPANSION",
        b"NONSCALING",
        b"NOCREATE",
    }
    for name, _, *words in commands:
        options = words[: words.index(b"ITEMS")] if b"ITEMS" in words else words
        assert name != b"BF.INSERT" or {it for it in options if it.isalpha()} <= theirs
    expected = digests(primary)
    assert digests(primary.restart()) == expected
    assert {it.info("bf")["bf_refused_replays"] for it in (primary, replica)} == {"0"}


def test_our_commands_work_on_an_imported_filter(start):
    primary = start(*AOF, tcp=True)
    replica = start().follow(primary)
    for key, first in [("a", 0), ("b", 200_000)]:
        primary("BF.INSERT", key, "CAPACITY", 600_000, "SEED", bytes(range(32)))
        assert bulk(primary, "BF.BULKADD", key, urls(first + 300_000, first)).count(b"1") > 299_900
    primary("BF.MERGE", "all", 2, "a", "b")
    primary("BF.MERGE", "both", 2, "a", "b", "INTERSECT")
    assert b"0" not in bulk(primary, "BF.BULKEXISTS", "all", urls(500_000))
    assert b"0" not in bulk(primary, "BF.BULKEXISTS", "both", urls(300_000, 200_000))
    stats = fields(primary("BF.STATS", "all"))
    assert (stats["layout"], stats["items"]) == (b"valkey", pytest.approx(500_000, rel=0.01))

    header, first, second = chunks(primary, "BF", "a")
    load_chunks(primary, "BF", "copy", [header, first])
    assert refused(primary.ask("BF.EXISTS", "copy", "x"), "still loading")
    assert_follows(replica, primary)
    primary("DEBUG", "RELOAD")
    primary("EXPIRE", "copy", 1000)
    load_chunks(primary, "BF", "copy", [second])
    assert primary("TYPE", "copy") == "bloomfltr" and primary("TTL", "copy") > 900
    assert primary("DUMP", "copy") == primary("DUMP", "a")
    primary.wait_for_frees()
    assert (
        primary.info("bf")["bf_bloom_valkey_keys"],
        primary.info("bf")["bf_bloom_native_keys"],
    ) == ("5", "0")

    load_chunks(primary, "BF", "mixed", [header, first])
    primary("BF.RESET", "a")
    assert primary("BF.CARD", "a") == 0
    bulk(primary, "BF.BULKADD", "a", urls(900_000, 500_000))
    assert refused(primary.ask("BF.LOADCHUNK", "mixed", *chunks(primary, "BF", "a")[2]), "changed")
    primary("BF.INSERT", "other", "CAPACITY", 600_000, "TIGHTENING", 0.9)
    assert refused(primary.ask("BF.MERGE", "all", 2, "b", "other"), "seed")
    assert_follows(replica, primary)


def test_the_members_of_a_blob_that_was_replicated_as_an_item_are_kept(start):
    blob = BLOBS["0/default"]
    creation = [
        "BF.INSERT",
        "k",
        "CAPACITY",
        100,
        "ERROR",
        0.01,
        "TIGHTENING",
        0.5,
        "SEED",
        blob[51:83],
    ]
    server = replayed(start, [[*creation, "EXPANSION", 2, "ITEMS", blob]])
    assert server("BF.MEXISTS", "k", *(f"m0:{it}" for it in range(60))) == [1] * 60
    # From a client the same words do mean one item.
    server("DEL", "k")
    server(*creation, "ITEMS", blob)
    assert server.restart()("BF.CARD", "k") == 1


def test_its_stream_is_read_by_its_own_rules(start):
    creation = [
        "BF.INSERT",
        "k",
        "CAPACITY",
        1,
        "ERROR",
        "0.000001",
        "TIGHTENING",
        0.5,
        "SEED",
        SEED,
    ]
    server = replayed(
        start,
        [
            [*creation, "EXPANSION", 40_000],
            ["bf.insert", "k", "capacity", "+05", "EXPANSION", 99_999, "items", "a"],
            ["BF.INSERT", "k", "VALIDATESCALETO", 10**15, "ITEMS", "b"],
        ],
        load=["bloom-memory-usage-limit", 1],
    )
    assert server("BF.MEXISTS", "k", "a", "b") == [1, 1]
    assert server("BF.INFO", "k", "CAPACITY") == [40_001]
    # A limit stops neither a start-up nor a rewrite, and neither changes the size.
    size = server("BF.INFO", "k", "SIZE")
    server("DEBUG", "RELOAD")
    server.rewrite_aof()
    assert server.restart()("BF.INFO", "k", "SIZE") == size


def test_a_batch_that_meets_the_limit_is_replicated_as_what_went_in(start):
    primary = start(load=[*AS_VALKEY, "bloom-memory-usage-limit", 800], tcp=True)
    replica = start().follow(primary)
    for _ in range(2):
        assert refused(primary("BF.MADD", "k", *range(900))[-1], "memory limit")
    assert_follows(replica, primary)


def test_an_altered_blob_gets_an_error_or_a_filter_that_works(server):
    draws, blob, loaded = (
        random.Random(81),
        max(BLOBS.values(), key=lambda it: it.count(it[51:83])),
        0,
    )
    for at in range(0, len(blob), 3):
        assert refused(server.ask("BF.LOAD", "k", blob[:at]), "decoding failed")
    for _ in range(2000):
        at = draws.randrange(min(len(blob), 300))
        altered = blob[:at] + draws.choice([b"\xff" * 8, bytes(8), draws.randbytes(1)])
        if not isinstance(server.ask("BF.LOAD", "k", altered + blob[len(altered) :]), Error):
            loaded += 1
            server.ask("BF.MADD", "k", *range(50))
            server("RESTORE", "k", 0, server("DUMP", "k"), "REPLACE")
        server("DEL", "k")
    assert 0 < loaded < 2000
    assert refused(server.ask("BF.LOAD", "k", b"\2" + blob[1:]), "Unsupported version")


@pytest.mark.parametrize(
    ("load", "command", "result"),
    [
        ("", "BF.INSERT k VALIDATESCALETO 1000", "rbloom-BF"),
        ("", "BF.INSERT k TIGHTENING 0.8 ITEMS a", "bloomfltr"),
        ("", "BF.INSERT k TIGHTENING 0.8 LAYOUT native", "native layout cannot honour TIGHTENING"),
        ("", "BF.RESERVE k 1e-310 5 LAYOUT valkey", "above 2^-1022"),
        ("layout redisbloom", "BF.INSERT k TIGHTENING 0.8", "redisbloom layout cannot honour"),
        ("layout valkey", "BF.RESERVE k 0.1 5 WINDOW 9", "valkey layout cannot honour WINDOW"),
        ("layout valkey", "BF.RESERVE k 0.1 5 LAYOUT native", "rbloom-BF"),
        ("layout valkey", "CF.ADD k a", "rbloom-CF"),
        ("replies valkey", "BF.ADD k a", "rbloom-BF"),
        ("replies valkey", "BF.RESERVE k 0.6 5", "bloomfltr"),
        ("replies valkey", "BF.RESERVE k 0.01 5 WINDOW 9 SEED 3 EX 99", "rbloom-BF"),
        ("replies valkey bloom-tightening-ratio 0.9", "BF.ADD k a", "bloomfltr"),
        ("replies valkey layout redisbloom", "BF.ADD k a", "MBbloom--"),
        ("bloom-memory-usage-limit 9999", "BF.RESERVE k 0.01 99999", "memory limit"),
    ],
)
def test_which_layout_a_creation_gets(start, load, command, result):
    primary = start(load=load.split(), tcp=True)
    replica = start(load=["replies", "valkey"]).follow(primary)
    reply = primary.ask(*command.split())
    assert result in (reply if isinstance(reply, Error) else primary("TYPE", "k"))
    assert_follows(replica, primary)


@needs(7, 0)
def test_its_config_lines_work_with_no_setting_of_ours(start):
    server = start(config="bf.bloom-capacity 5000\nbf.bloom-fp-rate 1e-3\nbf.bloom-expansion 4")
    server("CONFIG", "REWRITE")
    server.restart(from_config=True)("BF.ADD", "k", "a")
    about = [float(server("BF.INFO", "k", it)[0]) for it in ("CAPACITY", "ERROR", "EXPANSION")]
    assert about == [5000, 0.001, 4]
    assert refused(server.ask("CONFIG", "SET", "bf.replies", "valkey"), "immutable")


def test_info_keeps_up_with_every_write(start):
    server = start(load=["replies", "valkey", "max-key-bytes", "50kb"])
    workload = Workload(
        82, ours=True, layouts=("native", "native1", "redisbloom", "valkey"), windows=(10**9,)
    )
    for step in range(20):
        for _ in range(100):
            server.ask(*workload.random.choice(workload.bloom()))
        server("DEL", f"bf{step % 4}", "copy")
        if server.ask("BF.CARD", key := f"bf{(step + 1) % 4}"):
            load_chunks(server, "BF", "copy", chunks(server, "BF", key))
        stats = [fields(server("BF.STATS", key)) for key in server("KEYS", "*")]
        server.wait_for_frees()
        names = {"filters": "layers", "items": "items"}
        for name, field in names.items():
            assert int(server.info("bf")[f"bf_bloom_num_{name}_across_objects"]) == sum(
                it[field] for it in stats
            )


def test_a_refused_replay_is_logged_and_counted(start):
    commands = [
        ["SET", "text", "x"],
        ["BF.RESERVE", "odd\r\nkey", "bad", 5],
        ["BF.MADD", "text", "a", "b"],
        ["BF.INSERT", "full", "CAPACITY", 1, "NONSCALING", "ITEMS", "a", "b"],
    ]
    server = replayed(start, commands)
    server.ask("BF.ADD", "text", "a")
    assert server.info("bf")["bf_refused_replays"] == "2"
    assert (
        'refused BF.RESERVE on the key "odd\\r\\nkey" from a primary or a file: ERR bad error'
        in server.log()
    )
    assert 'refused BF.MADD on the key "text"' in server.log()
