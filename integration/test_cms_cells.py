"""Count-min as of RedisBloom 8.12: `CELL_SIZE`, negative increments and its stored version."""

import pytest

from harness.payload import sealed
from harness.server import PEER
from harness.wire import Error
from support import assert_follows, digests, fields, needs_peer, refused

MAXIMA = {1: 2**8 - 1, 2: 2**16 - 1, 8: 2**63 - 1}
OVERFLOW, UNDERFLOW = "CMS: INCRBY overflow", "CMS: INCRBY underflow"


def incrby(server, key, *pairs):
    return server.ask("CMS.INCRBY", key, *pairs)


@pytest.mark.parametrize("window", [[], ["WINDOW", 10**8]], ids=["plain", "windowed"])
@pytest.mark.parametrize(("size", "most"), MAXIMA.items())
def test_a_pair_counts_whole_or_not_at_all(start, size, most, window):
    primary = start("--appendonly", "yes", "--aof-use-rdb-preamble", "no", tcp=True)
    replica = start(load=["layout", "redisbloom"]).follow(primary)
    for key in ("k", "empty", "sum"):
        primary("CMS.INITBYDIM", key, 1001, 3, "EX", 1000, "CELL_SIZE", size, *window)
    assert incrby(primary, "k", "a", most - 5, "a", 6, "b", 2, "a", 3) == [
        most - 5,
        OVERFLOW,
        2,
        most - 2,
    ]
    assert list(fields(primary("CMS.INFO", "k")).values()) == [1001, 3, most, size]
    assert fields(primary("CMS.STATS", "k"))["bytes"] == pytest.approx(
        3003 * size * (5.25 if window else 1), rel=0.03
    )
    assert primary.ask("CMS.MERGE", "sum", 2, "k", "k") == "CMS: MERGE overflow"
    primary("CMS.MERGE", "sum", 2, "k", "empty")
    assert primary("CMS.QUERY", "sum", "a", "b", "c") == [most - 2, 2, 0]
    primary("CMS.INITBYDIM", "usual", 1001, 3, *window)
    assert primary.ask("CMS.MERGE", "usual", 1, "k") == "CMS: cell size is not equal"
    assert_follows(replica, primary)
    expected = digests(primary)
    primary.rewrite_aof()
    assert digests(primary.restart()) == expected
    primary("DEBUG", "RELOAD")
    assert digests(primary) == expected


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_negative_increments(start, size):
    primary = start(tcp=True)
    replica = start(load=["layout", "redisbloom"]).follow(primary)
    primary("CMS.INITBYPROB", "k", 0.01, 0.01, "CELL_SIZE", size)
    assert incrby(primary, "k", "a", 9, "b", 5, "a", -4, "a", -6, "b", -5) == [
        9,
        5,
        5,
        UNDERFLOW,
        0,
    ]
    assert incrby(primary, "k", "a", 1, "b", -(2**63)) == "CMS: invalid increment"
    assert fields(primary("CMS.INFO", "k"))["count"] == 5
    assert_follows(replica, primary)
    assert replica.info("bf")["bf_refused_replays"] == "0"


def test_a_counter_that_has_stopped_is_not_lowered(server):
    server("CMS.INITBYDIM", "k", 100, 2, "CELL_SIZE", 4)
    assert incrby(server, "k", "a", 2**33, "a", -(2**32)) == [OVERFLOW] * 2
    assert server("CMS.QUERY", "k", "a") == [2**32 - 1]
    assert len(server("CMS.INFO", "k")) == 6


def test_where_they_stay_errors(start):
    server = start(load=["layout", "redisbloom"])
    server("CMS.INITBYDIM", "k", 9, 2, "CELL_SIZE", 4)
    assert refused(
        server.ask("CMS.INITBYDIM", "small", 9, 2, "CELL_SIZE", 1), "cannot honour CELL_SIZE"
    )
    other = start()
    other("CMS.INITBYDIM", "k", 9, 2, "WINDOW", 60)
    for where in (server, other):
        assert incrby(where, "k", "a", 2, "a", -1) == "CMS: Number cannot be negative"
    for bad in (0, 3, 16, "x"):
        assert (
            other.ask("CMS.INITBYDIM", "new", 9, 2, "CELL_SIZE", bad)
            == "CMS: CELL_SIZE must be 1, 2, 4 or 8"
        )


def as_8_12(server, total, size, cells):
    """The payload of a sketch of 2 by 1 in version 1."""
    server("CMS.INITBYDIM", "model", 1, 1)
    module_id = server("DUMP", "model")[:9] + b"\1"
    server("DEL", "model")
    numbers = b"".join(b"\2\x81" + it.to_bytes(8) for it in (2, 1, total, size))
    array = b"".join(it.to_bytes(size, "little") for it in cells)
    return sealed(module_id + numbers + bytes([5, len(array)]) + array + b"\0")


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_its_stored_version_loads(server, size):
    server("RESTORE", "k", 0, as_8_12(server, 207, size, [7, 200]))
    assert set(server("CMS.QUERY", "k", *range(20))) == {7, 200}
    server("RESTORE", "again", 0, server("DUMP", "k"))
    assert server("CMS.INFO", "again")[4:] == ["count", 207, *["cell_size", size] * (size != 4)]
    for bad in [(2**63, size, [1, 1]), (1, 3, [1, 1]), (1, size, [1]), (1, 8, [2**63, 0])]:
        assert isinstance(server.ask("RESTORE", "bad", 0, as_8_12(server, *bad)), Error)


@needs_peer
def test_redisbloom_8_8_reads_what_it_can_hold_and_refuses_the_rest(server, start):
    peer = start(module=PEER)
    for size in (4, 2):
        server("RESTORE", size, 0, as_8_12(server, 207, size, [7, 200]))
    peer("RESTORE", "k", 0, server("DUMP", 4))
    assert peer("CMS.QUERY", "k", *range(20)) == server("CMS.QUERY", 4, *range(20))
    assert isinstance(peer.ask("RESTORE", "small", 0, server("DUMP", 2)), Error)
