"""The examples that the recipes show."""

import os
import subprocess
import sys

import pytest

from harness.server import ROOT
from support import TOOL

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run(server):
    url = f"unix://{server.socket}"
    return lambda name: subprocess.check_output([sys.executable, EXAMPLES / name, url], text=True)


def test_crawler(run):
    assert run("crawler.py") == "fetch /\nfetch /a\nfetch /b\nfetch /c\n"
    assert run("crawler.py") == ""


def test_blocklist(run, server):
    assert run("blocklist.py") == "bad host blocked: True\npartners blocked: 0\n"
    assert 0 < server("SCARD", "allowed") < 25


def test_cache_misses(run):
    _, found, queries = (int(part.split()[0]) for part in run("cache_misses.py").split(", "))
    assert found == 999 <= queries < 1010


def test_hot_items(run):
    assert run("hot_items.py").split()[::2] == ["/page/1", "/page/2", "/page/3"]


def test_exact_bitmap(run):
    assert (
        run("exact_bitmap.py") == "sorted: 2120000 5550100 5550199 9990001\nonce: 2120000 9990001\n"
    )


def test_common_lines(tmp_path):
    first, second = range(10**14, 10**14 + 200_000), range(10**14 + 150_000, 10**14 + 400_000)
    for name, ids in {"first": first, "second": second}.items():
        (tmp_path / name).write_text("".join(f"{it}\n" for it in ids))
    environment = os.environ | {"PATH": f"{TOOL.parent}:{os.environ['PATH']}"}
    argv = [EXAMPLES / "common_lines.sh", "first", "second"]
    printed = set(map(int, subprocess.check_output(argv, cwd=tmp_path, env=environment).split()))
    common = set(first) & set(second)
    assert common <= printed and len(printed - common) < 40


def test_skip_files():
    argv = ["cargo", "run", "-q", "--no-default-features", "--target-dir", "target/core"]
    assert subprocess.check_output([*argv, "--example", "skip_files"], cwd=ROOT, text=True) == (
        "user1234: 1522756 after opening 1 of 20 files\nnobody: missing after opening 0 of 20 files\n"
    )
