"""The `rustbloom` command."""

import contextlib
import os
import pty
import re
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import TOOL, bulk, digests, fields, tool, urls
from tool_support import LINES, failure, in_a_scratch_folder, remote, table  # noqa: F401

CLEAN = "a\nnaïve 日本\nb c\t\n".encode()


@pytest.mark.parametrize(
    "known",
    [
        "--items 100M --memory 200MB",
        "--items 2.5k --error 0.1%",
        "--error 1e-9 --memory 1MiB --nonscaling",
    ],
)
def test_plan_gives_the_line_and_size_of_a_real_filter(server, known):
    output = tool("plan", *known.split())
    server(*output.splitlines()[-1].split())
    size = int(re.search(rb"\((\d+) bytes", output)[1])
    assert server("BF.INFO", "key", "SIZE") == [size]
    limit = {"200MB": 200e6, "1MiB": 2**20}.get(known.split()[3], size)
    assert 0.98 * limit < size <= limit


@pytest.mark.parametrize("kind", ["--window 7d", "--window 90m --nonscaling", "--cuckoo"])
@pytest.mark.parametrize("known", ["--items 30k --error 0.1%", "--items 1M --memory 4MB"])
def test_plan_for_windows_and_cuckoo_filters(server, kind, known):
    output = tool("plan", *kind.split(), *known.split())
    server(*output.splitlines()[-1].split())
    stats = fields(server("CF.STATS" if "cuckoo" in kind else "BF.STATS", "key"))
    assert stats["bytes"] == int(re.search(rb"\((\d+) bytes", output)[1]) <= 4e6
    assert stats["window"] == {"7d": 604_800, "90m": 5400}.get([*kind.split(), ""][1])


@pytest.mark.parametrize("kind", [[], ["--cuckoo"], ["--window", "1h"]])
def test_plan_for_shards_gives_the_size_of_a_real_set(kind):
    output = tool("plan", "--items", "100k", "--error", 0.01, "--shards", 7, *kind)
    tool(*output.decode().splitlines()[-1].split()[1:], stdin=b"a\n")
    assert table(tool("info", "FILTER"))["memory"] == table(output)["memory"].split(", ")[0]


def test_plan_names_the_shards_or_the_setting_that_a_huge_filter_needs():
    known = ["plan", "--items", "30B", "--error", 0.01]
    output = tool(*known).decode()
    size = int(re.search(r"\((\d+) bytes", output)[1])
    limit = int(re.search(r"max-key-bytes (\d+)gb", output)[1])
    assert (limit - 1) << 30 < size <= limit << 30
    assert "--shards 3 " in output
    assert b"max-key-bytes" in tool(*known, "--shards", 2)
    assert b"max-key-bytes" not in tool(*known, "--shards", 3)


def test_plan_says_what_is_missing_or_impossible():
    assert "two of" in failure("plan", "--items", 5)
    assert "too little memory" in failure("plan", "--items", "1B", "--memory", "1MB")
    assert "such as 200MB" in failure("plan", "--items", 5, "--memory", "lots")


@pytest.mark.parametrize("source", ["file", "pipe"])
def test_build_sizes_itself_and_filter_splits_the_lines(tmp_path, source):
    (tmp_path / "lines").write_bytes(LINES)
    tool(
        "build", *(["lines"] if source == "file" else []), "-o", "f", "--error", 0.001, stdin=LINES
    )
    info = table(tool("info", "f"))
    assert (info["capacity"], info["layers"], info["error rate"]) == ("50000", "1", "0.001")
    others = b"".join(url + b"\n" for url in urls(100_000, 50_000))
    found, absent = (
        tool("filter", "f", "lines", "-", *flag, stdin=others) for flag in ([], ["--invert"])
    )
    assert found.startswith(LINES) and found.count(b"\n") < 50_080
    assert sorted((found + absent).split()) == sorted((LINES + others).split())


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + CLEAN,
        b"\n\r\n" + CLEAN.replace(b"\n", b"\n\n"),
        CLEAN[:-1],
        CLEAN.decode().replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + CLEAN.decode().encode("utf-16-be"),
    ],
)
def test_files_as_people_save_them(tmp_path, saved):
    (tmp_path / "saved").write_bytes(saved)
    tool("build", "saved", "-o", "from saved")
    tool("build", "-o", "from clean", stdin=CLEAN)
    assert (tmp_path / "from saved").read_bytes() == (tmp_path / "from clean").read_bytes()
    assert tool("dedupe", "saved", "saved") == tool("dedupe", stdin=saved) == CLEAN


