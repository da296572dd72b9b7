"""A key costs what it holds: sparse arrays and shared parameters, by every route through a server."""

import shutil

import pytest

from harness.server import PEER, wait_for
from harness.wire import Error
from harness.workload import LAYOUTS, Workload
from support import addition, answers, assert_follows, digests, needs_peer, refused

FAMILY_OF = {"BF": "bloom", "CF": "cuckoo", "TOPK": "topk", "CMS": "cms", "TDIGEST": "tdigest"}

# A creation, its items, and the most bytes that the value may take beside the server's own 70.
SMALL = [
    ("BF.RESERVE 0.01 100", 100, 256),
    ("BF.RESERVE 0.01 100", 3, 150),
    ("BF.RESERVE 0.01 10000", 50, 1930),
    ("BF.RESERVE 0.01 20", 19, 147),
    ("CF.RESERVE 1024", 10, 280),
    ("CF.RESERVE 64", 56, 184),
    ("TOPK.RESERVE 10", 8, 2130),
    ("CMS.INITBYDIM 3000 4", 25, 1930),
    ("TDIGEST.CREATE", 25, 1030),
]

# Each has an array of 100 kB to 1 MB.
ROOMY = [
    *(f"BF.RESERVE 0.01 200000 LAYOUT {layout}" for layout in LAYOUTS),
    "BF.RESERVE 0.01 100000 WINDOW 1000000000",
    "CF.RESERVE 200000",
    "CF.RESERVE 200000 LAYOUT redisbloom",
    "TOPK.RESERVE 10 5000 7 0.9",
    "TOPK.RESERVE 10 1000 7 0.9 WINDOW 1000000000",
    "CMS.INITBYDIM 20000 4",
    "CMS.INITBYDIM 20000 4 CELL_SIZE 2",
    "CMS.INITBYDIM 3000 4 WINDOW 1000000000",
    "TDIGEST.CREATE COMPRESSION 5000",
    "TDIGEST.CREATE COMPRESSION 5000 WINDOW 1000000000",
]


def family_of(creation):
    return FAMILY_OF[creation.split(".")[0]]


def commands_for(creation, key, items, first=0):
    command, *words = creation.split()
    return [[command, key, *words], addition(family_of(creation), key, range(first, first + items))]


def run(server, commands):
    assert [reply for reply in server.link.pipeline(commands) if isinstance(reply, Error)] == []


def make_keys(server, creation, items, count):
    for key in range(count):
        run(server, commands_for(creation, f"key:{key}", items, 1009 * key))


def settled_memory(server):
    """Without what a connection and the first use of a command leave behind."""
    server("CONFIG", "RESETSTAT")
    server("SLOWLOG", "RESET")
    server.ask("DEBUG", "REPLYBUFFER", "RESIZING", 0)
    server.link.close()
    server.link = server.connect()
    wait_for(lambda: server.info("clients")["connected_clients"] == "1", "the old client to go")
    # The dataset includes the new client until the server's timer has first counted that.
    memory = server.info("memory")
    return int(memory["used_memory_dataset"]) + int(memory["mem_clients_normal"])


def value_bytes(server):
    """What a value takes on average, by deleting all of them but keeping their keys."""
    keys = server("KEYS", "*")
    # A smaller number would be a shared object in Redis 7 and earlier, and free 16 bytes more.
    number = 10**6
    # The first use of a command makes the server allocate.
    server.link.pipeline([["SET", keys[0], number, "NX"]] * len(keys))
    before = settled_memory(server)
    server.link.pipeline(["SET", key, number] for key in keys)
    server.wait_for_frees()
    # The server has 16 bytes of its own beside each value of a module.
    return (before - settled_memory(server)) / len(keys) - 16


def held_bytes(server):
    server.wait_for_frees()
    return sum(int(count) for name, count in server.info("bf").items() if is_total(name))


def is_total(name):
    return name.endswith(("_native_bytes", "_redisbloom_bytes", "_valkey_bytes"))


@pytest.fixture
def jemalloc(server):
    if not server.info("memory")["mem_allocator"].startswith("jemalloc"):
        pytest.skip("sizes are fitted to jemalloc")
    return server


@pytest.mark.parametrize(("creation", "items", "most"), SMALL)
def test_a_small_key_takes_little_as_made_and_after_a_restart(jemalloc, creation, items, most):
    make_keys(jemalloc, creation, items, 2000)
    jemalloc("SAVE")
    for _ in range(2):
        held = held_bytes(jemalloc) / 2000
        usage = sum(jemalloc("MEMORY", "USAGE", f"key:{key}") for key in range(200)) / 200
        charged = value_bytes(jemalloc)
        print(f"{charged:.0f} bytes; INFO has {held:.0f}, and MEMORY USAGE {usage:.0f}")
        assert 50 < charged <= most + 1
        assert 0.75 * charged < held <= charged + 1
        assert charged < usage < 1.1 * charged + 100
        jemalloc.restart()


