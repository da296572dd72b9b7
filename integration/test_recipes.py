"""The recipes, and the examples that they show."""

import gzip
import os
import re
import subprocess
import sys
import time

import pytest

from harness.server import ROOT, program
from support import TOOL, example, fields
from tool_support import cluster

pytestmark = pytest.mark.any_server

EXAMPLES = ROOT / "examples"
RECIPES = ROOT / "docs/recipes"


@pytest.fixture
def run(server):
    url = f"unix://{server.socket}"
    return lambda name: subprocess.check_output([sys.executable, EXAMPLES / name, url], text=True)


def test_crawler(run):
    assert run("crawler.py") == "fetch /\nfetch /a\nfetch /b\nfetch /c\n"
    assert run("crawler.py") == ""


def test_blocklist(run, server):
    assert run("blocklist.py").split()[2::3] == ["blocked", "blocked", "allowed"]
    assert server("KEYS", "*") == [b"blocked"]


def test_cache_misses(run):
    _, found, queries = (int(part.split()[0]) for part in run("cache_misses.py").split(", "))
    assert found == 999 <= queries < 1010


def test_hot_items(run):
    assert run("hot_items.py").split()[::2] == ["/page/1", "/page/2", "/page/3"]


def test_exact_bitmap(run):
    assert (
        run("exact_bitmap.py") == "sorted: 2120000 5550100 5550199 9990001\nonce: 2120000 9990001\n"
    )


def follow(recipe, folder, **variables):
    """Runs a recipe's shell blocks as they stand in its page."""
    script = "".join(re.findall(r"```sh\n(.*?)```", (RECIPES / recipe).read_text(), re.DOTALL))
    return run_script(script, folder, **variables)


def run_script(script, folder, **variables):
    environment = os.environ | {"PATH": f"{folder}:{TOOL.parent}:{os.environ['PATH']}"} | variables
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def follow_with_cli(recipe, folder, server):
    """Gives the words that it printed."""
    cli = folder / "redis-cli"
    cli.write_text(
        f'#!/bin/sh\nexec {program().removesuffix("-server")}-cli -p {server.port} "$@"\n'
    )
    cli.chmod(0o755)
    return follow(recipe, folder, RUSTBLOOM_SERVER=f"redis://127.0.0.1:{server.port}").split()


def test_blocklist_page(tmp_path, start):
    hosts = "# A feed\n" + "".join(f"0.0.0.0 ads-{number}.example\n" for number in range(2000))
    (tmp_path / "hosts.gz").write_bytes(gzip.compress(hosts.encode()))
    for name, text in {
        "adblock.txt": "! Title: rules\n||tracker.example^\n@@||ok.tracker.example^\n",
        "drop.txt": "; Ranges\n192.0.2.0/24 ; SBL1\n",
        "reported.txt": "",
        "allowed.txt": "192.0.2.9\n",
        "access.log": "192.0.2.7 GET\n192.0.2.9 GET\n198.51.100.1 GET\n",
    }.items():
        (tmp_path / name).write_text(text)
    printed = follow_with_cli("blocklist.md", tmp_path, server := start(tcp=True))
    assert " ".join(printed) == (
        "1 192.0.2.7 GET shop.ads-7.example excepted shop.ads-7.example"
        " phish.example listed phish.example"
    )
    # The next day's build keeps the changes.
    refresh = re.findall(r"```sh\n(.*?)```", (RECIPES / "blocklist.md").read_text(), re.DOTALL)[0]
    run_script(refresh, tmp_path, RUSTBLOOM_SERVER=f"redis://127.0.0.1:{server.port}")
    asked = ["phish.example", "a.tracker.example", "shop.ads-7.example", "ok.tracker.example"]
    assert (server("BF.MEXISTS", "blocked", *asked), server("DBSIZE")) == ([1, 1, 0, 0], 1)


def test_trending_page(start, tmp_path):
    printed = follow_with_cli("trending.md", tmp_path, server := start(tcp=True))
    assert " ".join(printed) == "OK /page/1 2 /page/7 1 OK OK /page/7 41 /page/1 2"
    server("TOPK.ADVANCE", "trending:world", int(1000 * time.time()) + 75 * 60_000 + 1)
    assert server("TOPK.LIST", "trending:world") == []


def test_rate_limit_page(start, tmp_path):
    assert follow_with_cli("rate-limit.md", tmp_path, server := start(tcp=True)) == ["OK", "1", "2"]
    assert round(fields(server("CMS.STATS", "requests"))["bytes"] / 1e6) == 41
    server("CMS.ADVANCE", "requests", int(1000 * time.time()) + 70_001)
    assert server("CMS.INCRBY", "requests", "192.0.2.17", 1) == [1]


def test_cluster_p99_page(start, tmp_path):
    nodes = cluster(start, 3)
    assert follow_with_cli("cluster-p99.md", tmp_path, nodes[0]) == ["OK"] * 5 + ["14", "950"]
    assert sum(node("DBSIZE") > 0 for node in nodes) > 1


def test_crawler_page(server, tmp_path):
    (tmp_path / "fetch").write_text('#!/bin/sh\necho "fetch $1"\n')
    (tmp_path / "fetch").chmod(0o755)
    url = f"unix://{server.socket}"
    for links, fetched in {
        "/a\n/b\n/a\n": "fetch /a\nfetch /b\n",
        "/b\n/c\n": "fetch /c\n",
    }.items():
        (tmp_path / "links.txt").write_text(links)
        assert follow("crawler.md", tmp_path, RUSTBLOOM_SERVER=url) == 2 * fetched


def test_common_lines_page(tmp_path):
    first, second = range(10**14, 10**14 + 200_000), range(10**14 + 400_000, 10**14 + 150_000, -1)
    (tmp_path / "first.txt").write_text("".join(f"{it}\n" for it in first))
    (tmp_path / "second.txt.gz").write_bytes(
        gzip.compress(b"".join(b"%d\n" % it for it in second), 1)
    )
    (tmp_path / "customers.csv").write_text("name,Email\nAda,Ada@example.org\n")
    (tmp_path / "orders.csv").write_text("email,sum\nbob@example.org,5\nada@example.org,7\n")
    assert follow("common-lines.md", tmp_path) == "email,sum\nada@example.org,7\n"
    common = [it for it in second if it in first]
    assert list(map(int, (tmp_path / "common.txt").read_text().split())) == common
    probable = set(map(int, (tmp_path / "probable.txt").read_text().split()))
    assert set(common) <= probable and len(probable) - len(common) < 40


def test_skip_files():
    assert example("skip_files") == (
        b"user1234: 1522756 after opening 1 of 20 files\nnobody: missing after opening 0 of 20 files\n"
    )


def page_examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_python_page(server):
    code = page_examples("python.md")[0]
    exec(code.replace("Redis()", f"Redis(unix_socket_path='{server.socket}')"))
    assert server("DBSIZE") == 13


def test_local_page(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "".join(page_examples("local.md"))
    exec(code.replace("Redis()", f"Redis(unix_socket_path='{server.socket}')"))
    assert server("BF.EXISTS", "seen", "https://example.org/") == 1
