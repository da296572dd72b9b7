"""`LOWERCASE`, `TRIM`, `MATCH` and exceptions on a server, by every way in and out."""

import itertools
import random

import pytest

from harness.server import wait_for
from support import (
    assert_every_aof_restores,
    assert_follows,
    bulk,
    chunks,
    digests,
    fields,
    load_chunks,
    logged,
    refused,
    urls,
)

ENTRIES = [
    *("Example.org", "*.wild.example", "bücher.example", "zip", "Ann@mail.example"),
    *("http://web.example/a/", "http://web.example/page", "http://web.example/q?a=1"),
    *("192.0.2.7", "198.51.100.0/24", "2001:db8::/32", "bad.ok.example.org"),
]
EXCEPTIONS = ["OK.example.org", "198.51.100.128/25", "https://web.example/a/ok"]
COVERED = [
    *("example.org.", "HTTPS://u:p@a.b.EXAMPLE.org:8443/x#y", "bob@example.org", "a.wild.example"),
    *("xn--bcher-kva.example", "a.zip", "ANN@mail.example", "web.example/a/b/c?d"),
    *("https://web.example/page?any", "web.example/q?a=1#b", "http://3221225991/", "198.51.100.9"),
    *("http://[2001:DB8:0::1]:80", "x.bad.ok.example.org", "web.example/a/ok/more"),
]
NOT_COVERED = [
    *("org", "myexample.org", "example.org.evil.example", "http://example.org@evil.example"),
    *("wild.example", "bob@mail.example", "web.example", "web.example/a", "web.example/page/b"),
    *("web.example/q?a=2", "a.web.example/a/", "192.0.2.8", "2001:db9::1", "two words", ""),
    *("ok.example.org", "bob@a.ok.example.org", "198.51.100.200", "web.example/a/ok?1"),
]


def utf8(texts):
    return [text.encode() for text in texts]


def block(server, key="k"):
    added = server("BF.INSERT", key, "ERROR", 1e-9, "MATCH", "address", "ITEMS", *utf8(ENTRIES))
    assert added == [1] * len(ENTRIES)
    assert server("BF.EXCEPT", key, *EXCEPTIONS) == [1] * len(EXCEPTIONS)


def assert_blocks(server, key):
    expected = [1] * len(COVERED) + [0] * len(NOT_COVERED)
    asked = COVERED + NOT_COVERED
    assert dict(zip(asked, server("BF.MEXISTS", key, *asked), strict=True)) == dict(
        zip(asked, expected, strict=True)
    )
    assert [server("BF.EXISTS", key, it) for it in asked] == expected
    answers = server("BF.BULKEXISTS", key, "LINES", "\n".join(asked))
    assert answers.decode() == "".join(map(str, expected))


def ranges(stop, start=0):
    return (b"2001:dba:%x:%x::/64" % divmod(number, 1 << 16) for number in range(start, stop))


def all_exceptions(server, key, count=1000, between=lambda: None):
    cursor, found = server("BF.EXCEPTIONS", key, "COUNT", count)
    while cursor:
        between()
        cursor, page = server("BF.EXCEPTIONS", key, cursor, "COUNT", count)
        assert len(page) <= count
        found += page
    return found


@pytest.mark.parametrize("replies", ["redisbloom", "valkey"])
def test_plain_lookups_find_what_entries_cover(start, replies):
    server = start(load=["replies", replies])
    block(server)
    assert_blocks(server, "k")
    stats = fields(server("BF.STATS", "k"))
    assert (stats["match"], stats["exceptions"], stats["format_version"]) == (b"address", 3, 4)
    assert (float(stats["error_rate"]), stats["items"]) == (1e-9, len(ENTRIES))
    assert all_exceptions(server, "k") == [
        b"ok.example.org",
        b"198.51.100.128/25",
        b"http://web.example/a/ok",
    ]
    assert server("BF.MADD", "k", "ok.example.ORG.", "ok.example.org", "ZIP") == [1, 0, 0]
    assert server("BF.EXISTS", "k", "bob@a.ok.example.org") == 1


def test_explain_names_what_decided(server):
    block(server)
    for item, expected in {
        "http://a.b.example.org/c": [b"example.org", None, b"example.org"],
        "a.ok.example.org": [None, b"ok.example.org", b"example.org"],
        "198.51.100.9": [b"198.51.100.0/24", None, b"198.51.100.9"],
        "org": [None, None, None],
    }.items():
        assert fields(server("BF.EXPLAIN", "k", item)) == dict(
            zip(["entry", "exception", "site"], expected, strict=True)
        )


