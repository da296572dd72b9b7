"""The tool's blocklists: `--match`, exceptions, and the syntaxes of published lists."""

import codecs
import gzip
import json
import shutil
from pathlib import Path

import pytest

from support import fields, refused, tool
from test_rules import COVERED, ENTRIES, EXCEPTIONS, NOT_COVERED, assert_blocks
from tool_support import (  # noqa: F401
    EXACT,
    SAMPLES,
    failure,
    in_a_scratch_folder,
    lines,
    names,
    remote,
    table,
    warned,
)

MATCH = ["--match", "address"]
LISTS = SAMPLES / "lists"


def text(items):
    return lines(map(str.encode, items))


def found(name, items, *options):
    return tool("filter", name, *options, stdin=text(items)).decode().splitlines()


@pytest.fixture
def listed():
    Path("list").write_bytes(text(ENTRIES))
    Path("allowed").write_bytes(text(EXCEPTIONS))
    return ["list", *MATCH, "--except", "allowed"]


@pytest.mark.parametrize("shards", [[], ["--shards", 7]], ids=["one", "shards"])
@pytest.mark.parametrize("kind", [[], ["--static"]], ids=["bloom", "static"])
def test_a_list_is_the_same_in_files_and_on_a_server(server, listed, kind, shards):
    tool("build", *listed, *kind, *shards, "-o", "f")
    tool("push", "f", "k", *remote(server))
    tool("pull", "k", "-o", "pulled", *remote(server))
    assert all(
        Path(it).read_bytes() == Path("pulled" + it[1:]).read_bytes()
        for it in names()
        if it[0] == "f"
    )
    if not shards:
        assert (names(), names(server)) == (["allowed", "f", "list", "pulled"], ["k"])
        assert_blocks(server, "k")
    for name, *where in (["pulled"], ["k", *remote(server)]):
        assert found(name, COVERED + NOT_COVERED, *where) == COVERED
        info = json.loads(tool("info", name, "--json", *where))
        assert (info["match"], info["error_rate"]) == ("address", 1e-6)
        assert tool("exceptions", name, *where) == (
            b"198.51.100.128/25\nhttp://web.example/a/ok\nok.example.org\n"
        )
        tool("remove", name, *where, stdin=b"||zip^\n0.0.0.0 a.wild.example\n2001:db8::/48\n")
        tool("add", name, *where, stdin=b"OK.example.org\ninvalid\n198.51.100.128/25\n")
        asked = ["a.zip", "b.a.wild.example", "2001:db8::1", "b.wild.example", "2001:db8:1::1"]
        asked += ["ok.example.org", "198.51.100.200", *(f"n{it}.invalid" for it in range(20))]
        assert found(name, asked, *where) == asked[3:]
        assert tool("check", name, "--explain", "A.zip", "b.wild.example", "org", *where) == (
            b"A.zip\texcepted\tzip\nb.wild.example\tlisted\t*.wild.example\norg\tabsent\t\n"
        )
        assert tool("check", name, "--explain", "a.zip", *where, check=False).returncode == 1


@pytest.mark.parametrize("shards", [[], ["--shards", 3]], ids=["one", "shards"])
def test_add_makes_the_list_that_build_makes(server, listed, shards):
    options = [*listed, *shards, "--capacity", 100]
    tool("build", *options, "-o", "built")
    tool("add", "added", *options)
    tool("add", "k", *options, *remote(server))
    tool("pull", "k", "-o", "pulled", *remote(server))
    for suffix in [".0", ".1", ".2"] if shards else [""]:
        assert len({Path(it + suffix).read_bytes() for it in ("built", "added", "pulled")}) == 1


@pytest.mark.parametrize(
    ("sample", "asked"),
    [
        (
            "hosts-aliases.txt",
            ["https://a.example/x", "b.example.", "c.example:443", "w.c.example"],
        ),
        ("resolver-rules.conf", ["ads.example", "a.track.example", "pix.example"]),
        ("dotted-names.txt", ["mail.bad.example", "web.bad.example."]),
    ],
)
@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data,
        lambda data: codecs.BOM_UTF8 + data.upper().replace(b"\n", b"\r\n\r\n"),
        lambda data: gzip.compress(data.decode().encode("utf-16")),
    ],
    ids=["plain", "windows", "compressed"],
)
def test_published_lists_need_no_other_option(sample, asked, saved):
    tool("build", *MATCH, "-o", "f", stdin=saved((LISTS / sample).read_bytes()))
    assert found("f", [*asked, "localhost", "127.0.0.1", "bad.example"]) == asked


