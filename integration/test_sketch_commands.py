"""Where the sketches answer better than RedisBloom's. `tests/` has them on many shapes of data."""

import random

import pytest

from harness.quantiles import Truth
from harness.server import PEER
from support import assert_follows, needs_peer, urls

TIES = {
    "outliers above": ([5] * 998 + [100] * 2, 0.99, 5),
    "outliers below": ([5] * 998 + [-100] * 2, 0.01, 5),
    "timeouts": ([1] * 9800 + [30_000] * 200, 0.95, 1),
    "tens beside a spread": ([10] * 5500 + [30 + it % 18 for it in range(4500)], 0.5, 10),
}


def shuffled(values):
    return random.Random(1).sample(values, len(values))


@pytest.mark.parametrize("order", [list, shuffled])
@pytest.mark.parametrize(("values", "quantile", "expected"), TIES.values(), ids=TIES)
def test_a_common_value_is_not_blurred(server, values, quantile, expected, order):
    server("TDIGEST.CREATE", "t")
    server("TDIGEST.ADD", "t", *order(values))
    server("TDIGEST.MERGE", "merged", 1, "t")
    server("RESTORE", "restored", 0, server("DUMP", "merged"))
    truth, rank = Truth(values), int(quantile * len(values))
    below, not_above = truth.positions(expected)
    for key in ("t", "merged", "restored"):
        assert float(server("TDIGEST.QUANTILE", key, quantile)[0]) == expected
        assert float(server("TDIGEST.BYRANK", key, rank)[0]) == expected
        assert server("TDIGEST.RANK", key, expected) == [(below + not_above) // 2]
        shares = [*map(float, server("TDIGEST.CDF", key, expected, expected + 1))]
        assert shares == pytest.approx(
            [(below + not_above) / 2 / len(values), not_above / len(values)], abs=1e-3
        )


@needs_peer
@pytest.mark.parametrize(("values", "quantile", "expected"), TIES.values(), ids=TIES)
def test_redisbloom_loads_and_continues_our_digests(server, start, values, quantile, expected):
    peer = start(module=PEER)
    for compression in (1, 10, 100):
        server("TDIGEST.CREATE", compression, "COMPRESSION", compression)
        server("TDIGEST.ADD", compression, *shuffled(values), *range(-500, 500))
        peer("RESTORE", compression, 0, server("DUMP", compression))
        peer("TDIGEST.ADD", compression, *values)
        assert peer("TDIGEST.INFO", compression)[13] == 2 * len(values) + 1000


@pytest.mark.parametrize("compression", [1, 2, 7, 100])
def test_a_digest_keeps_a_third_of_its_buffer_free(server, compression):
    """Pairs of equal values between pairs of unequal ones need the most centroids."""
    server("TDIGEST.CREATE", "t", "COMPRESSION", compression)
    for size in (4 * compression - 1, 6 * compression, 50 * compression):
        server("TDIGEST.ADD", "t", *(it - (it % 5 == 1) for it in range(size)))
        server("RESTORE", "copy", 0, server("DUMP", "t"), "REPLACE")
        _, _, _, capacity, _, merged, *_ = server("TDIGEST.INFO", "copy")
        assert merged <= capacity * 2 / 3


def test_a_large_increment_gets_into_a_crowded_top_k(pair):
    primary, replica = pair
    primary("TOPK.RESERVE", "t", 10)
    primary("TOPK.INCRBY", "t", *(word for url in urls(5000) for word in (url, 500)))
    for command, count in [
        ("TOPK.INCRBY t viral 100000", 100_000),
        ("TOPK.ADD t viral", 100_001),
        ("TOPK.INCRBY t viral 7", 100_008),
    ]:
        primary(*command.split())
        assert primary("TOPK.LIST", "t", "WITHCOUNT")[:2] == [b"viral", count]
        assert primary("TOPK.COUNT", "t", "viral") == [count]
    assert_follows(replica, primary)


def test_a_listed_item_rises_by_its_increment_even_without_a_cell(server):
    server("TOPK.RESERVE", "t", 2, 1, 1, 0.9)
    server("TOPK.INCRBY", "t", "heavy", 9000, "light", 40, "light", 1, "light", 30)
    assert server("TOPK.LIST", "t", "WITHCOUNT") == [b"heavy", 9000, b"light", 71]


def test_top_k_items_are_any_bytes(laid_out):
    items = [b"", b"x\x00y", b"x\x00z"]
    laid_out("TOPK.RESERVE", "t", 3, 2000, 7, 0.9)
    laid_out("TOPK.ADD", "t", *items)
    laid_out("SAVE")
    assert sorted(laid_out.restart()("TOPK.LIST", "t")) == items


def test_large_increments_on_a_crowded_top_k(server):
    """Unit by unit these would be 70 billion trials. `make bench` times the increment."""
    server("TOPK.RESERVE", "t", 10, 8, 7, 0.9)
    pairs = [word for url in urls(50) for word in (url, 100_000)]
    assert {
        len(reply) for reply in server.link.pipeline([["TOPK.INCRBY", "t", *pairs]] * 2000)
    } == {50}
    assert server("TOPK.LIST", "t", "WITHCOUNT")[1] == 2000 * 100_000


def test_size_counts_top_k_items(server):
    server("TOPK.RESERVE", "t", 5)
    before = server("MEMORY", "USAGE", "t")
    server("TOPK.ADD", "t", b"x" * 10**6)
    assert server("MEMORY", "USAGE", "t") >= before + 10**6
