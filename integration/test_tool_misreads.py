"""Files that a lenient reader misreads in silence. Each gives its items, or an error with a way on."""

import gzip
import json
import lzma
import random
from collections import Counter
from pathlib import Path

import pytest

from support import tool
from tool_support import EXACT, SAMPLES, failure, in_a_scratch_folder, remote, warned  # noqa: F401

pytestmark = pytest.mark.any_server


def sample(name):
    return SAMPLES / "misread" / name


def counts(*args, **options):
    rows = (line.split("\t", 1) for line in tool("top", *args, **options).decode().splitlines())
    return {item: float(count) for count, item in rows}


def median(*args, **options):
    return json.loads(tool("quantiles", "--json", *args, **options))["p50"]


def test_a_lone_quote_does_not_join_rows():
    job = [sample("tsv-quotes.tsv"), "--column", "id"]
    message = failure("top", *job)
    assert "line 2" in message and "--field" in message and "--quoting none" in message
    assert counts(*job, "--quoting", "none") == dict.fromkeys("12345", 1)


def test_a_header_in_a_comment_names_the_columns():
    log, column = sample("commented-header.log"), ["--column", "cs-uri-stem"]
    zeek = log.read_bytes().replace(b"#Fields:", b"#fields").replace(b" ", b"\t")
    for comment in ([], ["--comment", "#"]):
        assert counts(log, *column, "--delimiter", " ", *comment) == {"/home": 2}
        assert counts(*column, *comment, stdin=zeek + b"#close\tnow\n") == {"/home": 2}
        feed = sample("commented-header.csv")
        assert counts(feed, "--column", "host", *comment) == {"bad.example": 1}
    changed = log.read_bytes() + b"#Fields: cs-uri-stem date\n/other 2026-01-03\n"
    assert "line 5: the log changes" in failure("top", *column, "--delimiter", " ", stdin=changed)


@pytest.mark.parametrize(
    ("name", "column", "mark", "expected"),
    [
        ("local-numbers.csv", "einwohner", ",", 1200),
        ("local-numbers.csv", "temp", ",", 13.6),
        ("local-numbers-us.csv", "total", ".", 1158),
    ],
)
def test_a_decimal_mark_is_not_guessed(name, column, mark, expected):
    job = [sample(name), "--column", column]
    assert "--decimal" in failure("quantiles", *job)
    assert "--decimal" in failure("quantiles", *job, "--skip-invalid")
    assert median(*job, "--decimal", mark) == expected


def test_plain_decimals_need_no_option():
    assert median(stdin=b"1.200\n2.500\n3.100\n") == 2.5
    assert median(stdin=b"1.200\n5\n0.25\n") == 1.2
    assert median("--json-field", "a", stdin=b'{"a":1.200}\n{"a":1}\n{"a":2}\n') == 1.2
    assert "does not fit" in failure("quantiles", "--decimal", ",", stdin=b"1,5\n2.5\n")


def test_invalid_records_are_passed_over_only_on_request():
    for job, text, start in [
        (["quantiles"], b"1\n12 ms\n3\n", b"count\t2\n"),
        (["top", "--json-field", "path"], sample("mixed-json.log").read_bytes(), b"2\t/a\n"),
    ]:
        message = failure(*job, stdin=text)
        assert "line 2" in message and "--skip-invalid" in message
        output, warning = warned(*job, "--skip-invalid", stdin=text)
        assert output.startswith(start) and "1 record, on line 2" in warning
    output, warning = warned("quantiles", "--column", "b", stdin=b"a,b\n1,\n2,NA\n3,null\n4,7\n")
    assert output.startswith(b"count\t1\n") and "3 records" in warning


def test_a_single_column_keeps_its_commas():
    column, expected = sample("one-column.csv"), {"1,5": 1, "2,25": 1, "30,75": 1}
    assert "--delimiter" in failure("top", column, "--column", 1, "--header")
    assert counts(column, "--column", 1, "--header", "--delimiter", "tab") == expected
    assert counts(column, "--column", "ms") == expected


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("inner-bom.txt", [], {"one.example": 1, "two.example": 1}),
        ("space-quote.csv", ["--column", "host", "--trim"], {"bad.example": 1}),
        ("bar-table.txt", ["--column", "state"], {"MA": 1, "NC": 1}),
        ("cr-lines.txt", [], {"a": 2, "b": 1}),
        ("long-window.zst", [], {"a": 2, "b": 1}),
        (
            "quoted-log-field.log",
            ["--field", 6, "--delimiter", '"'],
            {"Probe 1.0": 2, "Cut (he": 1},
        ),
        ("json-array.log", ["--json-field", "headers.User-Agent.0"], {"probe/1": 1}),
    ],
)
def test_files_that_need_no_further_option(name, options, expected):
    assert counts(sample(name), *options) == expected
    tool("build", sample(name), *options, "-o", "f", *EXACT)
    assert tool("check", "f", *expected).decode().splitlines() == list(expected)