def test_text_that_would_be_misread_is_refused():
    assert "UTF-16" in failure("dedupe", stdin="ab\ncd\n".encode("utf-16-le"))
    assert "longer than" in failure("dedupe", stdin=b"x" * (65 << 20))


def test_other_bytes_pass_through_unchanged(server):
    odd = b"caf\xe9\n\xff\xfeodd\nmark\xef\xbb\xbf\nnul\x00\ncr\rin\n" + b"long" * 200_000 + b"\n"
    for text in (odd, b"\xef\xbb\xbf" + odd):
        assert tool("dedupe", stdin=text + odd) == odd
    tool("add", "k", *remote(server), "--whole-lines", "--error", 1e-9, stdin=odd + b"ends\r\r\n")
    assert server("BF.MEXISTS", "k", *odd.split(b"\n")[:-1], b"ends\r", b"ends") == [1] * 7 + [0]
    assert tool("filter", "k", *remote(server), "--whole-lines", stdin=odd) == odd


def test_errors_name_the_file_and_leave_no_output(tmp_path):
    tool("build", "-o", "sound", stdin=LINES)
    sound = (tmp_path / "sound").read_bytes()
    (tmp_path / "cut").write_bytes(sound[:-20])
    (tmp_path / "text").write_bytes(LINES)
    assert "cannot read cut: the filter file is cut short" in failure("info", "cut")
    assert "cannot read text: this is not a rustbloom filter file" in failure("filter", "text")
    assert "cannot read absent: No such file" in failure("build", "absent", "-o", "new")
    assert "cannot write absent/new" in failure("build", "text", "-o", "absent/new")
    assert "is full" in failure("build", "text", "-o", "sound", "--capacity", 9, "--nonscaling")
    assert sorted(os.listdir()) == ["cut", "sound", "text"]
    assert (tmp_path / "sound").read_bytes() == sound


def test_lines_flow_through_a_slow_pipe_and_a_closed_one_is_no_error():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([TOOL, "dedupe"], bufsize=0, **pipes) as process:
        process.stdin.write(b"first\n")
        assert process.stdout.readline() == b"first\n"
        process.stdout.close()
        process.stdin.write(b"second\n")
        assert (process.wait(timeout=30), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize("options", [[], ["--explain"]])
@pytest.mark.parametrize(("item", "status"), [("present", 0), ("absent", 1)])
def test_the_status_of_check_is_its_answer_even_if_the_output_is_closed(options, item, status):
    tool("build", "-o", "filter", stdin=b"present\n")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        done = subprocess.run([TOOL, "check", *options, "filter", item], stdout=closed)
    assert done.returncode == status


def test_completions_and_man_pages_come_from_the_definitions(tmp_path):
    for shell in ("bash", "zsh", "fish"):
        assert b"json-field" in tool("completions", shell)
    subprocess.run(["bash", "-n"], input=tool("completions", "bash"), check=True)
    tool("man", "man1")
    assert "rustbloom\\-common(1)" in (tmp_path / "man1/rustbloom.1").read_text()
    assert "min\\-items" in (tmp_path / "man1/rustbloom-push.1").read_text()


def test_progress_and_a_summary_go_to_a_terminal(tmp_path):
    (tmp_path / "lines").write_bytes(LINES)
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        [TOOL, "build", "lines", "-o", "f"], stderr=terminal, env=environment, check=True
    )
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while more := os.read(screen, 10_000):
            shown += more
    assert b"counting" in shown and b"read 50000 items; f has about 49" in shown
    os.close(screen)


