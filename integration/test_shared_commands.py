"""What several families have beyond RedisBloom: `RESET`, `EX` and the bulk commands."""

import random

import pytest

from support import addition, answers, assert_follows, creation, digests, fields, refused, urls

PREFIXES = {"bloom": "BF", "cuckoo": "CF", "topk": "TOPK", "cms": "CMS"}
both_filters = pytest.mark.parametrize("family", ["BF", "CF"])


@pytest.mark.parametrize(("family", "prefix"), PREFIXES.items())
def test_reset_leaves_the_key_as_new_with_its_expiry(pair, family, prefix):
    primary, replica = pair
    for key in ("used", "new"):
        primary(*creation(family, key))
    primary(*addition(family, "used", [*range(900), 1, 1]))
    primary("EXPIRE", "used", 1000)
    assert primary(f"{prefix}.RESET", "used") == "OK"
    assert set(answers(primary, family, "used", range(900))) == {0}
    for command in (
        lambda key: [f"{prefix}.INFO", key],
        lambda key: addition(family, key, range(400)),
    ):
        assert primary(*command("used")) == primary(*command("new"))
    assert_follows(replica, primary)
    assert primary("TTL", "used") > 990 and replica("TTL", "used") > 990
    assert refused(primary.ask(f"{prefix}.RESET", "missing"), "not")


@pytest.mark.parametrize(
    "command",
    [
        "BF.RESERVE k 0.01 9 EX {}",
        "CF.RESERVE k 9 EX {}",
        "BF.INSERT k EX {} ITEMS a",
        "CF.INSERTNX k EX {} ITEMS a",
    ],
)
def test_ex_applies_only_to_a_new_key(pair, command):
    primary, replica = pair
    primary(*command.format(1000).split())
    primary.ask(*command.format(5).split())
    replica.catch_up(primary)
    assert 990 < primary("TTL", "k") <= 1000 and 990 < replica("TTL", "k") <= 1000


@both_filters
@pytest.mark.parametrize(
    ("blob", "reply"),
    [
        (b"a\nb\n", b"11"),
        (b"a\nb", b"11"),
        (b"a\r\nb\r\n", b"11"),
        (b"a\r\nb\r", b"11"),
        (b"\xef\xbb\xbfa\nb\n", b"11"),
        (b"\xef\xbb\xbf\r\n\na\n\r\nb\n\n", b"001010"),
    ],
)
def test_lines_as_people_save_them(laid_out, family, blob, reply):
    assert laid_out(f"{family}.BULKEXISTS", "k", "LINES", blob) == b"0" * len(reply)
    assert laid_out(f"{family}.BULKADD", "k", "LINES", blob) == reply
    laid_out(f"{family}.INSERT", "clean", "ITEMS", "a", "b")
    assert digests(laid_out)[b"k"] == digests(laid_out)[b"clean"]
    laid_out(f"{family}.ADD", "k", "")
    assert laid_out(f"{family}.BULKEXISTS", "k", "LINES", blob) == reply


@both_filters
def test_nocreate_tells_a_lost_key_from_an_empty_one(server, family):
    server("SET", "text", "x")
    for command in (f"{family}.BULKADD", f"{family}.BULKEXISTS"):
        for blob in ("a", ""):
            assert server.ask(command, "k", "LINES", blob, "NOCREATE") == "ERR not found"
            assert refused(server.ask(command, "text", "LINES", blob, "nocreate"), "WRONGTYPE")
    assert server("DBSIZE") == 1
    server(f"{family}.ADD", "k", "a")
    assert server(f"{family}.BULKADD", "k", "WIDTH", 1, "b", "NOCREATE") == b"1"
    assert server(f"{family}.BULKEXISTS", "k", "WIDTH", 1, "abc", "NOCREATE") == b"110"


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("BF", "CAPACITY 5000 ERROR 0.0001 EXPANSION 4 EX 1000"),
        ("BF", "NONSCALING LAYOUT redisbloom"),
        ("BF", "WINDOW 100000000 SEED 3 NOREFRESH LAYOUT native"),
        ("CF", "CAPACITY 5000 EX 1000"),
        ("CF", "ERROR 0.0001 SEED 3 LAYOUT native"),
    ],
)
def test_a_bulk_add_creates_as_insert_does(pair, family, options):
    primary, replica = pair
    assert primary(f"{family}.BULKADD", "bulk", "LINES", "a\nb", *options.split()) == b"11"
    primary(f"{family}.INSERT", "list", *options.split(), "ITEMS", "a", "b")
    assert digests(primary)[b"bulk"] == digests(primary)[b"list"]
    assert_follows(replica, primary)
    for bad in ("ITEMS", "CAP 5", "CAPACITY", "CAPACITY 0"):
        assert refused(primary.ask(f"{family}.BULKADD", "bad", "LINES", "a", *bad.split()), "")
    assert primary("DBSIZE") == 2