def test_a_legacy_encoding_is_named():
    job = [sample("legacy-header.csv"), "--column", "Empfänger"]
    assert "--encoding" in failure("top", *job)
    assert counts(*job, "--encoding", "windows-1252") == {"Laden": 1}
    for encoding in ("shift_jis", "utf-16le"):
        assert counts("--encoding", encoding, stdin="a 東京\n".encode(encoding)) == {"a 東京": 1}


def test_archives_with_padding_or_a_skippable_frame():
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0size"
    for archive in (
        gzip.compress(b"a\n") + gzip.compress(b"b\na\n") + bytes(1000),
        skippable + sample("long-window.zst").read_bytes(),
        lzma.compress(b"a\nb\na\n", lzma.FORMAT_ALONE),
    ):
        assert tool("dedupe", stdin=archive) == b"a\nb\n"
    garbage = gzip.compress(b"a\n") + bytes(10) + b"more"
    assert "gzip" in failure("build", "-o", "f", stdin=garbage)


def test_rows_of_other_columns_are_not_printed_under_one_header():
    files = [sample(f"column-order-{number}.csv") for number in (1, 2)]
    done = tool("dedupe", *files, "--column", "email", check=False)
    assert (done.returncode, done.stdout) == (1, files[0].read_bytes())
    assert b"different headers" in done.stderr
    assert counts(*files, "--column", "email") == {"a@x.example": 1, "b@x.example": 1}


@pytest.mark.parametrize(
    ("options", "header", "found", "lacking"),
    [
        (["--column", "b"], b"a,b\n", b"1,x\n", b"2,\n3\n"),
        (["--field", 2], b"", b"1 x\n", b"2\n"),
        (["--json-field", "b"], b"", b'{"b":"x"}\n', b'{"b":null}\n{}\n'),
    ],
)
def test_a_record_that_lacks_its_item_is_among_those_not_found(
    server, options, header, found, lacking
):
    Path("list").write_bytes(b"x\n")
    tool("build", "list", "-o", "f", *EXACT)
    server("BF.MADD", "k", "x", "")
    text = header + found + lacking
    for job in (
        ["filter", "f"],
        ["filter", "k", *remote(server)],
        ["common", "list", "-", "--first-whole-lines"],
    ):
        assert warned(*job, *options, stdin=text)[0] == header + found
        output, warning = warned(*job, *options, "--invert", stdin=text)
        assert output == header + lacking and "count as not found" in warning
        assert int(warned(*job, *options, "-v", "-c", stdin=text)[0]) == lacking.count(b"\n")


def test_weights_are_summed_however_the_records_are_written():
    draw = random.Random(4)
    records = [(f"client{draw.randrange(50)}", draw.randrange(10**10)) for _ in range(40_000)]
    sums = Counter()
    for client, size in records:
        sums[client] += size
    for options, header, form in [
        (["--column", "client", "--weight", "bytes"], "bytes,client\n", "{1},{0}\n"),
        (["--column", 1, "--weight", 2, "--decimal", "."], "", '{0};"{1:,}"\n'),
        (["--field", 1, "--weight", 3], "", "{0} - {1}\n"),
        (["--json-field", "c", "--weight", "n.0"], "", '{{"c":"{0}","n":[{1}]}}\n'),
    ]:
        text = header + "".join(form.format(*it) for it in records)
        assert list(counts(*options, stdin=text.encode()).items()) == sums.most_common(10)


def test_weights_that_are_fractions_missing_or_wrong():
    job = ["top", "--field", 1, "--weight", 2]
    output, warning = warned(*job, stdin=b"a 0.1\na 0.2\nb -\nc 2\n")
    assert output == b"2\tc\n0.3\ta\n0\tb\n" and "on line 3, has no weight" in warning
    assert json.loads(tool(*job, "--json", stdin=b"a 1.5\nb 2\n"))["total"] == 3.5
    for text, cause in [
        (b"a -1\n", "from 0"),
        (b"a x\n", "--skip-invalid"),
        (b"a 1e308\n" * 2, "add up"),
    ]:
        assert cause in failure(*job, stdin=text)
    assert "--column" in failure("top", "--weight", 2)
    assert "number of a field" in failure("top", "--field", 1, "--weight", "bytes")
    assert 'no column "c"' in failure("top", "--column", "a", "--weight", "c", stdin=b"a,b\n1,2\n")


def test_a_heavy_item_survives_many_light_ones():
    light = b"".join(b"%d 0.5\n" % it for it in range(400_000))
    done = tool("top", "--field", 1, "--weight", 2, "-k", 1, stdin=b"a 40\n" + light + b"a 2\n")
    assert done == b"42\ta\n"
