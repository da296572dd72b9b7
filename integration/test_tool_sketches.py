"""The tool on sketches, and its own counts: `top` and `quantiles`."""

import collections
import gzip
import json
import os
import pty
import random
import subprocess
from pathlib import Path

import pytest

from support import SKETCHES, TOOL, addition, creation, digests, fields, linux_only, tool, urls
from tool_support import cluster, running

pytestmark = pytest.mark.any_server

forms = pytest.mark.parametrize("options", [[], ["WINDOW", 10**8]], ids=["plain", "windowed"])
families = pytest.mark.parametrize("family", SKETCHES)


def fails(*args, **options):
    done = tool(*args, check=False, **options)
    assert (done.returncode, done.stdout) == (1, b"")
    return done.stderr.decode()


def on_a_terminal(*args, stdin):
    ours, theirs = pty.openpty()
    subprocess.run([TOOL, *map(str, args)], input=stdin, stdout=theirs, check=True)
    text = os.read(ours, 1 << 16).decode()
    for end in (ours, theirs):
        os.close(end)
    return text.splitlines()


@forms
@families
@pytest.mark.parametrize("compression", ["yes", "no"])
def test_pull_info_and_push(start, tmp_path, family, options, compression):
    server = start("--rdbcompression", compression)
    url = ["--server", f"unix://{server.socket}"]
    server(*creation(family, "k"), *options)
    # A server stores each of these names in another way.
    server(*addition(family, "k", [7, -300, 70_000, 2**40, "1" * 90, *range(9)] * 3))
    tool("pull", "k", "-o", tmp_path / "f", *url)
    for _ in range(2):
        tool("push", tmp_path / "f", "copy", *url)
    assert digests(server)[b"copy"] == digests(server)[b"k"]
    about = json.loads(tool("info", "--json", tmp_path / "f"))
    assert about == json.loads(tool("info", "--json", "k", *url))
    stats = fields(server(f"{SKETCHES[family]}.STATS", "k"))
    assert all(about[it] == stats[it] for it in ("window", "slices", "total", "bytes"))
    assert f"total          {stats['total']}\n" in tool("info", tmp_path / "f").decode()


@forms
@families
def test_merge_gathers_keys_from_the_nodes_of_a_cluster(start, tmp_path, family, options):
    nodes, lone = cluster(start, 3), start()
    url, keys = (
        ["--server", f"redis://127.0.0.1:{nodes[0].port}"],
        [f"part:{it}" for it in range(9)],
    )
    for number, key in enumerate(keys):
        lone(*creation(family, key), *options)
        lone(*addition(family, key, range(number, 5 * number + 1)))
        tool("pull", key, "-o", tmp_path / key, "--server", f"unix://{lone.socket}")
        tool("push", tmp_path / key, key, *url)
    assert all(node("DBSIZE") for node in nodes)
    tool("merge", *keys, "-o", "all", *url)
    tool("pull", "all", "-o", tmp_path / "gathered", *url)
    tool("merge", *keys, "-o", "of-files", cwd=tmp_path)
    lone(*creation(family, "all"), *options)
    lone(f"{SKETCHES[family]}.MERGE", "all", len(keys), *keys)
    tool("pull", "all", "-o", tmp_path / "by-server", "--server", f"unix://{lone.socket}")
    assert len({(tmp_path / it).read_bytes() for it in ("gathered", "of-files", "by-server")}) == 1


def test_merge_gathers_bloom_filters_too(start):
    url = ["--server", f"redis://127.0.0.1:{cluster(start, 3)[0].port}"]
    for key in "abc":
        tool("add", key, "--capacity", 100, *url, stdin=key.encode())
    tool("merge", *"abc", "-o", "all", *url)
    assert tool("check", "all", *"abcd", *url) == b"a\nb\nc\n"


def test_what_does_not_go_together_is_named_and_changes_nothing(server, tmp_path):
    url = ["--server", f"unix://{server.socket}"]
    for command in [
        "TOPK.RESERVE a 5",
        "TOPK.RESERVE b 6",
        "TDIGEST.CREATE d",
        "BF.ADD f x",
        "SET s x",
    ]:
        server(*command.split())
    tool("pull", "a", "-o", tmp_path / "a", *url)
    before = digests(server)
    for args, cause in {
        "merge a b -o new": "differ in k",
        "merge a d -o new": "different kinds",
        "merge f a -o new": "not a sketch",
        "merge a none -o new": "does not exist",
        "merge a a -o new --intersect": "no intersection",
        "merge a a -o s": "holds a string",
        "merge f f -o s": "holds a string",
        "push a f": "not a sketch",
        "push a new --min-items 1": "--min-items",
        "add a": "not a filter",
    }.items():
        assert cause in fails(*args.split(), *url, cwd=tmp_path), args
    assert digests(server) == before
    assert "holds a Top-K" in fails("filter", tmp_path / "a")


def top(stdin, *options):
    return json.loads(tool("top", "--json", *options, stdin=stdin))["items"]


def test_top_is_exact_on_few_items_and_reads_columns():
    rows = "Pages\r\n\r\nid;Page\r\n1;/B\r\n2;/a\r\n3;/b\r\n4;/c\r\n5;/A\r\n6;/b\r\n7;/0\r\n"
    data = gzip.compress(rows.encode("utf-8-sig"))
    assert (
        tool("top", "-k", 3, "--column", "page", "--lowercase", stdin=data)
        == b"3\t/b\n2\t/a\n1\t/0\n"
    )
    assert tool("top") == b"" and top(b"") == []
    assert tool("top", "-k", 0, check=False).returncode == 2