def test_a_pushed_filter_equals_one_filled_through_the_server(server, tmp_path):
    tool("build", "-o", "f", "--capacity", "20k", stdin=LINES)
    tool("push", "f", "pushed", *remote(server))
    tool("add", "added", "--capacity", "20k", *remote(server), stdin=LINES)
    tool("add", "g", "--capacity", "20k", stdin=LINES[: LINES.index(b"\n") + 1])
    tool("add", "g", stdin=LINES)
    server("BF.RESERVE", "filled", 0.01, 20_000)
    server("BF.MADD", "filled", *urls(50_000))
    assert len({server("DUMP", key) for key in server("KEYS", "*")}) == 1
    assert (server("DBSIZE"), server("TTL", "pushed")) == (3, -1)
    tool("pull", "filled", "-o", "pulled", *remote(server))
    assert len({(tmp_path / name).read_bytes() for name in ("f", "g", "pulled")}) == 1


@pytest.mark.parametrize("family", ["BF", "CF"])
def test_pull_brings_back_either_family_and_layout(laid_out, layout, family):
    laid_out(f"{family}.RESERVE", "k", *[0.01] * (family == "BF"), 10**6)
    bulk(laid_out, f"{family}.BULKADD", "k", urls(50_000))
    tool("pull", "k", "-o", "f", *remote(laid_out))
    assert table(tool("info", "f"))["layout"] == layout
    assert tool("filter", "f", stdin=LINES) == LINES
    tool("push", "f", "back", *remote(laid_out))
    assert digests(laid_out)[b"back"] == digests(laid_out)[b"k"]


def test_readers_never_see_half_a_push(server):
    tool("build", "-o", "f", "--capacity", "20M", stdin=LINES)
    tool("push", "f", "k", *remote(server))
    with ThreadPoolExecutor(1) as pool:
        pushes = pool.submit(lambda: [tool("push", "f", "k", *remote(server)) for _ in range(3)])
        while not pushes.done():
            assert server("BF.MEXISTS", "k", *urls(200)) == [1] * 200
        assert len(pushes.result()) == 3
    assert server("KEYS", "*") == [b"k"]


def test_shards_follow_the_documented_rule(server):
    tool(
        "add",
        "set",
        "--shards",
        3,
        "--error",
        1e-9,
        "--capacity",
        600,
        *remote(server),
        stdin=b"\n".join(urls(600)),
    )
    for url in urls(600):
        found = [server("BF.EXISTS", f"set:{shard}", url) for shard in range(3)]
        assert found == [int(shard == zlib.crc32(url) % 3) for shard in range(3)]
    assert fields(server("BF.STATS", "set:0"))["layers"] == 1
    tool("pull", "set", "--shards", 3, "-o", "f", *remote(server))
    assert tool("filter", "f", "--shards", 3, stdin=LINES).split() == list(urls(600))
    assert "has 3 shards" in failure("filter", "set", "--shards", 2, *remote(server))
    assert "has 3 shards" in failure("filter", "f", "--shards", 2)
    assert "has 3 shards" in failure("add", "set", "--shards", 4, *remote(server))


def test_server_errors_name_the_server_and_never_the_password(start):
    server = start(load=["max-key-bytes", "10kb"], tcp=True)
    server("ACL", "SETUSER", "me", "on", ">s3cret", "~*", "+@all")
    server("SET", "text", "x")
    address = f"127.0.0.1:{server.port}"
    url = f"redis://me:s3cret@{address}"
    tool("build", "-o", "f", stdin=LINES)
    cases = {
        "does not exist": ["filter", "absent", "--server", url],
        "holds a string": ["push", "f", "text", "--server", url],
        "max-key-bytes": ["push", "f", "k", "--server", url],
        "cannot connect": ["pull", "k", "-o", "g", "--server", url.replace("s3cret", "s3cret2")],
    }
    for cause, args in cases.items():
        message = failure(*args)
        assert cause in message and address in message and "s3cret" not in message
    for args in (["info", url], ["info", "f", url], ["push", "f", "k", "--server", f"{url}:x/y"]):
        assert "s3cret" not in failure(*args)
    assert server("KEYS", "*") == [b"text"]