def test_a_bad_entry_is_an_error_for_that_item_alone(start):
    primary = start(tcp=True)
    replica = start().follow(primary)
    primary("BF.RESERVE", "k", 1e-9, 100, "MATCH", "address")
    for command in ("BF.MADD", "BF.EXCEPT"):
        first, bad, last = primary.ask(command, "k", "a.example", "two words", "b.example")
        assert (first, last) == (1, 1) and refused(bad, "is not a host name")
    assert refused(primary.ask("BF.ADD", "k", "192.0.2.0/33"), "is not a host name")
    blob = "c.example\n<html>\nd.example"
    assert refused(primary.ask("BF.BULKADD", "k", "LINES", blob), "1 items went in")
    assert primary("BF.MEXISTS", "k", "c.example", "d.example") == [1, 0]
    assert_follows(replica, primary)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("BF.RESERVE k 0.01 100 MATCH name", "bad match"),
        ("BF.RESERVE k 0.01 100 MATCH", "wrong number"),
        ("BF.RESERVE k 0.01 100 MATCH address WINDOW 60", "cannot have a window"),
        ("BF.RESERVE k 0.01 100 LOWERCASE LAYOUT redisbloom", "cannot honour LOWERCASE"),
        ("BF.INSERT k MATCH address LAYOUT valkey ITEMS a", "cannot honour MATCH"),
        ("BF.INSERT k TRIM TIGHTENING 0.9 ITEMS a", "cannot honour"),
        ("CF.RESERVE k 100 MATCH address", "only a Bloom filter"),
        ("CF.RESERVE k 100 TRIM LAYOUT redisbloom", "cannot honour TRIM"),
        ("CF.RESERVE k 100 LOWERCASE EXPANSION", "wrong number"),
        ("BF.EXCEPT k a", "not found"),
        ("BF.EXCEPT theirs a", "native layout"),
        ("BF.EXCEPT cuckoo a", "WRONGTYPE"),
        ("BF.EXCEPTIONS k", "not found"),
        ("BF.EXCEPTIONS theirs -1", "invalid cursor"),
        ("BF.EXCEPTIONS theirs 0 COUNT 0", "COUNT must be"),
        ("BF.EXCEPTIONS theirs 0 MATCH a", "Unknown argument"),
        ("BF.EXPLAIN k a", "not found"),
    ],
)
def test_a_refusal_changes_nothing(server, command, cause):
    server("BF.RESERVE", "theirs", 0.01, 100, "LAYOUT", "redisbloom")
    server("CF.ADD", "cuckoo", "a")
    before = digests(server)
    assert refused(server.ask(*command.split()), cause)
    assert digests(server) == before


def test_rules_and_exceptions_survive_every_route(start):
    primary = start("--appendonly", "yes", tcp=True)
    early = start().follow(primary)
    block(primary)
    # More than one chunk of each part: the first layer's bits, its table, and the exact entries.
    bulk(primary, "BF.BULKADD", "k", itertools.chain(urls(150_000), ranges(30_000)))
    primary(
        "BF.INSERT", "bf", "LOWERCASE", "TRIM", "WINDOW", 600, "ITEMS", " Émile ".encode(), "Bob"
    )
    primary("BF.EXCEPT", "bf", "BOB")
    primary("CF.INSERT", "cf", "TRIM", "LOWERCASE", "ITEMS", " Émile ".encode(), "Bob")
    primary("CF.DEL", "cf", "BOB")
    for key, family in {"k": "BF", "bf": "BF", "cf": "CF"}.items():
        primary("COPY", key, f"{key}:copied")
        primary("RESTORE", f"{key}:restored", 0, primary("DUMP", key))
        load_chunks(primary, family, f"{key}:loaded", chunks(primary, family, key))
    before = digests(primary)
    assert len(set(before.values())) == 3
    for replica in (early, start().follow(primary)):
        assert_follows(replica, primary)
    assert_every_aof_restores(primary, before)
    for suffix in ("", ":copied", ":restored", ":loaded"):
        assert_blocks(primary, f"k{suffix}")
        assert b"0" not in bulk(primary, "BF.BULKEXISTS", f"k{suffix}", ranges(30_000))
        for family in ("bf", "cf"):
            assert primary(f"{family}.MEXISTS", family + suffix, "éMILE\t".encode(), "bob") == [
                1,
                0,
            ]