def test_top_finds_the_head_of_a_long_tail_and_what_comes_late():
    draws = random.Random(70)
    lines = [b"%d" % int(10**9 ** draws.random() ** 1.5) for _ in range(1_500_000)]
    counts = collections.Counter(lines)
    assert len(counts) > 2 * 2**17
    found = top(b"\n".join(lines), "-k", 100)
    assert [it["count"] for it in found] == [count for _, count in counts.most_common(100)]
    assert (
        tool("top", "-k", 1, stdin=b"\n".join([*lines, *[b"late"] * 10**6]), check=False).stdout
        == b"1000000\tlate\n"
    )


def test_top_says_when_it_cannot_know():
    done = tool("top", "--json", stdin=b"\n".join(list(urls(200_000)) * 3), check=False)
    assert done.returncode == 0 and b"too many distinct items" in done.stderr
    found = json.loads(done.stdout)["items"]
    assert len(found) == 10 and all(it["count"] <= 3 <= it["count"] + it["error"] for it in found)


@linux_only
@pytest.mark.parametrize(("count", "length"), [(2_000_000, 60), (30_000, 5000)])
def test_top_takes_fixed_memory(tmp_path, count, length):
    (tmp_path / "in").write_bytes(b"".join(b"%0*d\n" % (length, it) for it in range(count)))
    # Standard input comes after the file. Once the command has taken more than a pipe holds, it is
    # done with the file, and it waits for the rest.
    with running("top", tmp_path / "in", "-") as process:
        process.stdin.write(b"a\n" * 500_000)
        status = Path(f"/proc/{process.pid}/status").read_text()
    peak_kb, code_kb = (int(status.split(name)[1].split()[0]) for name in ("VmHWM:", "RssFile:"))
    # The size of the program's code depends on the build.
    assert 1024 * (peak_kb - code_kb) < 25_000_000


def test_items_stay_text():
    lines = b'a"\\\x1b[2J\xff\n' * 4 + "é\n".encode() * 2
    assert [(it["item"], it.get("hex")) for it in top(lines, "--whole-lines")] == [
        ('a"\\\x1b[2J\ufffd', "61225c1b5b324aff"),
        ("é", None),
    ]
    assert on_a_terminal("top", "--whole-lines", stdin=lines) == [
        f'4  66.7% {"█" * 30} a"\\\\u{{1b}}[2J\\xff',
        f"2  33.3% {'█' * 15:<30} é",
        "6 in all",
    ]


def test_quantiles_match_the_sorted_values():
    draws = random.Random(71)
    values = [round(draws.lognormvariate(3, 1.5), 2) for _ in range(300_000)]
    rows = "".join(f'{{"t": {{"ms": {value}}}}}\n' for value in values).encode()
    found = json.loads(
        tool("quantiles", "--json-field", "t.ms", "-q", "0.07,50%,99.9%", "--json", stdin=rows)
    )
    values.sort()
    assert (found["count"], found["min"], found["max"]) == (len(values), values[0], values[-1])
    assert found["mean"] == pytest.approx(sum(values) / len(values))
    for name in ("p7", "p50", "p99.9"):
        rank = int(float(name[1:]) / 100 * len(values))
        assert values[rank - 150] <= found[name] <= values[rank + 150]


def test_quantiles_in_a_pipe_and_on_a_terminal():
    lines = b" 1\n" * 6 + b"1e1\r\n\n" * 3 + b"+13\n"
    assert (
        tool("quantiles", "-q", "0.5,0.8", stdin=lines)
        == b"count\t10\nmin\t1\nmean\t4.9\np50\t1\np80\t10\nmax\t13\n"
    )
    bins = [it.split()[1:3] for it in on_a_terminal("quantiles", stdin=lines) if it.startswith("≥")]
    assert len(bins) == 12
    assert [it for it in bins if it[1] != "0"] == [["1", "6"], ["10", "3"], ["12", "1"]]
    for odd in (b"5", b"-1.7e308\n1.7e308", b"0\n5e-324", b"1e15\n1000000000000001"):
        bins = [it.split()[2] for it in on_a_terminal("quantiles", stdin=odd) if it.startswith("≥")]
        assert sum(map(int, bins)) == len(odd.split())


def test_rounding_keeps_what_tells_large_numbers_apart():
    times = b"1700000000001\n1700000000003\n"
    expected = [["min", "1700000000001"], ["mean", "1700000000002"], ["max", "1700000000003"]]
    piped = tool("quantiles", stdin=times).decode().splitlines()
    for rows in (piped, on_a_terminal("quantiles", stdin=times)):
        assert [it.split() for it in rows if it.startswith("m")] == expected
    weighted = tool("top", "--field", 1, "--weight", 2, stdin=b"a 1234567890123.5\n")
    assert weighted == b"1234567890123.5\ta\n"


def test_what_is_no_number_is_named():
    assert 'line 1: "ms" is not a number' in fails("quantiles", stdin=b"ms\n2\n")
    assert "--column" in fails("quantiles", stdin=b"a,1\nb,2\n")
    assert "no numbers" in fails("quantiles")
    assert tool("quantiles", "-q", 99, check=False).returncode == 2
