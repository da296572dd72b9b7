"""`max-key-bytes`, `maxmemory`, and arguments at the edges of their ranges."""

import re

import pytest

from harness.server import StartError, api_version
from harness.wire import Error
from support import assert_follows, chunks, digests, fields, needs, refused, urls

TOO_LARGE = [
    "BF.RESERVE k 0.01 200000000",
    "BF.INSERT k CAPACITY 200000000 ITEMS a",
    "BF.RESERVE k 0.01 200000000 WINDOW 60 LAYOUT native",
    "CF.RESERVE k 200000000",
    "CF.INSERTNX k CAPACITY 200000000 ITEMS a",
    "CMS.INITBYDIM k 10000000 5",
    "CMS.INITBYPROB k 1e-12 0.1",
    "TOPK.RESERVE k 10 5000000 7 0.9",
    "TOPK.RESERVE k 4294967295",
    "TDIGEST.CREATE k COMPRESSION 2000000",
    "TDIGEST.CREATE k COMPRESSION 9223372036854775807",
    "TDIGEST.MERGE k 1 digest COMPRESSION 2000000",
]
LIMITS = {
    "max-key-bytes": ([], ["max-key-bytes", "32mb"]),
    "noeviction": (["--maxmemory", "32mb"], []),
    "allkeys-lru": (["--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru"], []),
}


@pytest.fixture(params=LIMITS)
def limited(request, start, layout):
    args, load = LIMITS[request.param]
    server = start(*args, load=["layout", layout, *load], tcp=True)
    server("TDIGEST.CREATE", "digest")
    server.link.pipeline(["SET", url, "x"] for url in urls(100))
    yield server
    assert int(server.info("memory")["used_memory_peak"]) < 32 << 20
    assert server("EXISTS", *urls(100)) == 100


def test_a_creation_past_the_limit_changes_nothing(limited):
    before = digests(limited)
    for command in TOO_LARGE:
        reply = limited.ask(*command.split())
        assert reply.startswith("OOM") and "bytes wanted" in reply and "max" in reply, command
    assert digests(limited) == before


def test_a_layer_past_the_limit_refuses_new_items_only(limited, start, layout):
    replica, in_layers = start().follow(limited), "native1" if layout == "native" else layout
    limited("BF.RESERVE", "b", 0.000001, 1000, "EXPANSION", 32768, "LAYOUT", in_layers)
    limited("CF.RESERVE", "c", 2000, "EXPANSION", 32768)
    replies = limited("BF.MADD", "b", *urls(1002), *urls(1))
    assert replies[:1000] == [1] * 1000 and replies[-1] == 0
    assert all(reply.startswith("OOM") for reply in replies[1000:1002])
    assert -1 in limited("CF.INSERT", "c", "ITEMS", *urls(3000))
    assert_follows(replica, limited)
    before = digests(limited)
    assert limited.ask("BF.ADD", "b", "new").startswith("OOM")
    assert limited.ask("BF.BULKADD", "b", "LINES", "new").startswith("OOM")
    assert digests(limited) == before


def test_stored_data_past_the_limit_is_refused_from_clients_only(start, layout):
    source = start(load=["layout", layout])
    server = start(load=["max-key-bytes", "100kb"])
    for family, reserve in [("BF", [0.01, 10**6]), ("CF", [10**6])]:
        source(f"{family}.RESERVE", family, *reserve)
        source(f"{family}.ADD", family, "a")
        assert server.ask(
            f"{family}.LOADCHUNK", "k", *chunks(source, family, family)[0]
        ).startswith("OOM")
        assert isinstance(server.ask("RESTORE", "k", 0, source("DUMP", family)), Error)
    assert server("DBSIZE") == 0
    assert "max-key-bytes" in server.log()
    source("SAVE")
    source.load = server.load
    assert source.restart()("BF.EXISTS", "BF", "a") == 1
    assert isinstance(source.ask("COPY", "BF", "copy"), Error)


def test_top_k_items_count_towards_the_limit(start):
    server = start(load=["max-key-bytes", "100kb"])
    server("TOPK.RESERVE", "t", 5)
    large = b"x" * 60_000
    server("TOPK.ADD", "t", large)
    before = digests(server)
    assert server.ask("TOPK.ADD", "t", "small", large + b"y").startswith("OOM")
    assert digests(server) == before
    assert server("TOPK.ADD", "t", large) == [None]