def test_items_are_replicated_in_their_normal_form(start):
    server = start("--appendonly", "yes")
    for command in [
        "BF.BULKADD k LINES Bücher.example\n0x7f000001 MATCH address",
        "BF.ADD k https://É.example:1/é#a",
        "BF.EXCEPT k Ä.example ä.example",
        "CF.RESERVE c 100 LOWERCASE",
        *("CF.ADD c É", "CF.BULKADD c LINES Ä", "CF.DEL c É", "CF.MDEL c Ä Ö"),
    ]:
        server(*utf8(command.split(" ")))
    reserve, *writes = (b" ".join(it).decode() for it in logged(server))
    assert reserve.endswith("MATCH address LAYOUT native2")
    assert writes.pop(3).endswith("LOWERCASE LAYOUT native1")
    assert writes == [
        "BF.MADD k xn--bcher-kva.example 127.0.0.1",
        "BF.MADD k http://xn--9ca.example/%C3%A9",
        "BF.EXCEPT k xn--4ca.example",
        *("CF.ADD c é", "CF.INSERT c ITEMS ä", "CF.DEL c é", "CF.MDEL c ä"),
    ]


@pytest.mark.parametrize("layout", ["native1", "native2"])
@pytest.mark.parametrize("has_grown", [False, True])
def test_a_dump_under_adds_ends_and_holds_every_earlier_item(server, layout, has_grown):
    count = 250_000 if has_grown else 199_000
    server("BF.RESERVE", "k", 1e-6, 200_000, "MATCH", "address", "LAYOUT", layout)
    earlier = [*urls(count), *ranges(50_000)]
    bulk(server, "BF.BULKADD", "k", earlier)
    server("BF.EXCEPT", "k", "ok.example", *(f"lifted{it}.example" for it in range(30)))
    iterator = 0
    for turn in range(30):
        iterator, chunk = server("BF.SCANDUMP", "k", iterator)
        if not iterator:
            break
        load_chunks(server, "BF", "copy", [(iterator, chunk)] * 2)
        # A half-loaded filter is saved and loaded at every stage.
        server("DEBUG", "RELOAD")
        later = [*urls(count + 1000, count), *ranges(count + 100, count), f"lifted{turn}.example"]
        server("BF.MADD", "k", *later, f"ann@n{turn}.example")
        count += 1000
    assert iterator == 0 and server("BF.INFO", "k", "FILTERS") == [2]
    assert b"0" not in bulk(server, "BF.BULKEXISTS", "copy", earlier)
    assert b"ok.example" in all_exceptions(server, "copy")
    # The copy may have this item's bits, but has never had an entry of its kind.
    assert server("BF.ADD", "copy", "ann@n0.example") == 1
    assert server("BF.EXISTS", "copy", "ann@n0.example") == 1


@pytest.mark.parametrize("earlier", [["a"], []])
def test_a_dump_across_a_new_exception_is_refused(server, earlier):
    server("BF.INSERT", "k", "CAPACITY", 10**6, "ITEMS", "a", "b")
    for item in earlier:
        server("BF.EXCEPT", "k", item)
    load_chunks(server, "BF", "copy", chunks(server, "BF", "k")[:1])
    server("BF.EXCEPT", "k", "b")
    reply = server.ask("BF.LOADCHUNK", "copy", *server("BF.SCANDUMP", "k", 1))
    assert refused(reply, "changed while")


def test_a_filter_answers_nothing_until_its_exceptions_have_arrived(server):
    server("BF.ADD", "k", "a")
    server("BF.EXCEPT", "k", *urls(40_000), "a")
    *early, first, second, last = chunks(server, "BF", "k")
    load_chunks(server, "BF", "copy", [*early, first])
    assert refused(server.ask("BF.EXISTS", "copy", "a"), "still loading")
    assert refused(server.ask("BF.LOADCHUNK", "copy", *last), "earlier chunk is missing")
    load_chunks(server, "BF", "copy", [second, last])
    assert server("BF.EXISTS", "copy", "a") == 0


def test_pages_miss_no_exception_while_others_come_and_go(server):
    server("BF.RESERVE", "k", 0.01, 100)
    lasting, passing = list(urls(300)), list(urls(3000, 1000))
    mixed = lasting + passing
    random.Random(28).shuffle(mixed)
    server("BF.EXCEPT", "k", *mixed)
    assert all_exceptions(server, "k", 7) == mixed
    size, new = server("BF.INFO", "k", "SIZE"), urls(10_000, 5000)

    def churn():
        server("BF.MADD", "k", "any", *(passing.pop() for _ in range(min(300, len(passing)))))
        server("BF.EXCEPT", "k", next(new))

    assert set(lasting) <= set(all_exceptions(server, "k", 20, churn))
    assert server("BF.INFO", "k", "SIZE")[0] < size[0] / 2
    for cursor in (1, 8, 2**32, 2**63 - 1):
        assert server("BF.EXCEPTIONS", "k", cursor) == server("BF.EXCEPTIONS", "k")


