"""Filter files are never lost, misplaced or left half made."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.server import wait_for
from support import TOOL, linux_only, tool, urls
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


def hidden_files():
    return [name for name in names() if name.startswith(".")]


def test_a_writer_waits_for_the_one_before_it():
    with running("add", "f") as first:
        # More than a pipe holds, so it has begun to read.
        first.stdin.write(LINES)
        with running("add", "f") as second:
            second.stdin.write(b"second\n")
            second.stdin.close()
            with pytest.raises(subprocess.TimeoutExpired):
                second.wait(0.3)
            tool("add", "another", stdin=b"a\n")
            first.stdin.close()
            assert (first.wait(60), second.wait(60)) == (0, 0)
    assert tool("filter", "f", "-c", stdin=LINES + b"second\n") == b"50001\n"
    assert names() == ["another", "f"]


def test_an_input_is_never_the_output():
    Path("list").write_bytes(LINES)
    os.symlink("list", "link")
    os.link("list", "set.1")
    tool("build", "list", "-o", "f")
    for output in (["list"], ["./link"], ["set", "--shards", 2], ["list", "--shards", 2]):
        assert "list is both the input and the output" in failure("build", "list", "-o", *output)
    scripts = [
        "build -o list < list",
        "filter f list >> list",
        "filter f < list >> link",
        "dedupe list >> list",
        "common list - < /dev/null >> list",
    ]
    for script in scripts:
        done = subprocess.run(f"'{TOOL}' {script}", shell=True, capture_output=True, timeout=60)
        assert done.returncode == 1 and b"both the input and the output" in done.stderr
    assert Path("list").read_bytes() == LINES


@pytest.mark.parametrize("options", [[], ["--lowercase"], ["--shards", 2]])
def test_a_link_leads_to_the_set_which_keeps_its_owner_and_mode(options):
    os.mkdir("real")
    os.symlink("real/f", "link")
    tool("build", "-o", "link", *options, stdin=b"a\n")
    owner = (12345, 23456) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for path in Path("real").iterdir():
        os.chown(path, *owner)
        path.chmod(0o640)
    tool("add", "link", stdin=b"b\n")
    assert tool("check", "real/f", "a", "b") == b"a\nb\n"
    tool("build", "-o", "link", "--shards", 3, stdin=b"c\n")
    assert Path("link").is_symlink() and names() == ["link", "real"]
    for about in map(os.stat, Path("real").iterdir()):
        assert (about.st_uid, about.st_gid, about.st_mode & 0o777) == (*owner, 0o640)


def test_a_filter_may_come_through_a_pipe():
    tool("build", "-o", "f", stdin=b"a\n")
    assert tool("check", "/dev/stdin", "a", stdin=Path("f").read_bytes()) == b"a\n"


def test_an_empty_feed_does_not_wipe_a_list_in_silence(server):
    tool("build", "-o", "f", "--shards", 3, "--min-items", "50k", stdin=LINES)
    tool("push", "f", "k", *remote(server), "--min-items", "49k")
    assert "--min-items is 60000" in failure(
        "push", "f", "k", *remote(server), "--min-items", "60k"
    )

    feed = {"stdin": b"# Nothing today\n"}
    assert "has 0 items" in failure("build", "-o", "f", "--comment", "#", "--min-items", 1, **feed)
    assert "no items" in warned("build", "-o", "empty", "--comment", "#", **feed)[1]
    assert "has 0 items" in failure("push", "empty", "k", *remote(server), "--min-items", 1)
    for place in (["f"], ["k", *remote(server)]):
        assert tool("filter", *place, stdin=LINES) == LINES
    assert "no items" in warned("push", "empty", "k", *remote(server))[1]


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, pytest.param(signal.SIGHUP, marks=linux_only)]
)
def test_an_interrupted_build_leaves_the_old_set_and_no_more(number):
    tool("build", "-o", "f", stdin=b"old\n")
    with running("build", "-o", "f", "--shards", 16384, preexec_fn=default_signals) as process:
        process.stdin.write(b"new\n")
        process.stdin.close()
        wait_for(lambda: len(hidden_files()) > 2, "the first drafts")
        process.send_signal(number)
        assert process.wait(60) == -number
    assert names() == ["f"] and tool("check", "f", "old") == b"old\n"


def default_signals():
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def test_an_add_that_waits_for_input_ends_cleanly_unless_the_signal_is_ignored():
    def as_under_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    with running("add", "f", preexec_fn=as_under_nohup) as process:
        process.stdin.write(LINES)
        process.send_signal(signal.SIGHUP)
        process.stdin.write(LINES)
        process.terminate()
        process.stdin.close()
        assert process.wait(60) == -signal.SIGTERM
    assert names() == []


def test_options_that_an_existing_filter_ignores_are_warned_of(server):
    made_with = ["--error", 0.001, "--capacity", 100, "--window", "1h"]
    for place in (["f"], ["k", *remote(server)]):
        for _ in range(2):
            tool("add", *place, *made_with, stdin=b"a\n")
        others = ["--error", 1e-9, "--capacity", "1M", "--window", "2h", "--seed", 1]
        warning = warned("add", *place, *others, stdin=b"b\n")[1]
        assert (
            "--error (it has 0.001), --capacity (it has 100), --window (it has 3600 s), --seed"
            in warning
        )
        assert table(tool("info", *place))["items"] == "2"


def own_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1000


@linux_only
def test_lookups_leave_a_filter_in_its_file():
    tool("build", "-o", "f", "--capacity", "50M", stdin=LINES)
    with running("filter", "f") as process:
        process.stdin.write(lines(urls(1)))
        assert process.stdout.readline() == lines(urls(1))
        assert own_megabytes(process) < 20 < Path("f").stat().st_size / 3e6


def test_a_run_goes_on_with_a_filter_that_is_copied_over_its_own():
    tool("build", "-o", "f", "--capacity", "1M", *EXACT, stdin=b"old\nboth\n")
    tool("build", "-o", "new", *EXACT, stdin=b"new\nboth\n")
    tool("build", "-o", "other", "--lowercase", stdin=b"both\n")
    with running("filter", "f") as process:
        process.stdin.write(b"new\nold\n")
        assert process.stdout.readline() == b"old\n"
        with open("f", "wb", buffering=0) as file:
            # These lines arrive while the file is empty, as during a slow download.
            process.stdin.write(b"old\nboth\nnew\n")
            time.sleep(0.2)
            file.write(Path("new").read_bytes())
        assert [process.stdout.readline() for _ in range(2)] == [b"both\n", b"new\n"]
        Path("f").write_bytes(Path("other").read_bytes())
        process.stdin.write(b"both\n")
        assert process.wait() == 1 and b"no longer lowercases" in process.stderr.read()


def test_a_corrupt_page_fails_the_lookups_that_read_it_and_info():
    tool("build", "-o", "f", "--capacity", "1M", stdin=LINES)
    with open("f", "r+b") as file:
        file.seek(1_000_000)
        file.write(bytes(4096))
    for job, stdin in [("filter", LINES), ("info", b"")]:
        done = tool(job, "f", stdin=stdin, check=False)
        assert done.returncode == 1 and b"cannot read f: the checksum does not" in done.stderr
        assert LINES.startswith(done.stdout)


def test_a_filter_that_would_lose_an_add_is_refused():
    """It has an exact entry but no `--match`, and so would not look there. Its checksums are right."""
    Path("f").write_bytes((SAMPLES / "entry-without-match.rbf").read_bytes())
    assert "does not fit the rules" in failure("add", "f", stdin=b"zip\n")