def test_what_the_allocator_refuses_is_an_error(start):
    server = start(load=["max-key-bytes", 2**62])
    assert (
        server.ask("BF.RESERVE", "k", 1e-300, 2**40) == "ERR Insufficient memory to create filter"
    )
    assert isinstance(server.ask("TDIGEST.CREATE", "k", "COMPRESSION", 2**50), Error)
    assert isinstance(server.ask("CMS.INITBYDIM", "k", 2**50, 1), Error)


@pytest.mark.skipif(api_version() >= (7, 0), reason="only Redis 6.2 has this fault")
def test_redis_6_gets_no_array_that_it_cannot_load(server):
    assert refused(server.ask("CMS.INITBYDIM", "k", 2**30, 2), "Redis 6.2")


EXTREMES = [
    "BF.RESERVE k 1e-300 1 EXPANSION 1; BF.MADD k {items}",
    "BF.RESERVE k 1e-300 1 EXPANSION 32768; BF.MADD k {items}",
    "BF.RESERVE k 1e-320 1; BF.MADD k {items}; BF.STATS k; BF.DEBUG k",
    "BF.RESERVE k 1e-12 1 WINDOW 4294967295 EXPANSION 1 LAYOUT native; BF.MADD k {items}",
    "CF.RESERVE k 510 BUCKETSIZE 255 MAXITERATIONS 65535 EXPANSION 0; CF.INSERT k ITEMS {items} {pairs}",
    "CF.RESERVE k 2 BUCKETSIZE 1 MAXITERATIONS 65535 EXPANSION 1; CF.INSERT k ITEMS {items}; CF.COMPACT k",
    "CF.RESERVE k 4 EXPANSION 32768; CF.INSERT k ITEMS {items}",
    "TOPK.RESERVE k 1 1 1024 0.99999; TOPK.INCRBY k a 100000 b 100000",
    "TOPK.RESERVE k 1 1 1024 1; TOPK.INCRBY k {pairs}",
    "TOPK.RESERVE k 16777216 1 1 1e-300; TOPK.INCRBY k {pairs}; TOPK.LIST k; TOPK.RESET k",
    "CMS.INITBYDIM k 1 65536; CMS.INCRBY k {pairs}",
    "TDIGEST.CREATE k COMPRESSION 100000000; TDIGEST.ADD k {items}; TDIGEST.QUANTILE k 0.5; TDIGEST.RESET k",
    "TDIGEST.CREATE k COMPRESSION 1; TDIGEST.ADD k {items}; TDIGEST.MERGE k 2 k k",
]


@pytest.mark.parametrize("script", EXTREMES)
def test_extreme_arguments_are_answered(laid_out, script):
    items = " ".join(map(str, range(300)))
    pairs = " ".join(f"i{number} 100000" for number in range(300))
    for command in script.format(items=items, pairs=pairs).split("; "):
        laid_out(*command.split())
    assert laid_out("EXISTS", "k") == 1


def test_depth_k_and_rate_have_stated_limits(server):
    assert server.ask("TOPK.RESERVE", "k", 2**24 + 1, 1, 1, 0.9) == "ERR k must be at most 16777216"
    assert server.ask("TOPK.RESERVE", "k", 1, 1, 1025, 0.9) == "ERR the depth must be at most 1024"
    assert server.ask("CMS.INITBYDIM", "k", 1, 65537) == "ERR the depth must be at most 65536"
    assert refused(server.ask("CF.RESERVE", "k", 100, "ERROR", 1e-300), "1e-12")
    assert refused(server.ask("BF.RESERVE", "k", 1e-300, 100, "WINDOW", 1), "1e-12")
    assert (
        server.ask("BF.RESERVE", "k", 0.1, 2**40 + 1)
        == f"ERR capacity must be in the range [1, {2**40}]"
    )
    assert server("DBSIZE") == 0


