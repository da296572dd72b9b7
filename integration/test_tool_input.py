"""Which part of a record is the item, and files as people really have them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import select
import tarfile
import zipfile
from pathlib import Path

import pytest

from support import tool
from tool_support import (
    EXACT,
    LINES,
    SAMPLES,
    failure,
    in_a_scratch_folder,  # noqa: F401
    names,
    remote,
    running,
    warned,
)

pytestmark = pytest.mark.any_server

HOSTS = (SAMPLES / "hosts.txt").read_bytes()
NAMES = ["ads.example", "tracker.example", "Phish.Example", "malware.example"]
HOSTS_OPTIONS = ["--field", 2, "--comment", "#"]
CSV = (SAMPLES / "urls.csv").read_bytes()
ROWS = list(csv.reader(io.StringIO(CSV.decode())))
URLS = [row[1] for row in ROWS[1:]]
ARCHIVES = {
    "gzip": gzip.compress(HOSTS),
    "zstd": (SAMPLES / "hosts.txt.zst").read_bytes(),
    "xz": lzma.compress(HOSTS),
    "bzip2": bz2.compress(HOSTS),
}


def assert_items(saved, options, items):
    """A set of the file holds these items and no others, and nothing is warned of."""
    Path("saved").write_bytes(saved)
    tool("build", "saved", "-o", "f", *EXACT, *options)
    assert tool("check", "f", "--", *items).decode() == "".join(f"{it}\n" for it in items)
    assert json.loads(tool("info", "f", "--json"))["items"] == len(set(items))


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue().encode()


@pytest.mark.parametrize("kind", ARCHIVES)
def test_an_archive_is_read_whatever_its_name(kind):
    assert_items(ARCHIVES[kind], HOSTS_OPTIONS, NAMES)
    assert tool("filter", "f", "-c", *HOSTS_OPTIONS, stdin=ARCHIVES[kind] * 3) == b"12\n"
    assert tool("dedupe", stdin=gzip.compress(ARCHIVES[kind])) == tool("dedupe", stdin=HOSTS)


@pytest.mark.parametrize("kind", ARCHIVES)
def test_a_cut_archive_is_an_error(kind):
    whole = ARCHIVES[kind]
    for cut in (whole[:12], whole[: len(whole) // 2], whole[:-1], whole + whole[:-5]):
        assert f"its {kind} data is cut short" in failure("build", "-o", "f", stdin=cut)
    assert names() == []


def test_an_archive_may_hold_nothing_or_marked_text():
    for compress in (gzip.compress, lzma.compress, bz2.compress):
        assert tool("dedupe", stdin=compress(b"")) == b""
        assert tool("dedupe", stdin=compress("é\r\n".encode("utf-16"))) == "é\n".encode()


@pytest.mark.parametrize(
    "text", [b"a", b"B", b"\x1f", b"\xff", b"BZh", b"BZh9\nb", b"BZh91AY is a word", b"PK", b"{"]
)
def test_text_that_begins_like_an_archive_is_text(text):
    assert tool("dedupe", stdin=text) == text + b"\n"


@pytest.mark.parametrize(
    ("options", "first"),
    [
        ([], b"a\n"),
        ([], b"BZh\n"),
        (["--state", "f"], b"a\n"),
        (["--field", 1], b"a\n"),
        (["--column", 1], b"a\n"),
        (["--column", "a"], b"a\n"),
    ],
)
def test_a_short_first_line_is_not_held_back(options, first):
    with running("dedupe", *options) as process:
        process.stdin.write(first)
        assert select.select([process.stdout], [], [], 30)[0]
        assert process.stdout.readline() == first


def test_what_is_not_lines_is_refused_by_name():
    with zipfile.ZipFile("zip", "w") as archive:
        archive.writestr("list", LINES)
    with tarfile.open("tar", "w:gz") as archive:
        archive.add(SAMPLES / "hosts.txt", "hosts")
    Path("wide").write_text("a\n", "utf-32")
    tool("build", "-o", "single", stdin=b"a\n")
    tool("build", "-o", "sharded", "--shards", 2, stdin=b"a\n")
    Path("packed").write_bytes(gzip.compress(Path("single").read_bytes()))
    kinds = {
        "zip": "a zip archive",
        "tar": "a tar archive",
        "wide": "UTF-32",
        "single": "a filter file",
        "packed": "a filter file",
        "sharded": "a set's description",
    }
    for name, kind in kinds.items():
        assert f"cannot read {name}: it is {kind}" in failure("add", "new", name)
    assert "new" not in names()


SAVED_TABLES = {
    "clean": CSV,
    "CRLF": CSV.replace(b"\n", b"\r\n"),
    "marked": b"\xef\xbb\xbf" + written(row[1:] for row in ROWS),
    "semicolons": written(ROWS, delimiter=";"),
    "UTF-16 with tabs": written(ROWS, delimiter="\t").decode().encode("utf-16"),
    "all quoted": written(ROWS, quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "last column": written((row[:2] for row in ROWS), lineterminator="\r\n"),
    "one column": written(row[1:2] for row in ROWS),
    "one column, saved with tabs": written((row[1:2] for row in ROWS), delimiter="\t"),
    "no last newline": written((row[:2] for row in ROWS), quoting=csv.QUOTE_ALL)[:-1],
    "title": b'Blocked URLs, "daily\n\n' + CSV,
    "title with an open quote": b'"Blocked URLs\n' + CSV,
    "title that is the name": b"URL,,\n,,\n" + CSV,
    "separator line": b"sep=;\n" + written(ROWS, delimiter=";"),
    "empty rows": b"\n" + written(it for row in ROWS for it in (row, [], [""] * 3)),
    "padded name": CSV.replace(b"URL", b" Url "),
    "header in a comment": b"####\n# A feed #\n####\n# " + CSV,
    "CR": CSV.replace(b"\n", b"\r"),
    "bars": written(ROWS, delimiter="|"),
    "joined": CSV + b"\xef\xbb\xbf" + CSV,
    "compressed": gzip.compress(CSV),
}


@pytest.mark.parametrize("form", SAVED_TABLES)
def test_a_column_however_its_table_was_saved(form):
    assert_items(SAVED_TABLES[form], ["--column", "url"], URLS)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_column_by_number(delimiter):
    saved = written(ROWS, delimiter=delimiter)
    assert_items(saved, ["--column", 2], ["URL", *URLS])
    assert_items(
        written([["", "url"], [0, "a"]], delimiter=delimiter), ["--column", 2, "--header"], ["a"]
    )
    assert_items(b"A title\n" + saved, ["--column", 2, "--header"], URLS)
    assert_items(
        written(ROWS, delimiter="|"), ["--column", 2, "--header", "--delimiter", "|"], URLS
    )


def test_whole_records_are_printed_under_one_header():
    Path("saved").write_bytes(b"A title\n" + CSV.replace(b"plain\n", b"plain\r\n\n"))
    assert tool("dedupe", "saved", "saved", "--column", "url") == CSV
    tool("build", "-o", "f", *EXACT, stdin=URLS[2].encode())
    assert tool("filter", "f", "saved", "--column", "url") == written([ROWS[0], ROWS[3]])
    assert tool("filter", "f", "saved", "--column", "url", "-v") == written(ROWS[:3] + ROWS[4:])
    assert tool("filter", "f", "saved", "--column", "url", "-v", "--count") == b"3\n"
    other = b"ID,url,Note\n9,new,\n"
    assert tool("dedupe", "saved", "-", "--column", "url", stdin=other) == CSV + b"9,new,\n"


def test_cells_agree_with_another_csv_reader_across_batches(server):
    draw = random.Random(1)
    cells = ["".join(draw.choices('ab,;"\n\t é', k=draw.randrange(40))) for _ in range(40_000)]
    rows = [[cells[n - 1], f"{n}{cell}.", "x"] for n, cell in enumerate(cells)]
    rows[20_000][1] = "long\n" * 200_000
    saved = written([["a", "item", "b"], *rows])
    as_json = "".join(json.dumps({"item": row[1]}) + "\n" for row in rows).encode()
    tool("build", "-o", "from table", "--column", "item", stdin=saved.replace(b"\n", b"\r\n"))
    tool("build", "-o", "from json", "--json-field", "item", stdin=as_json)
    assert Path("from table").read_bytes() == Path("from json").read_bytes()
    assert tool("dedupe", "--column", "item", *EXACT, stdin=saved) == saved

    tool("add", "k", *remote(server), *EXACT, "--column", "item", stdin=written([["item"]]))
    tool("add", "k", *remote(server), "--column", 2, "--delimiter", ",", stdin=written(rows[::2]))
    assert server("BF.MEXISTS", "k", *(row[1].encode() for row in rows[:100])) == [1, 0] * 50
    found = tool("filter", "k", *remote(server), "--column", "item", stdin=saved)
    assert found == written([["a", "item", "b"], *rows[::2]])


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_quoting_csv_reads_sloppy_quotes_as_another_csv_reader_does(line_end):
    draw = random.Random(2)
    forms = [
        "{}",
        '"{}"',
        '"{},"',
        '"{}"x',
        '{}"',
        ' "{}"',
        '"""{}"',
        '""{}',
        '"{}" ',
        "{} " + "x" * 60,
    ]
    rows = [",".join(draw.choice(forms).format(n) for _ in range(3)) for n in range(5000)]
    for index in range(3):
        as_json = "\n".join(json.dumps({"item": row[index]}) for row in csv.reader(rows))
        saved = line_end.join(["a,b,c", *rows])
        build = ["build", "-o", "from table", "--column", "abc"[index]]
        assert "--quoting csv" in failure(*build, stdin=saved.encode())
        warned(*build, "--quoting", "csv", stdin=saved.encode())
        warned("build", "-o", "from json", "--json-field", "item", stdin=as_json.encode())
        assert Path("from table").read_bytes() == Path("from json").read_bytes()


