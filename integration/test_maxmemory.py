"""What `maxmemory` stops, under each kind of policy."""

import pytest

from harness.server import wait_for
from harness.wire import Error
from support import FAMILIES, addition, assert_follows, creation, refused, urls

MB = 1 << 20
EACH_KIND = ["noeviction", "allkeys-lru", "volatile-lru"]


def limited(start, megabytes, policy, *args, **options):
    return start("--maxmemory", megabytes * MB, "--maxmemory-policy", policy, *args, **options)


def fill(server, megabytes, *expiry):
    for first in range(0, 100 * megabytes, 100):
        server.link.pipeline(
            ["SET", url, "x" * 10_000, *expiry] for url in urls(first + 100, first)
        )


def peak(server):
    return int(server.info("memory")["used_memory_peak"])


@pytest.mark.parametrize("sessions", [0, 200])
def test_what_eviction_cannot_make_room_for_is_refused(start, sessions):
    server = limited(start, 100, "volatile-lru")
    server.link.pipeline(["SET", url, "x", "EX", 1000] for url in urls(sessions))
    server("BF.RESERVE", "a", 0.01, 60_000_000)
    for command in ("BF.RESERVE b 0.01 60000000", "CMS.INITBYDIM b 4000000 5", "BF.MERGE b 1 a"):
        assert server.ask(*command.split()).startswith("OOM")
    assert isinstance(server.ask("COPY", "a", "b"), Error)
    assert server("SET", "text", "x") == "OK"
    assert server("DBSIZE") == 2 + sessions


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lru"])
def test_a_full_cache_makes_room(start, policy):
    server = limited(start, 40, policy)
    server("BF.RESERVE", "lasting", 0.01, 1_000_000)
    fill(server, 50, "EX", 1000)
    assert server("BF.INSERT", "new", "CAPACITY", 10_000_000, "ITEMS", "a") == [1]
    wait_for(lambda: server.used_memory() < 41 * MB, "eviction")
    small = [
        command for it in FAMILIES for command in (creation(it, it), addition(it, it, range(300)))
    ]
    replies = server.link.pipeline(
        [["MULTI"], ["SET", "large", "x" * 2 * MB, "EX", 1000], *small, ["EXEC"]]
    )
    assert "OOM" not in str(replies[-1]) and len(replies[-1]) == 1 + len(small)


@pytest.mark.parametrize("policy", EACH_KIND)
@pytest.mark.parametrize("form", ["MULTI", "EVAL"])
@pytest.mark.parametrize(
    ("capacity", "count", "size"), [(62_500_000, 10, 80 * MB), (20_000, 9000, MB)]
)
def test_a_transaction_overshoots_at_most_once(start, policy, form, capacity, count, size):
    server = limited(start, 100, policy, load=["sparse", "no"])
    server("SET", "expiring", "x", "EX", 1000)
    if form == "MULTI":
        commands = (["BF.RESERVE", key, 0.01, capacity] for key in range(count))
        server.link.pipeline([["MULTI"], *commands, ["EXEC"]])
    else:
        script = "for i = 1, ARGV[1] do redis.pcall('BF.RESERVE', i, 0.01, ARGV[2]) end"
        server("EVAL", script, 0, count, capacity)
    assert 80 * MB < peak(server) < 102 * MB + (size if policy == "allkeys-lru" else 0)


@pytest.mark.parametrize("policy", EACH_KIND)
def test_a_script_that_fills_sparse_keys_overshoots_at_most_once(start, policy):
    server = limited(start, 100, policy)
    server("SET", "expiring", "x", "EX", 1000)
    script = """for i = 1, 600 do
        redis.pcall('BF.RESERVE', i, 0.01, 500000) redis.pcall('BF.MADD', i, unpack(ARGV)) end"""
    server("EVAL", script, 0, *range(200))
    # A list takes up to 5 kB without asking, as any small write in a script does.
    assert 80 * MB < peak(server) < 102 * MB + 600 * 5200


@pytest.mark.parametrize("policy", EACH_KIND)
def test_small_allocations_count_too(start, policy):
    server = limited(start, 12, policy, "--repl-backlog-size", "16kb", tcp=True)
    replica = start().follow(server)
    server("CF.RESERVE", "c", 1_000_000)
    blob = b"".join(number.to_bytes(3) for number in range(1_000_000))
    parts = [blob[at : at + 300_000] for at in range(0, len(blob), 300_000)]
    replies = [server.ask("CF.BULKADD", "c", "WIDTH", 3, part) for part in parts * 2]
    first = next(index for index, reply in enumerate(replies) if isinstance(reply, Error))
    assert first > len(parts) and refused(replies[first], "OOM")
    assert "items went in" in replies[first]
    assert server("MEMORY", "USAGE", "c") < 12 * MB
    assert_follows(replica, server)
    assert server("CF.COUNT", "c", blob[:3]) >= 2


def test_reading_t_digests_keeps_nothing_past_the_limit(start):
    server = start()
    script = "for i = 1, 2000 do redis.call('TDIGEST.CREATE', i) redis.call('TDIGEST.ADD', i, unpack(ARGV)) end"
    server("EVAL", script, 0, *range(300))
    server("TDIGEST.QUANTILE", 1, 0.5)
    limit = server.used_memory() + MB // 4
    server("CONFIG", "SET", "maxmemory", limit)
    assert {float(server("TDIGEST.QUANTILE", key, 0.5)[0]) for key in range(1, 2001)} == {150}
    assert server.used_memory() < limit + 100_000


@pytest.mark.parametrize("policy", EACH_KIND)
def test_a_limit_does_not_cost_a_look_at_info_for_each_command(start, policy):
    """Stands for the time that `make bench` measures."""
    server = limited(start, 4096, policy, "--hz", 1)
    server("TOPK.RESERVE", "t", 100)
    server("CF.INSERT", "c", "CAPACITY", 100_000, "ITEMS", *range(5000))
    commands = [["TOPK.ADD", "t", *urls(5 * at + 5, 5 * at)] for at in range(5000)]
    commands += [["CF.ADD", "c", at] for at in range(5000)]
    server.link.pipeline(commands)
    assert 0 < int(server.info("bf")["bf_memory_checks"]) < 100


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
def test_a_refusal_does_not_cost_a_look_at_info_either(start, policy):
    server = limited(start, 20, policy, "--hz", 1)
    server("BF.RESERVE", "k", 1e-9, 10_000, "EXPANSION", 1000, "LAYOUT", "native1")
    server("BF.MADD", "k", *urls(10_000))
    replies = server.link.pipeline(["BF.ADD", "k", url] for url in urls(20_000, 10_000))
    assert all(refused(reply, "OOM") for reply in replies)
    assert int(server.info("bf")["bf_memory_checks"]) < 100
    server("CONFIG", "SET", "maxmemory", 200 * MB)
    assert server("BF.ADD", "k", "new") == 1


def test_allocation_past_maxmemory(laid_out):
    laid_out("CONFIG", "SET", "maxmemory", "1gb")
    assert laid_out.ask("BF.RESERVE", "b", 0.01, 2**30).startswith("OOM")
    assert laid_out("SET", "a", "b") == "OK"
