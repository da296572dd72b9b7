"""Whole jobs: check, dedupe with a state, common, merge, cuckoo sets and info."""

import gzip
import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.server import wait_for
from support import FULL, TOOL, fields, linux_only, tool, urls
from tool_support import (
    EXACT,
    LINES,
    SAMPLES,
    failure,
    in_a_scratch_folder,  # noqa: F401
    lines,
    names,
    remote,
    running,
    table,
    warned,
)

pytestmark = pytest.mark.any_server


@pytest.fixture(params=["file", "key"])
def where(request):
    """The options that make a name a file's or a key's."""
    return [] if request.param == "file" else remote(request.getfixturevalue("server"))


def test_check_answers_by_its_exit_status(where):
    tool("add", "s", *where, *EXACT, "--whole-lines", stdin=b"a\n-b\ncaf\xe9\n")
    odd = os.fsdecode(b"caf\xe9")
    assert tool("check", "s", *where, "--", "x", "a", "-b", odd) == b"a\n-b\ncaf\xe9\n"
    for args, status in {("s", "x", ""): 1, ("absent", "a"): 2, ("s",): 2}.items():
        done = tool("check", *args, *where, check=False)
        assert (done.returncode, done.stdout, bool(done.stderr)) == (status, b"", status == 2)


def test_dedupe_remembers_across_runs(where):
    dedupe = ["dedupe", "--state", "s", *where, *EXACT]
    assert tool(*dedupe, stdin=b"a\nb\na\n" + LINES + LINES) == b"a\nb\n" + LINES
    assert tool(*dedupe, stdin=LINES + b"b\nc\nc\n") == b"c\n"
    assert "need --state" in failure("dedupe", "--shards", 2)


def test_dedupe_forgets_a_window_after_printing_however_often_a_line_recurs(where):
    dedupe, began = (
        ["dedupe", "--state", "s", *where, "--window", "1s", "--capacity", 10],
        time.time(),
    )
    assert tool(*dedupe, stdin=b"a\n") == b"a\n"
    wait_for(lambda: tool(*dedupe, stdin=b"a\n") == b"a\n", "the line to be forgotten")
    assert time.time() - began >= 1


def test_a_job_that_runs_as_often_as_revisit_says_gets_every_line_each_time(where):
    period, page = 8 if FULL else 2, lines(urls(100))
    dedupe = ["dedupe", "--state", "s", *where, "--revisit", f"{period}s", "--capacity", 1000]
    for run in range(4 if FULL else 2):
        # The run before may take the last sixteenth of the period.
        time.sleep(period * 15 / 16 if run else 0)
        assert tool(*dedupe, stdin=page) == page


def test_revisit_refuses_a_state_that_would_hold_lines_back(where):
    weekly = ["dedupe", *where, "--capacity", 10, "--revisit", "7d", "--state"]
    assert tool(*weekly, "s", stdin=b"a\n") + tool(*weekly, "s", stdin=b"a\n") == b"a\n"
    assert json.loads(tool("info", "s", *where, "--json"))["window"] == 453_600
    for state, options in {"no window": [], "a window of 604800 s": ["--window", "7d"]}.items():
        tool("dedupe", *where, "--capacity", 10, "--state", state, *options, stdin=b"a\n")
        assert f"has {state}, and --revisit" in failure(*weekly, state, stdin=b"b\n")
    assert "at least 2s" in failure("dedupe", "--revisit", "1s")
    assert "cannot be used with" in failure("dedupe", "--revisit", "7d", "--window", "7d")