def test_a_lists_own_exceptions_win_wherever_they_stand():
    rules = b"@@||ok.a.example^\n||a.example^\n||ok.a.example^\n||b.example^\n@@||b.example^\n"
    tool("build", *MATCH, "-o", "f", stdin=rules)
    assert found("f", ["ok.a.example", "b.example", "a.example"]) == ["a.example"]


def test_a_zone_keeps_its_name_across_chunks_and_threads():
    hosts = [f"n{number}.example" for number in range(30_000)]
    records = ["rpz.local. IN SOA a. b. 1 2 3 4 5", *(f"{it}.rpz.local. CNAME ." for it in hosts)]
    Path("zone").write_bytes(text(records))
    tool("build", "zone", *MATCH, "--threads", 4, "-o", "f")
    assert found("f", hosts) == hosts


def test_unusable_lines_are_counted():
    rules = b"! A title\n||a.example^\nb.example##.ad\n||c.example^\n||d.example^$script\n"
    _, warning = warned("build", *MATCH, "-o", "f", stdin=rules)
    assert "2 records, the first on line 3, have no entry that can be used" in warning
    assert found("f", [f"{it}.example" for it in "abcd"]) == ["a.example", "c.example"]


def test_an_error_page_is_refused_and_changes_nothing(server):
    page = (LISTS / "html-page.txt").read_bytes() + b"stray.example\n"
    server("BF.RESERVE", "old", 1e-6, 100, "MATCH", "address")
    for command in (
        ["build", *MATCH, "--min-items", 1, "-o", "f"],
        ["build", *MATCH, "--static", "-o", "f"],
        ["add", "f", *MATCH],
        ["add", "new", *MATCH, "--capacity", 100, *remote(server)],
        ["add", "old", *remote(server)],
        ["remove", "old", *remote(server)],
    ):
        assert "does not look like a blocklist" in failure(*command, stdin=page)
    assert (names(), names(server)) == ([], ["old"])
    assert (server("BF.CARD", "old"), server("BF.EXCEPTIONS", "old")) == (0, [0, []])


def test_a_column_holds_the_entries_and_the_allow_list_is_plain():
    Path("allowed").write_text("# Ours\nok.a.example\n")
    rows = b"Reports\nid;Domain\n1;A.example\n2;192.0.2.0/24\n"
    assert "--column" in failure("build", *MATCH, "-o", "f", stdin=rows)
    tool("build", *MATCH, "--column", "domain", "--except", "allowed", "-o", "f", stdin=rows)
    assert found("f", ["ok.a.example", "b.a.example", "192.0.2.1"]) == ["b.a.example", "192.0.2.1"]


@pytest.mark.parametrize(
    "rule",
    [
        *("10.0.0.0/8", "2001:db8::/32", "10.0.0.1-10.0.0.9", "10.0.0.0/8 ; SBL1", "*.a.example"),
        *("||a.example^", "@@||a.example^", "address=/a.example/0.0.0.0", "a.example CNAME ."),
        '  local-zone: "a.example" refuse',
    ],
)
def test_without_match_a_range_or_a_rule_is_refused(server, rule):
    Path("list").write_text(f"plain.example\n{rule}\n")
    for command in (["build", "-o", "f"], ["add", "f"], ["add", "k", *remote(server)]):
        assert "--match address" in failure(*command, "list")
    assert (names(), names(server)) == (["list"], [])
    tool("build", "list", "--whole-lines", *EXACT, "-o", "f")
    assert tool("check", "f", rule) == f"{rule}\n".encode()
    assert "without --match" in failure("add", "f", "list", *MATCH)


def test_text_that_only_resembles_a_rule_is_an_item():
    done = tool("build", "-o", "f", stdin=b"*.*\n||\nserver=/\n1.2.3.4/99\n", check=False)
    assert done.returncode == 0 and table(tool("info", "f"))["items"] == "4"


