"""The same commands give the same bytes, on replicas and in replays."""

import base64
import json
import random

import pytest

from harness.server import ROOT, api_version
from harness.wire import Error, frame
from harness.workload import LAYOUTS, Workload
from support import (
    FULL,
    assert_agrees,
    assert_follows,
    chunks,
    digests,
    fields,
    load_chunks,
    our_commands,
    refused,
    urls,
)

OTHER_SETTINGS = [
    *("simd", "no", "max-key-bytes", 1, "bf-error-rate", 0.2, "bf-initial-size", 3),
    *("bf-expansion-factor", 0, "cf-initial-size", 20, "cf-bucket-size", 9),
    *("cf-max-iterations", 1, "cf-expansion-factor", 8, "cf-max-expansions", 1),
]

BLOBS = json.loads((ROOT / "integration/recorded/valkey/stored/blobs.json").read_text())
BLOB = base64.b64decode(BLOBS["0/default"])


def run(primary, workload, count, succeeded):
    for step, command in enumerate(workload.commands(count)):
        reply = primary.ask(*command)
        if not isinstance(reply, Error):
            succeeded.add(command[0].lower())
        if step % 300 == 0:
            family = workload.random.choice(["bf", "cf"])
            primary("DEL", f"{family}0")
            if primary.ask("COPY", f"{family}1", "source", "REPLACE") == 1 and not isinstance(
                primary.ask(f"{family}.INFO", "source"), Error
            ):
                load_chunks(primary, family, f"{family}0", chunks(primary, family, "source"))
                succeeded.add(f"{family}.loadchunk")
            primary("DEL", "bf1")
            primary("BF.LOAD", "bf1", BLOB)
            succeeded.add("bf.load")


@pytest.mark.parametrize("seed", range(6 if FULL else 1))
@pytest.mark.parametrize("preamble", ["yes", "no"])
def test_a_random_workload_leaves_equal_values_everywhere(start, layout, preamble, seed):
    limits = ["max-key-bytes", 30_000, "cf-max-expansions", 6]
    primary = start(
        "--appendonly",
        "yes",
        "--aof-use-rdb-preamble",
        preamble,
        load=["layout", layout, *limits],
        tcp=True,
    )
    early = start("--appendonly", "yes", load=OTHER_SETTINGS).follow(primary)
    assert early.info("bf")["bf_vector_path"] == "portable"
    workload = Workload(2 * seed + (preamble == "no"), ours=True, layouts=LAYOUTS)
    succeeded, late = set(), []
    for diskless, load in [("no", "disabled"), ("yes", "swapdb")]:
        for _ in range(8):
            run(primary, workload, 500, succeeded)
            assert_follows(early, primary)
            for replica in late:
                replica.catch_up(primary)
                assert_agrees(replica, primary)
        primary("CONFIG", "SET", "repl-diskless-sync", diskless)
        late.append(start("--repl-diskless-load", load, load=OTHER_SETTINGS).follow(primary))
    run(primary, workload, 2000, succeeded)

    assert_follows(early, primary)
    for replica in late:
        replica.catch_up(primary)
        assert_agrees(replica, primary)
        assert "CRITICAL" not in replica.log()
    writes = {it[0].decode().lower() for it in primary("COMMAND") if "write" in it[2]}
    assert writes & set(map(str.lower, our_commands(primary))) <= succeeded

    expected = digests(primary)
    primary.load = OTHER_SETTINGS
    assert digests(primary.restart()) == expected
    primary.rewrite_aof()
    assert digests(primary.restart()) == expected
    assert "CRITICAL" not in primary.log()


def test_a_contended_top_k_is_the_same_everywhere(start, layout):
    primary = start("--appendonly", "yes", load=["layout", layout], tcp=True)
    primary("TOPK.RESERVE", "t", 50)
    draws = random.Random(1)
    for round_number in range(200):
        if round_number == 100:
            replica = start(load=["simd", "no"]).follow(primary)
        primary("TOPK.ADD", "t", *(int(50_000 ** draws.random()) for _ in range(1000)))
        primary("TOPK.INCRBY", "t", draws.randrange(9000), draws.randrange(300))
    assert_follows(replica, primary)
    expected = digests(primary)
    for route in ("LOADAOF", "RELOAD"):
        primary("DEBUG", route)
        assert digests(primary) == expected


def test_a_creation_is_replicated_spelt_out(start):
    server = start("--appendonly", "yes")
    server("BF.INSERT", "b", "LAYOUT", "native", "EX", 100, "ITEMS", "a")
    server("CF.ADD", "c", "a")
    server("TOPK.RESERVE", "t", 10)
    log = b"".join(path.read_bytes() for path in server.folder.rglob("*.aof"))
    for command in [
        "BF.RESERVE b 0.01 100 EXPANSION 2 SEED 0 LAYOUT native2",
        f"CF.RESERVE c 1024 BUCKETSIZE 2 MAXITERATIONS 20 EXPANSION 2 ERROR {4 / 255} SEED 0 LAYOUT native1",
        "TOPK.RESERVE t 10 350 7 0.9",
    ]:
        assert frame(command.split()) in log
    assert b"PEXPIREAT" in log