@pytest.mark.parametrize("command", ["BF.EXCEPT", "BF.MADD"])
def test_exact_items_count_against_the_key_limit(start, command):
    primary = start(load=["max-key-bytes", 100_000], tcp=True)
    replica = start().follow(primary)
    primary("BF.RESERVE", "k", 0.001, 10_000, "MATCH", "address")
    replies = primary.ask(command, "k", *ranges(3000))
    assert replies[:1000] == [1] * 1000 and refused(replies[-1], "OOM")
    [size] = primary("BF.INFO", "k", "SIZE")
    assert 99_900 < size <= 100_000
    # The filter's own growth counts them too.
    assert refused(primary.ask("BF.BULKADD", "k", "LINES", b"\n".join(urls(11_000))), "OOM")
    assert_follows(replica, primary)
    limited = start(load=["max-key-bytes", size - 1])
    assert refused(limited.ask("RESTORE", "k", 0, primary("DUMP", "k")), "Bad data")
    loads = (["BF.LOADCHUNK", "k", *pair] for pair in chunks(primary, "BF", "k"))
    assert any(refused(reply, "OOM") for reply in limited.link.pipeline(loads))


def test_exceptions_are_memory_that_the_server_knows_of(start):
    server = start("--lazyfree-lazy-user-del", "no")
    server("BF.ADD", "k", "a")
    server("BF.EXCEPT", "k", *urls(50_000))
    [size], usage = server("BF.INFO", "k", "SIZE"), server("MEMORY", "USAGE", "k")
    assert usage == pytest.approx(size, rel=0.25)
    assert int(server.info("bf")["bf_bloom_native_bytes"]) == pytest.approx(usage, rel=0.2)
    assert server.freed_by_deleting("k") == pytest.approx(usage, rel=0.01)
    server("BF.ADD", "k", "a")
    server("CONFIG", "SET", "maxmemory", limit := server.used_memory() + 2_000_000)
    items = (b"%1000d" % number for number in range(100_000))
    while not any(refused(it, "OOM") for it in replies_to(server, itertools.islice(items, 20))):
        assert server.used_memory() < limit + 200_000


def replies_to(server, items):
    reply = server.ask("BF.EXCEPT", "k", *items)
    return reply if isinstance(reply, list) else [reply]


def test_a_refused_exception_leaves_the_format_as_it_was(start):
    server = start(load=["max-key-bytes", 1000])
    server("BF.ADD", "k", "a")
    before = digests(server)
    assert refused(server.ask("BF.EXCEPT", "k", "x" * 1000)[0], "OOM")
    assert digests(server) == before


def test_reset_keeps_the_rules_and_drops_the_exceptions(server):
    server("BF.RESERVE", "plain", 0.01, 100)
    server("BF.EXCEPT", "plain", "a")
    block(server)
    for key in ("plain", "k"):
        server("BF.RESET", key)
        assert server("BF.EXCEPTIONS", key) == [0, []]
    assert fields(server("BF.STATS", "plain"))["format_version"] == 2
    assert not any(server("BF.MEXISTS", "k", *COVERED))
    block(server)
    assert_blocks(server, "k")


def test_a_window_that_returns_to_the_clock_keeps_its_exceptions(server):
    server("BF.INSERT", "k", "WINDOW", 1, "AT", 4_000_000_000_000, "ITEMS", "a")
    server("BF.EXCEPT", "k", "b")
    wait_for(lambda: not server("BF.EXISTS", "k", "a"), "the item to expire")
    for item in "cd":
        server("BF.ADD", "k", item)
    assert server("BF.EXCEPTIONS", "k") == [0, [b"b"]]


def test_a_merge_carries_them_or_says_why_it_cannot(start):
    primary = start(tcp=True)
    replica = start().follow(primary)
    block(primary, "a")
    primary("BF.INSERT", "b", "ERROR", 1e-9, "MATCH", "address", "ITEMS", "203.0.113.0/24")
    primary("BF.MERGE", "k", 2, "b", "a")
    assert_blocks(primary, "k")
    assert primary("BF.EXISTS", "k", "203.0.113.1") == 1
    assert refused(primary.ask("BF.MERGE", "k", 2, "a", "b", "INTERSECT"), "matches addresses")
    primary("BF.ADD", "b", "198.51.0.0/16")
    assert refused(primary.ask("BF.MERGE", "k", 2, "a", "b"), "source 2: it holds an item that")
    primary("BF.INSERT", "c", "ERROR", 1e-9, "ITEMS", "a")
    assert refused(primary.ask("BF.MERGE", "k", 2, "a", "c"), "source 2: it lowercases")
    assert_follows(replica, primary)


def test_only_a_new_exception_is_a_write(server):
    server("BF.ADD", "k", "a")
    watcher = server.connect()
    for expected, transaction in (([1], None), ([0], [])):
        watcher("WATCH", "k")
        assert server("BF.EXCEPT", "k", "a") == expected
        assert watcher.pipeline([["MULTI"], ["EXEC"]])[1] == transaction
    watcher.close()