@pytest.mark.parametrize("kind", [[], ["--static"], ["--cuckoo"]])
def test_a_single_filter_lowercases_for_any_client(server, kind):
    tool(
        "build",
        *kind,
        "--lowercase",
        "--trim",
        "--error",
        1e-9,
        "-o",
        "f",
        stdin=b" Ann@Example.org\n",
    )
    tool("push", "f", "k", *remote(server))
    assert (names(), names(server)) == (["f"], ["k"])
    family = "CF" if kind == ["--cuckoo"] else "BF"
    assert server(f"{family}.MEXISTS", "k", "ANN@example.org ", "bob@example.org") == [1, 0]
    stats = fields(server(f"{family}.STATS", "k"))
    assert (stats["lowercase"], stats["trim"]) == (1, 1)
    tool("remove", "k", *remote(server), stdin=b"ann@EXAMPLE.org\nANN@example.org\n")
    assert server(f"{family}.EXISTS", "k", "ann@example.org") == 0


def test_a_plain_filter_takes_exceptions():
    Path("allowed").write_text("B\n")
    tool("build", "--lowercase", "--except", "allowed", *EXACT, "-o", "f", stdin=b"a\nb\nc\n")
    tool("remove", "f", stdin=b"C\n")
    assert (found("f", "abc"), tool("exceptions", "f")) == (["a"], b"b\nc\n")
    assert table(tool("info", "f"))["exceptions"] == "2"
    tool("add", "f", stdin=b"b\n")
    assert found("f", "abc") == ["a", "b"]


def test_the_key_of_a_set_with_shards_answers_no_lookup(server):
    tool("build", "--shards", 2, "-o", "f", stdin=b"a\n")
    tool("push", "f", "k", *remote(server))
    lookups = ["EXISTS k a", "MEXISTS k a", "BULKEXISTS k LINES a", "ADD k a"]
    for command in [
        *(f"{family}.{it}" for family in ("BF", "CF") for it in lookups),
        "CF.COUNT k a",
    ]:
        assert refused(server.ask(*command.split()), "the key is a set of shards"), command
    for other in (12345, "short", "x" * 100, '{"shards":2}' * 10):
        server("SET", "other", other)
        assert server("BF.EXISTS", "other", "a") == 0


def test_lists_with_shards_merge(listed):
    options = [*MATCH, "--shards", 3, "--capacity", 100]
    tool("build", "list", "--except", "allowed", *options, "-o", "a")
    tool("build", *options, "-o", "b", stdin=b"203.0.113.0/24\n")
    tool("merge", "a", "b", "-o", "both")
    assert found("both", ["203.0.113.1", *COVERED, *NOT_COVERED]) == ["203.0.113.1", *COVERED]
    tool("add", "b", stdin=b"example.org\n")
    assert "exception in another source" in failure("merge", "a", "b", "-o", "both")


def test_the_second_version_of_a_description_opens():
    """Never rewrite these files. They pin each item's shard too."""
    shutil.copytree(SAMPLES / "sets-v2", "old")
    assert found("old/blocked", COVERED + NOT_COVERED) == COVERED


@pytest.mark.parametrize(
    "command",
    [
        ["build", *MATCH, "--cuckoo", "-o", "new"],
        ["build", *MATCH, "--window", "1d", "-o", "new"],
        ["build", *MATCH, "--static", "--error", 1e-9, "-o", "new"],
        ["build", "--except", "allowed", "--cuckoo", "-o", "new"],
        ["build", "--except", "allowed", "-o", "allowed"],
        ["add", "cuckoo", "--except", "allowed"],
        ["dedupe", "--state", "f"],
    ],
)
def test_what_cannot_work_is_refused(listed, command):
    tool("build", *listed, "-o", "f")
    tool("build", "--cuckoo", "-o", "cuckoo", stdin=b"a\n")
    before = {it: Path(it).read_bytes() for it in names()}
    failure(*command, stdin=b"a.example\n")
    assert {it: Path(it).read_bytes() for it in names()} == before


def test_plan_gives_the_size_that_a_server_takes(server):
    planned = tool("plan", *MATCH, "--items", "10k", "--memory", "40kB").decode()
    server(*planned.splitlines()[-1].split())
    assert 39_000 < server("BF.INFO", "key", "SIZE")[0] <= 40_000
    assert fields(server("BF.STATS", "key"))["match"] == b"address"


@pytest.mark.parametrize("command", [["build", "-o", "f"], ["add", "f"], ["add", "f", "-"]])
def test_standard_input_cannot_be_both_the_list_and_the_allow_list(command):
    assert "only one of" in failure(*command, "--except", "-", stdin=b"a\n")
    assert not Path("f").exists()
