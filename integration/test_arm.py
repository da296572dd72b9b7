"""An ARM server beside an x86-64 one. `make test-arm` builds what these need."""

import os
from pathlib import Path

import pytest

from harness.workload import LAYOUTS, Workload
from support import assert_follows, bulk, digests, tool, urls
from tool_support import lines

pytestmark = pytest.mark.skipif("ARM_SERVER" not in os.environ, reason="make test-arm")

TYPES = {
    *("rbloom-BF", "rbloom-CF", "rbloom-TK", "rbloom-CM", "rbloom-TD"),
    *("MBbloom--", "MBbloomCF", "TopK-TYPE", "CMSk-TYPE", "TDIS-TYPE", "bloomfltr"),
}


@pytest.fixture(params=["x86 primary", "arm primary"])
def across(start, request):
    """A primary and its replica."""
    module = Path(os.environ["ARM_MODULE"]).resolve()
    servers = [
        start(tcp=True),
        start(tcp=True, executable=os.environ["ARM_SERVER"], module=module),
    ]
    assert (
        servers[1].info("bf")["bf_vector_path"] == "neon" != servers[0].info("bf")["bf_vector_path"]
    )
    primary, replica = servers if request.param == "x86 primary" else servers[::-1]
    return primary, replica.follow(primary)


def test_a_random_workload_gives_equal_digests_for_every_type(across):
    primary, replica = across
    compared = set()
    # One layout at a time, since a key keeps the layout that it first gets.
    for seed, layout in enumerate(LAYOUTS):
        workload = Workload(seed, ours=True, layouts=(layout,), prefix=layout)
        for _ in range(6):
            primary.link.pipeline(list(workload.commands(500)))
            assert_follows(replica, primary)
            compared |= {primary("TYPE", key) for key in digests(primary)}
    assert compared == TYPES


def test_large_filters_have_equal_digests_and_answers(across, tmp_path):
    primary, replica = across
    tool("build", "--static", "-o", tmp_path / "f", stdin=lines(urls(50_000)))
    tool("push", tmp_path / "f", "static", "--server", f"unix://{primary.socket}")
    primary("BF.RESERVE", "reserved", 1e-6, 100_000)
    primary("BF.RESERVE", "window", 0.01, 1000, "WINDOW", 3600)
    for name in ("grown", "reserved", "window", "static", "cuckoo"):
        family = "CF" if name == "cuckoo" else "BF"
        bulk(primary, f"{family}.BULKADD", name, urls(100_000, 50_000 * (name == "static")))
        replica.catch_up(primary)
        answers = [bulk(it, f"{family}.BULKEXISTS", name, urls(130_000)) for it in across]
        assert answers[0] == answers[1]
        assert b"0" not in answers[0][:100_000] and answers[0].count(b"0") > 29_000
    assert_follows(replica, primary)