@needs_peer
@pytest.mark.parametrize(
    ("creation", "items"),
    [
        *((creation, items) for creation, items, _ in SMALL),
        ("BF.RESERVE 0.01 100", 700),
        ("CF.RESERVE 1024", 3000),
        ("TOPK.RESERVE 50", 1000),
        ("CMS.INITBYDIM 64 4", 200),
        ("TDIGEST.CREATE COMPRESSION 10", 1000),
    ],
)
def test_a_key_from_redisbloom_is_no_larger_here(start, creation, items):
    peer, ours = start(module=PEER), start()
    make_keys(peer, creation, items, 1000)
    peer("SAVE")
    shutil.copy(peer.folder / "dump.rdb", ours.folder)
    assert value_bytes(ours.restart()) <= value_bytes(peer.restart()) + 2


def without_time(reply):
    """The time in `STATS` is the only reply that two servers may differ in."""
    if isinstance(reply, list) and "time" in reply:
        return reply[: reply.index("time") + 1] + reply[reply.index("time") + 2 :]
    return reply


@pytest.mark.any_server
@pytest.mark.parametrize(
    ("seed", "scale", "layout", "sparse_types"),
    [
        (1, 1, "native", ["rbloom-BF", "rbloom-CF"]),
        (2, 8, "valkey", ["bloomfltr", "CMSk-TYPE", "TopK-TYPE", "TDIS-TYPE"]),
        (3, 40, "native", ["rbloom-BF", "rbloom-CF", "rbloom-CM", "rbloom-TD", "rbloom-TK"]),
        (4, 250, "native1", ["rbloom-BF", "rbloom-CF", "CMSk-TYPE", "TopK-TYPE"]),
        (5, 1, "redisbloom", ["MBbloom--", "MBbloomCF"]),
        (6, 100, "redisbloom", ["MBbloom--", "MBbloomCF"]),
    ],
)
def test_both_encodings_give_the_same_replies_and_stored_bytes(
    start, seed, scale, layout, sparse_types
):
    load = ["layout", layout, "bloom-use-random-seed", "no", "sparse"]
    sparse, plain = start(load=[*load, "yes"]), start(load=[*load, "no"])
    workload = Workload(
        seed, ours=True, layouts=LAYOUTS, windows=(3_000_000,), scale=scale, tempo=200_000
    )
    smaller = set()
    for turn in range(120):
        commands = list(workload.commands(40))
        source, copy = workload.random.sample(workload.keys, 2)
        if source[:2] == copy[:2]:
            commands.append(["COPY", source, copy, "REPLACE"])
        if turn % 8 == 0:
            commands.append(["DEBUG", "RELOAD"])
        replies = (map(without_time, it.link.pipeline(commands)) for it in (sparse, plain))
        for command, one, other in zip(commands, *replies, strict=True):
            assert one == other, command
        assert digests(sparse) == digests(plain)
        for key in sparse("KEYS", "*"):
            if sparse("MEMORY", "USAGE", key) < 0.8 * plain("MEMORY", "USAGE", key):
                smaller.add(sparse("TYPE", key))
    assert all(sparse("DUMP", key) == plain("DUMP", key) for key in sparse("KEYS", "*"))
    assert smaller >= set(sparse_types)
    for server in (sparse, plain):
        server("FLUSHALL", "SYNC")
        server.wait_for_frees()
        counts = {
            it for name, it in server.info("bf").items() if is_total(name) or "across" in name
        }
        assert counts == {"0"}


@pytest.mark.parametrize("creation", ROOMY)
def test_a_key_stays_sparse_wherever_it_goes(start, creation):
    primary = start("--appendonly", "yes", "--aof-use-rdb-preamble", "no", tcp=True)
    follower = start().follow(primary)
    family = family_of(creation)
    run(primary, commands_for(creation, "k", 10))
    primary("COPY", "k", "copied")
    primary("RESTORE", "restored", 0, primary("DUMP", "k"))
    if family != "cuckoo" and not (family == "bloom" and "WINDOW" in creation):
        primary(*commands_for(creation, "merged", 1)[0])
        primary(f"{creation.split('.')[0]}.MERGE", "merged", 1, "k")
    run(primary, commands_for(creation, "reset", 5000))
    primary(f"{creation.split('.')[0]}.RESET", "reset")
    expected = answers(primary, family, "k", range(20))

    def check(server):
        assert all(server("MEMORY", "USAGE", key) < 20_000 for key in server("KEYS", "*"))
        assert answers(server, family, "copied", range(20)) == expected

    follower.catch_up(primary)
    for server in (primary, follower, start().follow(primary)):
        check(server)
    primary.rewrite_aof()
    check(primary.restart())