@pytest.mark.parametrize(
    ("saved", "column", "cause"),
    [
        (b"A title\n" + CSV, "link", 'no column "link"; its columns are "id", "URL", "note"'),
        (b"a;b\n1;2\n", 3, 'no column 3; its columns are "a", "b"'),
        (b"id:url\n1:a\n", "url", "--delimiter"),
        (b"Url,URL\n1,2\n", "url", "several columns"),
        (b"a;1,5\nb;2,5\n", 1, "give --delimiter"),
        (b'id,url\n1,a\n2,"b\n3,c\n', "url", "line 3: a quote is not closed"),
        (b'id,url\n1,"a\n2,b\n3,"c"\n', "url", "line 2: a quote is not closed"),
        (b'id,url\n1,"a\n2,"b', "url", "line 2: a quote is not closed"),
        (b"id,url\n1,a\n2,b?q=1,2\n", "url", "line 3: it has more cells"),
        (b"name,kind\na,ads\nb,spam\nc,ads\n", "spam", "below rows that look like data"),
        (CSV, 0, "a number from 1"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(saved, column, cause):
    assert cause in failure("build", "-o", "f", "--column", column, stdin=saved)
    assert names() == []


def test_open_quotes_take_bounded_time_and_memory():
    never_closed = b'a","\n' * 400_000
    assert "begin with a row" in failure(
        "dedupe", "--column", "url", stdin=never_closed, timeout=60
    )
    endless = b'url\n"' + b"a line\n" * 10_000_000
    assert "longer than 64 MiB" in failure("build", "-o", "f", "--column", "url", stdin=endless)


def test_rows_that_do_not_fit_are_reported():
    saved = b'id,url\n1,"a\nb"\n2,\n3\n4,https://example.org/?q=1,2\n5,c,,\n'
    output, warning = warned("dedupe", "--column", "url", "--skip-invalid", stdin=saved)
    assert output == b'id,url\n1,"a\nb"\n5,c,,\n'
    assert '2 records, the first on line 4, have no item in column "url"' in warning
    assert "1 record, on line 6, has a fault" in warning


def test_fields_comments_trimming_and_case():
    assert_items(HOSTS, HOSTS_OPTIONS, NAMES)
    assert_items(b"a:1\nb c:2\n", ["--field", 1, "--delimiter", ":"], ["a", "b c"])
    assert_items(b"1\ta b\n2\tc\n", ["--field", 2, "--delimiter", "tab"], ["a b", "c"])
    assert_items(b"// top\na // why\nhttp://b\n", ["--comment", "//"], ["a", "http://b"])
    assert_items(b"http://a/#top # why\n", ["--comment", "#"], ["http://a/#top"])
    commented = b'# "A feed\nid,url\n1,a # why "\n# 2,b\n3,"c #d" # why\n'
    assert_items(commented, ["--column", "url", "--comment", "#"], ["a", "c #d"])
    mixed = " A\t\n\u00a0a\x0b\n  \nÉCOLE \nécole\n".encode() + b"\xe9A \n\xe9a\n"
    assert (
        tool("dedupe", "--trim", "--lowercase", stdin=mixed)
        == " A\t\nÉCOLE \n".encode() + b"\xe9A \n"
    )
    assert (
        "1 record, on line 2, has no item in field 2"
        in warned("dedupe", "--field", 2, stdin=b"a b\nc\n")[1]
    )


def test_json_members():
    objects = [
        rb'{"a": {"b": "caf\u00e9 \"x\""}, "b": "other"}',
        b'{"a": {"b": 12345678901234567890123}}',
        b'{"a.b": true}',
    ]
    items = ['café "x"', "12345678901234567890123", "true"]
    assert_items(b"\r\n".join(objects), ["--json-field", "a.b"], items)
    lacking = b'{"a": 1}\n{"a": {"b": null}}\n{"a": {"b": [1]}}\n'
    output, warning = warned("dedupe", "--json-field", "a.b", stdin=objects[2] + b"\n" + lacking)
    assert output == objects[2] + b"\n" and "3 records, the first on line 2" in warning
    for broken in (b'{"a": 1}\n{"a": ', b"{}\n[1]\n", b'{}\n{"a":' + b"[" * 100_000):
        message = failure("build", "-o", "g", "--json-field", "a", stdin=broken)
        assert "line 2: it is not a JSON object" in message


MISREAD = {
    "--match address": HOSTS,
    "--field or --column": b"# address count\n192.0.2.1\t7\n192.0.2.2\t5\n",
    "--field picks": b"192.0.2.1 # a scanner\n192.0.2.2 # another\n",
    "--column picks": CSV,
    "--column reads": b'https://a.example/\n"https://b.example/?q=1,2"\nhttps://c.example/\n',
    "--delimiter '|'": b"a|1\nb|2\n",
    "--field 1 --delimiter :": b"00A1B2C3D4E5F60718293A4B5C6D7E8F90A1B2C3:12\r\n",
    "--json-field": b'{"url": "a", "id": 1}\n',
    "--trim": LINES + b"late.example \n",
    "--comment '#' drops": b"# A list\na.example\n",
    "not UTF-8": LINES + "https://a.example/naïve\n".encode("cp1252"),
    "NFD": "https://a.example/nai\u0308ve\n".encode(),
    "blanks around it": b"a\n  c\nb\n",
}
RULES = {
    "no address within": LINES + b"10.0.0.0/8\n",
    "address ranges": b"2001:db8::/32\n192.0.2.1-192.0.2.9\n",
    "ad-block rules": b"! Title: rules\n||ads.example^\n||tracker.example^$third-party\n",
    "wildcards": b"*.ads.example\n",
}


@pytest.mark.parametrize("advice", MISREAD)
def test_a_list_that_would_match_nothing_is_warned_of_once(advice):
    Path("feed").write_bytes(MISREAD[advice])
    for args in (["build", "-o", "f"], ["add", "g"], ["filter", "f"]):
        warning = warned(*args, "feed")[1]
        assert warning.startswith("rustbloom: warning: feed: ") and warning.count(advice) == 1
        tool(*args, "feed", "--whole-lines")
    tool("dedupe", "feed")


@pytest.mark.parametrize("advice", RULES)
def test_rules_are_refused_as_plain_entries_and_warned_of_as_questions(advice):
    Path("feed").write_bytes(RULES[advice])
    assert "--match address" in failure("build", "-o", "f", "feed")
    tool("build", "-o", "f", "feed", "--whole-lines")
    assert warned("filter", "f", "feed")[1].count(advice) == 1


def test_picked_items_are_warned_of_too():
    build = ["build", "-o", "f"]
    assert "ranges" in failure(*build, "--field", 1, stdin=b"192.0.2.0/24 ; listed\n")
    tool(*build, "--field", 1, "--whole-lines", stdin=b"192.0.2.0/24 ; listed\n")
    assert "--trim" in warned(*build, "--column", "b", stdin=b"a,b\n1, 2\n")[1]
    assert "after a blank" in warned(*build, *HOSTS_OPTIONS, stdin=b"0.0.0.0 a.example#why\n")[1]


@pytest.mark.parametrize(
    "clean",
    [
        b"https://a.example/?q=1,2\nhttps://b.example/8\nhttps://c.example/#top\n",
        b"192.0.2.1\n2001:db8::1\n192.0.2.1:8080\n",
        b"Ada Byron\nuser@example.org\n2026/12\n555-0100\n",
        b"#fff\n#abc\n",
    ],
)
def test_a_clean_list_is_not_warned_of(clean):
    assert_items(clean, [], clean.decode().splitlines())