def test_a_write_that_changes_nothing_is_not_propagated(laid_out):
    laid_out("BF.INSERT", "b", "CAPACITY", 1, "ERROR", 1e-6, "NONSCALING", "ITEMS", "a")
    laid_out("CF.ADD", "c", "a")
    before = laid_out.info("persistence")["rdb_changes_since_last_save"]
    for command in [
        "BF.ADD b a",
        "BF.MADD b a z",
        "BF.BULKADD b LINES a",
        "CF.ADDNX c a",
        "CF.MDEL c z",
    ]:
        laid_out(*command.split())
    assert laid_out.info("persistence")["rdb_changes_since_last_save"] == before


def test_the_longest_command_to_a_window_reaches_a_replica(start):
    primary = start(tcp=True)
    replica = start().follow(primary)
    primary("BF.RESERVE", "w", 0.01, 2**20, "WINDOW", 1000)
    primary("BF.MADD", "w", *range(2**20 - 2))
    assert_follows(replica, primary)
    assert primary.info("stats")["sync_partial_ok"] == "0"


@pytest.mark.skipif(api_version() >= (7, 0), reason="only Redis 6.2 sends scripts whole")
def test_a_script_that_is_sent_whole_gives_the_same_filters_or_a_refusal(start):
    primary = start("--appendonly", "yes", "--lua-replicate-commands", "no", tcp=True)
    replica = start(load=["max-key-bytes", 1]).follow(primary)
    primary("BF.RESERVE", "window", 0.01, 100, "WINDOW", 100)

    def scripted(command):
        return primary.ask("EVAL", "return redis.call(unpack(ARGV))", 0, *command.split())

    for command in [
        "BF.RESERVE w 0.01 100 WINDOW 100",
        "BF.INSERT w LAYOUT native WINDOW 100 ITEMS a",
        "BF.INSERT e EX 100000 ITEMS a",
        "BF.ADD window a",
        "BF.BULKADD window LINES a",
    ]:
        assert refused(scripted(command), "lua-replicate-commands"), command
    for command in [
        "BF.ADD b a",
        "BF.INSERT n LAYOUT native SEED 1 ITEMS a",
        "CF.ADD c a",
        "TOPK.RESERVE t 5",
    ]:
        assert not isinstance(scripted(command), Error)
    assert_follows(replica, primary)
    expected = digests(primary)
    assert digests(primary.restart()) == expected
    primary("CONFIG", "SET", "lua-replicate-commands", "yes")
    assert scripted("BF.ADD window a") == 1


LOOSE = {
    "BF.INSERT a CAP 1000 ER 0.001 E 3 I x": "BF.INSERT a CAPACITY 1000 ERROR 0.001 EXPANSION 3 ITEMS x",
    "BF.INSERT a NOPE it LAYOUT native": "BF.INSERT a NONSCALING ITEMS LAYOUT native",
    "BF.RESERVE a 0.01 100 x EXPANSION 3": "BF.RESERVE a 0.01 100 EXPANSION 3",
    "BF.RESERVE a 0.01 100 SEED 5": "BF.RESERVE a 0.01 100",
    "BF.RESERVE nonscaling 0.01 100": "BF.RESERVE nonscaling 0.01 100 NONSCALING",
    "CF.RESERVE expansion 100": "CF.RESERVE expansion 100 EXPANSION 100",
    "CF.RESERVE a 100 x BUCKETSIZE 4 y": "CF.RESERVE a 100 BUCKETSIZE 4",
    "CF.INSERT a COUNT 50 ice cream": "CF.INSERT a CAPACITY 50 ITEMS cream",
    "CF.ADD a x": "CF.ADD a x",
    "TOPK.RESERVE a 5": "TOPK.RESERVE a 5 8 7 0.9",
    "TOPK.RESERVE a 5; TOPK.INCRBY a x 2 y bad": "TOPK.RESERVE a 5; TOPK.INCRBY a x 2",
    "TDIGEST.CREATE s; TDIGEST.MERGE a 1 s x COMPRESSION 9": "TDIGEST.CREATE s; TDIGEST.CREATE a COMPRESSION 9",
}


@pytest.mark.parametrize(("logged", "meant"), LOOSE.items())
def test_redisblooms_log_means_what_it_meant_there(start, logged, meant):
    reference, server = start(load=["layout", "redisbloom"]), start()
    for command in meant.split("; "):
        reference(*command.split())
    (server.folder / "appendonly.aof").write_bytes(
        b"".join(frame(it.split()) for it in logged.split("; "))
    )
    server.args += ["--appendonly", "yes"]
    assert digests(server.restart()) == digests(reference)


def test_half_applied_batch(pair):
    primary, replica = pair
    reply = primary("BF.INSERT", "b", "CAPACITY", 3, "NONSCALING", "ITEMS", *"abcde")
    assert reply == [1, 1, 1, "ERR non scaling filter is full"]
    assert_follows(replica, primary)


def test_a_failed_write_makes_no_key(start, layout):
    primary = start(load=["layout", layout, "cf-max-expansions", 1], tcp=True)
    replica = start().follow(primary)
    assert primary.ask("CF.ADD", "c", "a") == "Maximum expansions reached"
    assert primary("EXISTS", "c") == 0
    assert_follows(replica, primary)


def test_settings_do_not_leak_into_replay(start, layout):
    settings = ["cf-max-expansions", 100, "bf-initial-size", 7, "cf-initial-size", 8]
    primary = start(load=["layout", layout, "cf-expansion-factor", 1, *settings], tcp=True)
    replica = start().follow(primary)
    primary.link.pipeline(
        [f"{family}.ADD", family, url] for url in urls(500) for family in ("BF", "CF")
    )
    assert fields(primary("CF.INFO", "CF"))["Number of filters"] > 32
    assert_follows(replica, primary)
