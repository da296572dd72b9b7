"""When large arrays get huge pages, in the server and in the command."""

import os
import platform
import re
import signal
import time
from pathlib import Path

import pytest

from harness.server import wait_for
from support import bulk, digests, needs, urls
from test_tool_support import running

SYSTEM = Path("/sys/kernel/mm/transparent_hugepage/enabled")
MIB = 1 << 20

pytestmark = pytest.mark.skipif(
    not SYSTEM.exists() or "[madvise]" not in SYSTEM.read_text(),
    reason="needs huge pages on request",
)
collapses = pytest.mark.skipif(
    tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (6, 1), reason="needs Linux 6.1"
)


def advised(process):
    lines = Path(f"/proc/{process.pid}/smaps").read_text().splitlines()
    return any(line.startswith("VmFlags") and "hg" in line.split() for line in lines)


def memory(server, field="AnonHugePages"):
    text = Path(f"/proc/{server.process.pid}/smaps_rollup").read_text()
    return int(re.search(rf"{field}: +(\d+)", text)[1]) << 10


def fill(server, family="BF", first=0):
    """Enough to write to every small page of 20 MB."""
    bulk(server, f"{family}.BULKADD", "k", urls(first + 150_000, first))


def wait_until_huge(server):
    wait_for(lambda: memory(server) >= 12 * MIB, "huge pages")


@pytest.mark.parametrize("setting", ["no", "auto", "yes"])
def test_only_yes_marks_a_new_array_and_only_while_it_is_in_use(start, setting):
    server = start(load=["huge-pages", setting])
    server("BF.INSERT", "b", "CAPACITY", 10**7, "ITEMS", "a")
    assert advised(server.process) == (setting == "yes")
    server("FLUSHALL", "SYNC")
    assert not advised(server.process)


@collapses
@pytest.mark.parametrize("family", ["BF", "CF"])
def test_an_array_that_is_resident_moves_and_so_does_one_that_was_loaded(laid_out, family):
    laid_out(f"{family}.RESERVE", "k", *([0.01] if family == "BF" else []), 13_000_000)
    fill(laid_out, family)
    before = digests(laid_out)
    wait_until_huge(laid_out)
    assert digests(laid_out) == before
    laid_out("SAVE")
    laid_out.restart()
    wait_until_huge(laid_out)
    assert digests(laid_out) == before


@collapses
def test_an_array_that_was_only_read_does_not_grow(server):
    server("BF.INSERT", "sparse", "CAPACITY", 50_000_000, "ITEMS", *range(1000))
    digests(server)
    resident = memory(server, "Rss")
    # Once this later array has moved, the earlier one has had its turn.
    server("BF.RESERVE", "k", 0.01, 13_000_000)
    fill(server)
    wait_until_huge(server)
    assert memory(server) <= 18 * MIB and memory(server, "Rss") < resident + 45 * MIB


@collapses
def test_pages_that_a_background_save_split_move_again_after_it(server):
    server("BF.RESERVE", "k", 0.01, 13_000_000)
    fill(server)
    wait_until_huge(server)
    server("CONFIG", "SET", "rdb-key-save-delay", 60_000_000)
    server("BGSAVE")
    fill(server, first=10**6)
    assert memory(server) < 12 * MIB
    child = re.search(r"saving started by pid (\d+)", server.log())[1]
    os.kill(int(child), signal.SIGKILL)
    wait_until_huge(server)
    assert b"0" not in bulk(server, "BF.BULKEXISTS", "k", urls(10**6 + 150_000, 10**6))


@collapses
@needs(7, 0)
def test_no_keeps_small_pages_until_it_is_changed(start):
    server = start(load=["huge-pages", "no"])
    server("BF.RESERVE", "k", 0.01, 13_000_000)
    fill(server)
    time.sleep(0.5)
    assert memory(server) == 0
    assert "auto, yes or no" in server.ask("CONFIG", "SET", "bf.huge-pages", "always")
    server("CONFIG", "SET", "bf.huge-pages", "AUTO")
    assert server("CONFIG", "GET", "bf.huge-pages")[1] == b"auto"
    wait_until_huge(server)


@pytest.mark.parametrize("options", [[], ["--window", "1h"]])
def test_the_command_asks_for_them(options):
    with running("dedupe", "--capacity", "5M", *options) as process:
        process.stdin.write(b"a\n")
        assert process.stdout.readline() == b"a\n"
        assert advised(process)