@both_filters
def test_a_blob_without_items_makes_no_key(server, family):
    assert server(f"{family}.BULKADD", "k", "LINES", "\n\r\n") == b"00"
    assert server(f"{family}.BULKADD", "k", "WIDTH", 3, "") == b""
    assert server("DBSIZE") == 0


@both_filters
def test_bad_blobs_are_refused_before_any_change(server, family):
    cases = [
        (["WIDTH", 2, "abc"], "do not divide"),
        (["WIDTH", 0, "abc"], "positive"),
        (["WIDTH", 2], "wrong number"),
        (["ROWS", "abc"], "LINES or WIDTH"),
        (["WIDTH", 1, bytes(10_000_001)], "too many"),
        (["LINES", b"a\n" * 10_000_000 + b"b"], "too many"),
        *(
            (["LINES", "ab\n".encode(code)], "UTF-16")
            for code in ("utf-16", "utf-16-le", "utf-16-be")
        ),
    ]
    for words, error in cases:
        for command in ("BULKADD", "BULKEXISTS"):
            assert refused(server.ask(f"{family}.{command}", "k", *words), error)
    assert server("DBSIZE") == 0


@both_filters
def test_bulk_and_single_adds_give_the_same_answers_and_bytes(laid_out, family):
    draws = random.Random(7)
    for _ in range(60):
        laid_out("FLUSHALL")
        sizes = [0.05] * (family == "BF") + [
            draws.choice([4, 30, 200]),
            "EXPANSION",
            draws.choice([0, 1, 2]),
        ]
        width = draws.choice([1, 2, 17, None])
        if width:
            items = [draws.randbytes(width) for _ in range(draws.randint(1, 300))]
            form = ["WIDTH", width, b"".join(items)]
        else:
            items = [
                b"%d" % draws.randrange(150) * draws.choice([1, 40])
                for _ in range(draws.randint(1, 300))
            ]
            form = ["LINES", b"\n".join(items)]
        for key in ("bulk", "single"):
            laid_out(f"{family}.RESERVE", key, *sizes)
        expected = b""
        for item in items:
            if isinstance(reply := laid_out.ask(f"{family}.ADD", "single", item), str):
                expected = f"{reply}: {len(expected)} items went in"
                break
            expected += b"%d" % reply
        assert laid_out.ask(f"{family}.BULKADD", "bulk", *form) == expected
        assert digests(laid_out)[b"bulk"] == digests(laid_out)[b"single"]
        found = laid_out(f"{family}.MEXISTS", "single", *items)
        assert list(laid_out(f"{family}.BULKEXISTS", "bulk", *form)) == [
            48 + flag for flag in found
        ]


def test_a_filter_that_fills_midway_propagates_what_went_in(pair):
    primary, replica = pair
    primary("BF.RESERVE", "k", 1e-9, 2500, "NONSCALING")
    reply = primary.ask("BF.BULKADD", "k", "LINES", b"\r\n\r\n".join(urls(3000)))
    assert reply == "ERR non scaling filter is full: 2500 items went in"
    assert_follows(replica, primary)
    assert fields(replica("BF.STATS", "k"))["items"] == 2500