def test_a_t_digest_at_its_greatest_weight_still_loads(server):
    server("TDIGEST.CREATE", "t")
    server("TDIGEST.ADD", "t", 1)
    for _ in range(62):
        server("TDIGEST.MERGE", "t", 1, "t")
        server("TDIGEST.ADD", "t", 2)
    assert fields(server("TDIGEST.INFO", "t"))["Observations"] == 2**63 - 1
    assert refused(server.ask("TDIGEST.ADD", "t", 1), "overflow")
    assert refused(server.ask("TDIGEST.MERGE", "t", 1, "t"), "overflow")
    server("DEBUG", "RELOAD")
    assert float(server("TDIGEST.MAX", "t")) == 2


@needs(7, 0)
def test_our_settings_are_configs(server, start):
    server("CONFIG", "SET", "bf.max-key-bytes", "1kb", "bf.layout", "redisbloom", "bf.simd", "no")
    assert server("CONFIG", "GET", "bf.max-key-bytes")[1] == b"1024"
    assert server.ask("CF.ADD", "c", "a").startswith("OOM")
    server("BF.ADD", "b", "a")
    assert (server("TYPE", "b"), server.info("bf")["bf_vector_path"]) == ("MBbloom--", "portable")
    assert refused(server.ask("CONFIG", "SET", "bf.layout", "other"), "redisbloom or valkey")
    with pytest.raises(StartError, match="max-key-bytes"):
        start("--bf.max-key-bytes", "much")


def test_valkey_blooms_limit_holds_on_every_way_in(start):
    server = start()
    server("BF.RESERVE", "large", 0.01, 1_000_000, "LAYOUT", "valkey")
    server("BF.ADD", "large", "a")
    server("SAVE")
    server.load = ["bloom-memory-usage-limit", 1000]
    payload, header = server.restart()("DUMP", "large"), chunks(server, "BF", "large")[0]
    for command in [
        ["COPY", "large", "k"],
        ["RESTORE", "k", 0, payload],
        ["BF.LOADCHUNK", "k", *header],
        ["BF.MERGE", "k", 1, "large"],
        ["BF.RESERVE", "k", 0.01, 1_000_000],
    ]:
        assert isinstance(server.ask(*command), Error), command[0]
    assert server("KEYS", "*") == [b"large"]


EXTREME_SETTINGS = [
    "bloom-expansion 40000",
    "bloom-expansion 4294967295",
    "bloom-capacity 2147483648",
    "bloom-capacity 2147483648 bloom-memory-usage-limit 9000000000",
    "bloom-capacity 9223372036854775807",
    "bloom-fp-rate 1e-320",
    "bloom-fp-rate 0.999",
    "bloom-tightening-ratio 1e-300",
    "bf-error-rate 1e-320",
    "bf-expansion-factor 32768",
    "bf-initial-size 1073741824",
    "cf-initial-size 1073741824",
    "cf-bucket-size 255 cf-expansion-factor 32768",
]


@pytest.mark.parametrize("settings", EXTREME_SETTINGS)
@pytest.mark.parametrize(
    "layout", ["", "layout native1", "layout redisbloom", "layout valkey", "replies valkey"]
)
def test_a_setting_works_or_is_refused(start, layout, settings):
    """A default may ask for more memory than a limit allows, and the error then names that limit."""
    try:
        server = start(load=f"{layout} {settings}".split())
    except StartError as error:
        assert settings.split()[0] in str(error)
        return
    for family in ("BF", "CF"):
        reply = server.ask(f"{family}.ADD", family, "a")
        is_large = "capacity" in settings or "bf-initial-size" in settings
        assert reply == 1 or (is_large and re.search("max-key-bytes|memory limit", reply)), reply


def test_degenerate_size(laid_out):
    laid_out("BF.RESERVE", "b", 0.99, 3, "NONSCALING")
    assert laid_out("BF.ADD", "b", "a") == laid_out("BF.EXISTS", "b", "a") == 1


def test_capacity_beyond_32_bits(server):
    server("BF.RESERVE", "b", 0.01, 5_000_000_000)
    assert server("BF.ADD", "b", "a") == 1
    assert server("BF.MEXISTS", "b", "a", "b") == [1, 0]
    assert 6.5e9 < server("BF.INFO", "b", "SIZE")[0] <= server("MEMORY", "USAGE", "b") < 8e9
    assert int(server.info("memory")["used_memory_rss"]) < 100e6