@pytest.mark.parametrize("creation", ROOMY)
def test_taking_more_memory_is_asked_for_and_a_refusal_changes_nothing(start, creation):
    load = ["bloom-use-random-seed", "no"]
    server, plain = start(load=load), start(load=[*load, "sparse", "no"])
    family = family_of(creation)
    for it in (server, plain):
        run(it, commands_for(creation, "k", 1))
    # A reply buffer that shrinks would make room.
    server.ask("DEBUG", "REPLYBUFFER", "RESIZING", 0)
    server.ask("CONFIG", "SET", "latency-tracking", "no")
    server(
        "CONFIG",
        "SET",
        "slowlog-log-slower-than",
        -1,
    )
    server("CONFIG", "SET", "maxmemory", server.used_memory() + 80_000)
    for item in range(1, 10_000):
        reply = server.ask(*addition(family, "k", [item]))
        reply = reply[0] if isinstance(reply, list) else reply
        if isinstance(reply, Error) or reply == -1:
            break
        plain(*addition(family, "k", [item]))
    assert 10 < item < 9999 and (reply == -1 or refused(reply, "the room left under maxmemory"))
    assert digests(server) == digests(plain)
    server("CONFIG", "SET", "maxmemory", 0)
    for it in (server, plain):
        it(*addition(family, "k", range(item, item + 30_000)))
    assert digests(server) == digests(plain)
    assert server("MEMORY", "USAGE", "k") > 100_000


@pytest.mark.parametrize("creation", ROOMY)
def test_limits_on_size_count_the_whole_array_and_maxmemory_only_what_is_held(start, creation):
    create, add = commands_for(creation, "k", 3)
    assert refused(start(load=["max-key-bytes", "90kb"]).ask(*create), "max-key-bytes")
    server = start()
    server("CONFIG", "SET", "maxmemory", server.used_memory() + 1_000_000)
    for key in range(50):
        run(server, [create, add])
        server("RENAME", "k", key)
    assert server("COPY", 0, "copied") == 1


def test_sparse_no_takes_the_memory_when_the_key_is_made(start):
    server = start(load=["sparse", "no"])
    for creation in ROOMY:
        server(*commands_for(creation, creation, 0)[0])
        assert server("MEMORY", "USAGE", creation) > 100_000


def test_defragmentation_moves_small_keys_and_changes_nothing(start):
    eager = ["--active-defrag-ignore-bytes", 1, "--active-defrag-threshold-lower", 0]
    server = start(*eager, "--active-defrag-cycle-min", 50, "--hz", 100)
    creations = [creation for creation, _, _ in SMALL] + ["BF.RESERVE 0.01 1"] + ROOMY[2:5]
    for key in range(6000):
        run(server, commands_for(creations[key % len(creations)], key, 1 + key % 7, key))
    server("DEL", *(key for key in range(6000) if key % 3))
    before, held = digests(server), held_bytes(server)
    headers = {key: server("BF.SCANDUMP", key, 0) for key in range(0, 6000, 3 * len(creations))}
    if server.ask("CONFIG", "SET", "activedefrag", "yes") != "OK":
        pytest.skip("this server cannot defragment")
    wait_for(lambda: int(server.info("bf")["bf_bloom_defrag_hits"]) > 300, "blocks to move")
    assert (digests(server), held_bytes(server)) == (before, held)
    # A dump follows its value to the new address.
    for key, header in headers.items():
        server("BF.LOADCHUNK", f"copy{key}", *header)
        server("BF.LOADCHUNK", f"copy{key}", *server("BF.SCANDUMP", key, header[0]))
        assert server("BF.EXISTS", f"copy{key}", key) == 1


def test_keys_with_parameters_of_their_own_stay_apart(start):
    """There are more of them than the records that are shared, and than the words that are kept."""
    primary = start(tcp=True)
    replica = start().follow(primary)
    for capacity in [*range(10, 1500), *range(10, 50)]:
        key = f"k{primary('DBSIZE')}"
        primary("BF.INSERT", f"b{key}", "CAPACITY", capacity, "SEED", capacity % 3, "ITEMS", "a")
        primary("CF.RESERVE", f"c{key}", capacity, "MAXITERATIONS", 1 + capacity % 3)
        assert primary("BF.INFO", f"b{key}", "CAPACITY") == [capacity]
        assert primary("CF.INFO", f"c{key}")[-1] == 1 + capacity % 3
    assert_follows(replica, primary)