def test_dedupe_forgets_within_one_run():
    with running("dedupe", "--window", "1s", "--capacity", 10**5) as process:

        def is_printed(marks=iter(range(10**5))):  # noqa: B008
            mark = b"%d\n" % next(marks)
            process.stdin.write(b"a\n" + mark)
            return b"a\n" in list(iter(process.stdout.readline, mark))

        began = time.time()
        assert is_printed()
        wait_for(is_printed, "the line to be forgotten")
        assert time.time() - began >= 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_dedupe_marks_only_what_it_printed(where, number):
    Path("lines").write_bytes(LINES)
    dedupe = ["dedupe", "lines", "--state", "s", *where, *EXACT]
    with running(*dedupe) as process:
        # It is then stuck in the middle of a later batch, since nobody reads.
        printed = b""
        while len(printed) < 600_000:
            printed += process.stdout.read(10_000)
        process.send_signal(number)
        assert process.wait(60) == -number
        printed += process.stdout.read()
    rest = tool(*dedupe)
    assert LINES.startswith(printed) and LINES.endswith(rest)
    assert len(printed) + len(rest) >= len(LINES) > len(printed)
    assert (rest == LINES) == (number == signal.SIGKILL and not where)


@linux_only
def test_dedupe_marks_nothing_that_it_could_not_print(where):
    dedupe = [TOOL, "dedupe", "--state", "s", *where]
    with open("/dev/full", "wb") as full:
        done = subprocess.run(dedupe, input=b"a\n", stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert tool(*dedupe[1:], stdin=b"a\n") == b"a\n"


def test_common_keeps_the_order_and_repeats_of_the_second_file():
    draw = random.Random(1)
    first, second = ([b"%d" % draw.randrange(400_000) for _ in range(300_000)] for _ in range(2))
    second += [first[0]] * 50_000
    Path("a").write_bytes(gzip.compress(lines(first), 1))
    Path("b").write_bytes(lines(second).replace(b"\n", b"\r\n"))
    known = set(first)
    expected = lines(it for it in second if it in known)
    assert tool("common", "a", "b") == expected
    assert tool("common", "a", "-", "--memory", "16MB", stdin=lines(second)) == expected
    assert tool("common", "-", "b", stdin=lines(first)) == expected
    others = [it for it in second if it not in known]
    assert tool("common", "a", "b", "--invert") == lines(others)
    assert int(tool("common", "a", "-", "-v", "-c", stdin=lines(second))) == len(others)
    assert int(tool("common", "a", "b", "--count")) == len(second) - len(others)
    assert tool("common", "-", "b") == tool("common", "a", "-") == b""
    assert "only one" in failure("common", "-", "-")
    assert "at least 16MB" in failure("common", "a", "b", "--memory", "1MB")
    assert "TMPDIR" in failure("common", "a", "b", "--memory", "16MB", env={"TMPDIR": "absent"})


def test_common_by_a_column():
    Path("a").write_bytes(b"Mail;name\nAda@example.org;Ada\n")
    second = b"id,mail\n1,bob@example.org\n2,ada@example.org\n"
    found = tool("common", "a", "-", "--column", "mail", "--lowercase", stdin=second)
    assert found == b"id,mail\n2,ada@example.org\n"


def test_the_first_file_of_common_may_have_another_shape():
    plain, sheet = (SAMPLES / f"misread/common-names-{it}" for it in ("1.txt", "2.csv"))
    by_email = ["common", plain, sheet, "--column", "email"]
    assert "--first-whole-lines" in failure(*by_email)
    for first in (["--first-whole-lines"], ["--first-field", 1], ["--first-column", 1]):
        assert tool(*by_email, *first) == b"name,email\nAnn,a@x.example\n"
    assert tool(*by_email, "--first-whole-lines", "-v") == b"name,email\nBo,b@x.example\n"
    assert tool("common", sheet, plain, "--first-column", "email") == b"a@x.example\n"
    by_member = ["common", "-", plain, "--first-json-field", "to", "--lowercase"]
    assert tool(*by_member, stdin=b'{"to": "A@x.example"}') == b"a@x.example\n"
    assert "--first-header needs --first-column" in failure(
        "common", plain, plain, "--first-header"
    )


def test_count_is_exact():
    items = [b"%d" % it for it in random.Random(3).choices(range(400_000), k=300_000)]
    Path("a").write_bytes(lines(items))
    assert int(tool("count", "a", "-", stdin=b"new\n" + lines(items))) == len(set(items)) + 1
    assert tool("count") == b"0\n"
    assert tool("count", "--column", "b", "--lowercase", stdin=b"a,b\n1,x\n2,X\n3,y\n") == b"2\n"


def test_count_is_exact_when_a_partition_does_not_fit():
    subprocess.run("(seq 8000000; seq 7 7 9000000) > a", shell=True, check=True)
    assert tool("count", "a", "--memory", "16MB") == b"8142857\n"


@linux_only
def test_common_stays_within_its_memory_when_a_partition_does_not_fit():
    # At 16MB the table holds 28,672 hashes, and each of the 256 partitions gets about 31,000.
    subprocess.run("seq 8000000 > a; seq 7 7 9000000 > b", shell=True, check=True)
    # A child's peak memory starts at its parent's, so the command runs until it has been looked at.
    with running("common", "a", "b", "--memory", "16MB") as process:
        output = process.stdout.read(1)
        status = Path(f"/proc/{process.pid}/status").read_text()
        output += process.stdout.read()
    assert output == lines(b"%d" % it for it in range(7, 8_000_001, 7))
    # How much of its code is resident depends on the page cache, and the tests' build has twice the
    # code. So the code counts as 9 MB, which is the whole file of the optimised build.
    peak, code = (int(status.split(name)[1].split()[0]) * 1024 for name in ("VmHWM:", "RssFile:"))
    assert peak - code + 9e6 < 16e6


def test_common_notices_a_file_that_changes_between_its_readings():
    Path("a").write_bytes(LINES)
    Path("b").write_bytes(LINES)
    with running("common", "a", "b") as process:
        process.stdout.read(1)
        with open("b", "r+b") as file:
            file.seek(-2, os.SEEK_END)
            file.write(b"x")
        assert b"changed between" in process.communicate()[1] and process.returncode == 1


@pytest.mark.parametrize("shape", [[], ["--shards", 3, "--lowercase"]])
def test_merge(shape):
    options = [*EXACT, "--capacity", 5000, "--seed", 7, *shape]
    for name, first in {"a": 0, "b": 1000, "c": 1500}.items():
        tool("build", "-o", name, *options, stdin=lines(urls(first + 2000, first)))
    tool("merge", "a", "b", "c", "-o", "all")
    assert tool("filter", "all", stdin=LINES) == lines(urls(3500))
    tool("merge", "a", "b", "c", "-o", "a", "--intersect")
    assert tool("filter", "a", stdin=LINES) == lines(urls(2000, 1500))


def test_merge_says_what_does_not_fit():
    unlike = {
        "its shape": ["--capacity", 200],
        "its seed": ["--capacity", 100, "--seed", 1],
        "more items than its capacity": ["--capacity", 100],
        "a window": ["--window", "1d"],
        "a cuckoo filter": ["--cuckoo"],
        "--lowercase": ["--capacity", 100, "--lowercase"],
    }
    tool("build", "-o", "a", stdin=lines(urls(100)))
    for cause, options in unlike.items():
        tool("build", "-o", "b", *options, stdin=lines(urls(200, 100)))
        assert cause in failure("merge", "a", "b", "-o", "c")
    assert "c" not in names()


def test_removing_from_a_cuckoo_set_loses_no_other_item(where):
    # At this rate hundreds of items share a fingerprint with another.
    tool("build", "-o", "s", "--cuckoo", "--error", 0.2, stdin=LINES * 2)
    if where:
        tool("push", "s", "s", *where)
    assert table(tool("info", "s", *where))["items"] == "50000"
    gone, kept = lines(urls(25_000)), lines(urls(50_000, 25_000))
    tool("remove", "s", *where, stdin=gone * 2)
    assert table(tool("info", "s", *where))["items"] == "25000"
    assert tool("filter", "s", *where, stdin=kept) == kept
    assert int(tool("filter", "s", *where, "--count", stdin=gone)) < 0.2 * 25_000


def test_remove_says_what_it_could_not_do(where):
    tool("build", "-o", "s", "--cuckoo", *EXACT, stdin=b"a\n")
    if where:
        tool("push", "s", "s", *where)
    assert "did not have 2 of" in warned("remove", "s", *where, "--force", stdin=b"a\nb\nc\n")[1]
    assert table(tool("info", "s", *where))["items"] == "0"


def test_removing_a_list_twice_loses_no_other_item(where):
    tool("build", "-o", "s", "--cuckoo", stdin=LINES)
    if where:
        tool("push", "s", "s", *where)
    gone, kept = lines(urls(25_000)), lines(urls(50_000, 25_000))
    tool("remove", "s", *where, stdin=gone)
    assert "nothing was removed (--force" in failure("remove", "s", *where, stdin=gone)
    assert tool("filter", "s", *where, stdin=kept) == kept


def test_remove_names_the_blanks_that_make_its_list_ambiguous():
    tool("build", "-o", "s", "--cuckoo", *EXACT, stdin=b"a\nb\nc\n")
    error = failure("remove", "s", stdin=b"a \nb \n").splitlines()[-1]
    assert 'such as "a "' in error and "give --trim" in error
    assert "give --trim" not in failure("remove", "s", stdin=b"x \n")
    tool("remove", "s", "--trim", stdin=b"a \nb \n")
    assert tool("filter", "s", stdin=b"a\nb\nc\n") == b"c\n"


@pytest.mark.parametrize(
    ("options", "creation"),
    [
        (["--seed", 9], "BF.RESERVE k 0.01 50000 SEED 9"),
        (["--seed", 9, "--cuckoo"], "CF.RESERVE k 50000 ERROR 0.01 SEED 9"),
    ],
)
def test_a_seed_gives_the_servers_filter(server, options, creation):
    server(*creation.split())
    tool("add", "k", *remote(server), stdin=LINES)
    tool("pull", "k", "-o", "pulled", *remote(server))
    tool("build", "-o", "built", *options, stdin=LINES)
    assert Path("built").read_bytes() == Path("pulled").read_bytes()


def test_add_creates_a_seeded_key(server):
    for place in (["f"], ["k", *remote(server)]):
        tool("add", *place, "--seed", 9, "--capacity", 100, stdin=b"a\n")
    tool("pull", "k", "-o", "pulled", *remote(server))
    assert Path("f").read_bytes() == Path("pulled").read_bytes()


@pytest.mark.parametrize("kind", [[], ["--window", "7d"], ["--cuckoo"]])
def test_info_agrees_with_stats(server, kind):
    tool("build", "-o", "f", *kind, stdin=LINES)
    tool("push", "f", "k", *remote(server))
    assert tool("info", "f") == tool("info", "k", *remote(server))
    stats = fields(server("CF.STATS" if "--cuckoo" in kind else "BF.STATS", "k"))
    for place in (["f"], ["k", *remote(server)]):
        info = json.loads(tool("info", *place, "--json"))
        assert info["layout"] == stats["layout"].decode()
        for name in ("error_rate", "estimated_error_rate"):
            assert info[name] == pytest.approx(float(stats[name]))
        for name in ("items", "capacity", "layers", "bytes", "window"):
            assert info[name] == stats[name]
    assert info["window"] == (604_800 if "7d" in kind else None)


def test_info_adds_up_shards():
    tool("build", "-o", "f", "--shards", 3, stdin=LINES)
    whole, *parts = (json.loads(tool("info", it, "--json")) for it in ("f", "f.0", "f.1", "f.2"))
    for name in ("items", "capacity", "bytes"):
        assert whole[name] == sum(part[name] for part in parts)
    assert (whole["error_rate"], table(tool("info", "f"))["shards"]) == (0.01, "3")


@pytest.mark.parametrize("other", ["-", "/dev/stdin"])
def test_common_refuses_standard_input_as_both_files(other):
    assert "only one of" in failure("common", "-", other, stdin=b"a\n")
