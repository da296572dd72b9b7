"""When large arrays get huge pages, in the server and in the command."""

import ctypes
import os
import platform
import random
import re
import signal
import time
from pathlib import Path

import pytest

from harness.server import wait_for
from support import bulk, digests, needs, urls
from tool_support import running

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


def memory(server):
    return server.resident_bytes("AnonHugePages")


def fill(server, family="BF", first=0):
    """Enough to write to every small page of 20 MB, or of 100 MB of a `redisbloom` Bloom filter."""
    bulk(server, f"{family}.BULKADD", "k", urls(first + 150_000, first))


def wait_until_huge(server):
    wait_for(lambda: memory(server) >= 12 * MIB, "huge pages")


def keep_pinning(server, seconds):
    """Reads the server's largest mapping. The kernel will not move a page while it copies from it."""
    smaps = Path(f"/proc/{server.process.pid}/smaps").read_text()
    mappings = re.findall(r"^(\w+)-(\w+) .*?^Rss: +(\d+)", smaps, re.MULTILINE | re.DOTALL)
    first, end = (int(it, 16) for it in max(mappings, key=lambda it: int(it[2]))[:2])
    iovec, read = ctypes.c_size_t * 2, ctypes.CDLL(None).process_vm_readv
    buffer, deadline = ctypes.create_string_buffer(4 * MIB), time.monotonic() + seconds
    local = iovec(ctypes.addressof(buffer), len(buffer))
    while time.monotonic() < deadline:
        for start in range(first, end, len(buffer)):
            remote = iovec(start, min(len(buffer), end - start))
            assert read(server.process.pid, local, 1, remote, 1, 0) > 0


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
    resident = server.resident_bytes("Rss")
    # Once this later array has moved, the earlier one has had its turn.
    server("BF.RESERVE", "k", 0.01, 13_000_000)
    fill(server)
    wait_until_huge(server)
    assert memory(server) <= 18 * MIB and server.resident_bytes("Rss") < resident + 45 * MIB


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


@collapses
@needs(7, 0)
def test_pages_that_the_kernel_was_busy_with_move_later(start):
    server = start(load=["huge-pages", "no", "layout", "redisbloom"])
    server("BF.RESERVE", "k", 0.01, 50_000_000)
    fill(server)
    server("CONFIG", "SET", "bf.huge-pages", "auto")
    keep_pinning(server, 1)
    whole_pages = server("BF.INFO", "k", "SIZE")[0] // (2 * MIB) - 1
    wait_for(lambda: memory(server) >= whole_pages * 2 * MIB, "every huge page")


def read_calls(server):
    return int(re.search(r"syscr: (\d+)", Path(f"/proc/{server.process.pid}/io").read_text())[1])


@collapses
def test_an_idle_server_does_not_keep_looking_at_its_pages(start):
    """Each look at an array's pages reads `/proc/self/pagemap`."""
    server, bare = start(), start(load=["huge-pages", "no"])
    for each in (server, bare):
        each.link.pipeline(
            ["BF.INSERT", key, "CAPACITY", 5_000_000, "ITEMS", "a"] for key in range(200)
        )

    def is_idle():
        before = [read_calls(it) for it in (server, bare)]
        time.sleep(1.5)
        ours, usual = (read_calls(it) - at for it, at in zip((server, bare), before, strict=True))
        return ours < usual + 20

    assert any(is_idle() for _ in range(8))


@pytest.mark.parametrize("options", [[], ["--window", "1h"]])
def test_the_command_asks_for_them(options):
    with running("dedupe", "--capacity", "5M", *options) as process:
        process.stdin.write(b"a\n")
        assert process.stdout.readline() == b"a\n"
        assert advised(process)


@collapses
def test_a_growing_table_gets_huge_pages_when_it_is_large(server):
    """At 90 MB, so that the result does not depend on where the allocator puts the first chunks."""
    draws = random.Random(47)
    server("BF.RESERVE", "k", 1e-12, 100)
    for _ in range(1400):
        server("BF.BULKADD", "k", "WIDTH", 8, draws.randbytes(80_000))
    half = server("MEMORY", "USAGE", "k") // 2
    wait_for(lambda: memory(server) >= half, "huge pages for half of the table")
    assert not advised(server.process)
