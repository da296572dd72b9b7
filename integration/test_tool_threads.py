"""The command on several threads gives what it gives on one."""

import gzip
import json
import os
import random
import select
from pathlib import Path

import pytest

from support import linux_only, tool, urls
from tool_support import failure, in_a_scratch_folder, lines, remote, running  # noqa: F401

pytestmark = pytest.mark.any_server

# Some thirty batches, with repeats far apart and close together.
ITEMS = random.Random(20).choices(list(urls(120_000)), k=240_000)
LONG = b"x" * 700_000


def table_row(number, item):
    """Stretches with quotes, some of them around several lines, between long ones without."""
    if number % 9001 == 9000:
        return b"%d," % number
    if number // 30_000 % 2 and number % 7 == 0:
        return b'"%d\nand more","%b"' % (number, item)
    return b"%d,%b%b" % (number, item, b",beyond" * (number % 50_021 == 50_020))


FORMS = {
    "plain": ([], lambda: lines([*ITEMS[:99_000], b"", LONG, *ITEMS[99_000:]])[:-1]),
    "gzip": ([], lambda: gzip.compress(lines(ITEMS), 1)),
    "fields": (
        ["--field", 2, "--lowercase"],
        lambda: lines(b"GET " + it * (at % 20_011 != 20_010) for at, it in enumerate(ITEMS)),
    ),
    "json": (
        ["--json-field", "url"],
        lambda: lines(json.dumps({"url": it.decode()}).encode() for it in ITEMS),
    ),
    "table": (
        ["--column", "url", "--skip-invalid"],
        lambda: lines([b"number,url", *(table_row(*it) for it in enumerate(ITEMS))]),
    ),
}


def outcome(*args, **options):
    done = tool(*args, check=False, timeout=120, **options)
    written = {path.name: path.read_bytes() for path in Path().glob("out*")}
    for name in written:
        os.remove(name)
    return done.returncode, done.stdout, done.stderr, written


@pytest.mark.parametrize("form", FORMS)
def test_output_files_and_warnings_do_not_depend_on_the_threads(form):
    options, text = FORMS[form]
    Path("in").write_bytes(text())
    tool("build", "-o", "half", stdin=lines(urls(60_000)))
    for job in [
        ["dedupe", "in"],
        # At this rate many lines are lost, and which depends on their order.
        ["dedupe", "in", "--error", 0.25, "--capacity", 1000],
        ["dedupe", "in", "--state", "out"],
        ["filter", "half", "in"],
        ["filter", "half", "in", "--invert", "--count"],
        ["build", "in", "-o", "out"],
        ["build", "in", "-o", "out", "--seed", 5, "--capacity", 1000],
        ["build", "in", "-o", "out", "--layout", "native1"],
        ["build", "in", "-o", "out", "--cuckoo"],
        ["build", "in", "-o", "out", "--static"],
        ["common", "in", "in"],
        ["common", "in", "in", "--invert", "--count"],
        ["count", "in"],
        ["top", "in"],
    ]:
        alone = outcome(*job, *options, "--threads", 1)
        assert alone[0] == 0 and (alone[1] or alone[3])
        for threads in (2, 7):
            assert outcome(*job, *options, "--threads", threads) == alone, (job, threads)


def test_many_threads_print_the_right_lines_and_name_the_right_ones(server):
    distinct = lines(dict.fromkeys(ITEMS))
    assert tool("dedupe", "--threads", 64, "--error", 1e-12, stdin=lines(ITEMS)) == distinct
    tool("add", "k", *remote(server), "--threads", 5, stdin=distinct)
    assert tool("filter", "k", *remote(server), "--threads", 5, stdin=lines(ITEMS)) == lines(ITEMS)
    warning = outcome("dedupe", "--field", 2, "--threads", 5, stdin=FORMS["fields"][1]())[2]
    assert b"11 records, the first on line 20011," in warning
    error = outcome("dedupe", "--column", "url", "--threads", 5, stdin=FORMS["table"][1]())[2]
    # The header, and the rows of two lines from row 30,002 on.
    assert b"line %d: it has more cells" % (50_022 + (50_020 // 7 - 4285)) in error


def test_the_first_error_is_reported_and_nothing_after_it_is_printed():
    records = FORMS["json"][1]().splitlines()
    records[100_000::3000] = [b"not JSON"] * len(records[100_000::3000])
    Path("in").write_bytes(lines(records))
    job = ["dedupe", "in", "--json-field", "url", "--capacity", "1M"]
    alone = outcome(*job, "--threads", 1)
    assert alone[0] == 1 and alone[1] and b"line 100001: it is not a JSON object" in alone[2]
    for _ in range(5):
        assert outcome(*job, "--threads", 8) == alone


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_a_slow_pipe_flows_and_an_error_does_not_wait_for_it(server, threads):
    tool("add", "k", *remote(server), stdin=lines(urls(20)))
    with running("filter", "k", *remote(server), "--threads", threads) as process:
        for item in urls(20):
            process.stdin.write(item + b"\n")
            assert select.select([process.stdout], [], [], 60)[0]
            assert process.stdout.readline() == item + b"\n"
        server("DEL", "k")
        process.stdin.write(b"one more\n")
        assert process.wait(60) == 1


@linux_only
def test_it_starts_one_thread_for_each_core_or_as_many_as_asked():
    def threads(*options, **how):
        with running("dedupe", *options, **how) as process:
            counts = []
            for item in urls(200):
                process.stdin.write(item + b"\n")
                process.stdout.readline()
                counts.append(len(os.listdir(f"/proc/{process.pid}/task")))
            return max(counts)

    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    assert [threads(**one_core), threads("--threads", 3, **one_core)] == [1, 3]
    assert "--threads" in failure("dedupe", "--threads", 0)
