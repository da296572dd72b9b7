"""Items whose hashes were chosen to crowd one spot of a table, by every way in and out."""

import json

import pytest

from harness.server import ROOT
from support import (
    assert_every_aof_restores,
    assert_follows,
    bulk,
    chunks,
    digests,
    fields,
    load_chunks,
    refused,
    urls,
)

# Under the seed 0. The XXH3-128 of those for `table` starts with four zero bits. The others have
# both their buckets in the first sixteenth of the table that their creation below gives.
CHOSEN = {
    name: [b"c%d" % number for number in numbers]
    for name, numbers in json.loads(
        (ROOT / "integration/golden/crowded/chosen.json").read_text()
    ).items()
}

# The creation, the chosen items, how many others must then fit, and the format version.
CASES = {
    "bloom": ("BF.RESERVE k 0.01 100", CHOSEN["table"][:330], 10_000, 3),
    "cuckoo": ("CF.RESERVE k 1024", CHOSEN["cuckoo"], 600, 2),
    "fixed cuckoo": ("CF.RESERVE k 1024 EXPANSION 0", CHOSEN["cuckoo"], 600, 2),
    "window": ("BF.RESERVE k 0.0008 1000 WINDOW 600", CHOSEN["window"], 50, 3),
    "fixed window": ("BF.RESERVE k 0.0008 1000 WINDOW 600 NONSCALING", CHOSEN["window"], 600, 3),
}
cases = pytest.mark.parametrize(
    ("creation", "chosen", "others", "version"), CASES.values(), ids=CASES
)


@cases
def test_no_item_is_refused_or_lost(start, creation, chosen, others, version):
    primary = start("--appendonly", "yes", load=["cf-max-expansions", 3], tcp=True)
    replica, family, items = start().follow(primary), creation[:2], [*chosen, *urls(others)]
    primary(*creation.split())
    bulk(primary, f"{family}.BULKADD", "k", items)
    assert fields(primary(f"{family}.STATS", "k"))["format_version"] == version
    primary("COPY", "k", "copied")
    primary("RESTORE", "restored", 0, primary("DUMP", "k"))
    load_chunks(primary, family, "loaded", chunks(primary, family, "k"))
    before = digests(primary)
    assert len(set(before.values())) == 1
    assert_follows(replica, primary)
    assert_every_aof_restores(primary, before)
    for key in before:
        assert b"0" not in bulk(primary, f"{family}.BULKEXISTS", key, items)
    primary(f"{family}.RESET", "k")
    assert fields(primary(f"{family}.STATS", "k"))["format_version"] == version - 1


@cases
def test_chosen_items_count_against_the_memory_limit(start, creation, chosen, others, version):
    server, family = start(load=["sparse", "no"]), creation[:2]
    server(*creation.split())
    bulk(server, f"{family}.BULKADD", "k", chosen)
    size, payload = fields(server(f"{family}.STATS", "k"))["bytes"], server("DUMP", "k")
    assert size / 2 < server("MEMORY", "USAGE", "k") < 2 * size
    limited = start(load=["max-key-bytes", size - 100])
    assert refused(limited.ask("RESTORE", "k", 0, payload), "Bad data")
    loads = ([f"{family}.LOADCHUNK", "copy", *pair] for pair in chunks(server, family, "k"))
    assert any(refused(reply, "OOM") for reply in limited.link.pipeline(loads))
    limited(*creation.split())
    assert refused(limited.ask(f"{family}.BULKADD", "k", "LINES", b"\n".join(chosen)), "OOM")
    assert fields(limited(f"{family}.STATS", "k"))["bytes"] <= size - 100


@pytest.mark.parametrize("before", [200, 500])
def test_a_dump_ends_and_is_whole_while_chosen_items_keep_coming(server, before):
    """With 200 the filter takes its new version in the middle of the dump."""
    later = iter(CHOSEN["table"][before:])
    bulk(server, "BF.BULKADD", "k", CHOSEN["table"][:before])
    iterator, turns = 0, 0
    while (pair := server("BF.SCANDUMP", "k", iterator))[0]:
        server("BF.LOADCHUNK", "copy", *pair)
        server("DEBUG", "RELOAD")
        server("BF.MADD", "k", *(next(later) for _ in range(200 if turns == 0 else 10)))
        iterator, turns = pair[0], turns + 1
    assert turns < 8 and fields(server("BF.STATS", "k"))["format_version"] == 3
    assert server("BF.MEXISTS", "copy", *CHOSEN["table"][:before]) == [1] * before


def test_a_crowded_filter_is_no_source_of_a_merge(server):
    bulk(server, "BF.BULKADD", "k", CHOSEN["table"])
    assert refused(server.ask("BF.MERGE", "merged", 1, "k"), "grown")
