"""The dupefilter by itself, driven as a scheduler drives it."""

import subprocess
import sys
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.statscollectors import StatsCollector
from scrapy.utils.request import RequestFingerprinter

from harness.lossy import LossyProxy
from harness.server import ROOT
from rustbloom import Error, Filter
from rustbloom.scrapy import DupeFilter
from support import FULL, fields, linux_only
from tool_support import names

pytestmark = pytest.mark.any_server

REQUESTS = [Request(f"https://example.org/{page}") for page in range(100)]


def dupefilter(url, *, scrapy_redis=False, **settings):
    crawler = Crawler(Spider, {"RUSTBLOOM_URL": url} | settings)
    crawler.spider = Spider.from_crawler(crawler, "site")
    crawler.request_fingerprinter = RequestFingerprinter()
    crawler.stats = StatsCollector(crawler)
    crawler.engine = SimpleNamespace(running=False)
    if scrapy_redis:
        return DupeFilter.from_spider(crawler.spider)
    return DupeFilter.from_crawler(crawler)


@pytest.fixture
def url(server):
    return f"unix://{server.socket}"


def count_new(seen):
    return sum(not seen.request_seen(it) for it in REQUESTS)


def finish(seen):
    """How many requests a whole crawl makes."""
    count = count_new(seen)
    seen.close("finished")
    return count


def test_a_crawl_that_runs_as_often_as_revisit_says_gets_every_page_each_time(url):
    """Each crawl takes most of the period, so its marks must date from its start."""
    period, next_start = 8 if FULL else 2, 0
    for _ in range(4 if FULL else 2):
        time.sleep(max(0, next_start - time.monotonic()))
        seen = dupefilter(url, RUSTBLOOM_REVISIT=f"{period}s")
        next_start = time.monotonic() + period
        assert count_new(seen) == 100
        time.sleep(0.6 * period)
        seen.close("finished")
    assert Filter.from_url(url, "site:seen").stats().window.seconds == period * 3 // 4


@pytest.mark.parametrize("week", ["7d", "1w", "168h", 604_800, "604800", timedelta(days=7)])
def test_revisit_remembers_a_crawl(url, server, week):
    assert [finish(dupefilter(url, RUSTBLOOM_REVISIT=week)) for _ in range(2)] == [100, 0]
    assert fields(server("BF.STATS", "site:seen"))["window"] == 453_600


def test_pages_come_due_for_a_spider_that_never_closes(url):
    seen = dupefilter(url, RUSTBLOOM_WINDOW=1)
    assert count_new(seen) == 100
    time.sleep(1)
    assert count_new(seen) == 100


@pytest.mark.parametrize("scrapy_redis", [False, True])
@pytest.mark.parametrize(
    "change", [{"RUSTBLOOM_WINDOW": 61}, {"RUSTBLOOM_SHARDS": 3}, {"RUSTBLOOM_SHARDS": 1}]
)
@pytest.mark.parametrize("shards", [0, 2])
def test_changed_settings_need_a_flush(url, shards, change, scrapy_redis):
    settings = {"RUSTBLOOM_WINDOW": 60, "RUSTBLOOM_SHARDS": shards, "scrapy_redis": scrapy_redis}
    finish(dupefilter(url, **settings))
    with pytest.raises(Error, match="run once with SCHEDULER_FLUSH_ON_START"):
        dupefilter(url, **settings | change)
    assert finish(dupefilter(url, **settings)) == 0
    assert finish(dupefilter(url, **settings | change, SCHEDULER_FLUSH_ON_START=True)) == 100
    assert finish(dupefilter(url, **settings | change)) == 0


@pytest.mark.parametrize("scrapy_redis", [False, True])
@pytest.mark.parametrize("lost", [["k"], ["k:1"], ["k", "k:0"], ["k", "k:0", "k:1"]])
def test_a_filter_that_is_lost_comes_back_as_it_was(url, server, caplog, lost, scrapy_redis):
    Filter.from_url(url, "k").create(1000, 1e-9, window=600, shards=2)
    seen = dupefilter(url, RUSTBLOOM_KEY="k", scrapy_redis=scrapy_redis)
    server("DEL", *lost)
    assert finish(seen) == 100 and "has been made again" in caplog.text
    stats = Filter.from_url(url, "k").stats()
    assert (stats.items, stats.window.seconds, stats.shards) == (100, 600, 2)


@pytest.mark.parametrize("lost", ["k:0", "k:1"])
def test_a_shard_that_is_lost_between_crawls_gets_the_window_of_the_others(url, server, lost):
    Filter.from_url(url, "k").create(1000, window=600, shards=2)
    server("DEL", lost)
    with pytest.raises(Error, match="is 600, and the settings ask for 60"):
        dupefilter(url, RUSTBLOOM_KEY="k", RUSTBLOOM_WINDOW=60)
    server("DEL", lost)
    finish(dupefilter(url, RUSTBLOOM_KEY="k"))
    assert [fields(server("BF.STATS", key))["window"] for key in ("k:0", "k:1")] == [600, 600]


@pytest.mark.parametrize("lost", ["site:seen", "site:seen:0"])
@pytest.mark.parametrize("flush", [False, True])
def test_a_crawl_starts_on_what_is_left_of_a_set(url, server, lost, flush):
    finish(dupefilter(url, RUSTBLOOM_SHARDS=2))
    forgotten = server("BF.CARD", lost) if lost.endswith("0") else 0
    server("DEL", lost)
    seen = dupefilter(url, RUSTBLOOM_SHARDS=2, SCHEDULER_FLUSH_ON_START=flush)
    assert finish(seen) == (100 if flush else forgotten)


def test_a_mark_whose_reply_was_lost_counts_as_new(server):
    with LossyProxy(server) as proxy:
        seen = dupefilter(f"redis://127.0.0.1:{proxy.port}", scrapy_redis=True)
        proxy.lose_reply("BF.BULKADD", "drop")
        assert [count_new(seen), count_new(seen), proxy.losses] == [100, 0, 1]


def test_a_server_that_takes_no_writes_changes_the_reason_for_closing(url, server):
    seen = dupefilter(url, RUSTBLOOM_TIMEOUT=0)
    server("CONFIG", "SET", "maxmemory", 1)
    assert count_new(seen) == 100
    with pytest.raises(CloseSpider) as raised:
        seen.spider_idle()
    assert raised.value.reason == "rustbloom_unavailable"


def test_a_full_disk_drops_no_request_and_leaves_no_marks(url, tmp_path, caplog):
    seen = dupefilter(url, JOBDIR=tmp_path)
    seen.marks.database.execute("PRAGMA max_page_count = 3")
    assert not any(seen.request_seen(Request(f"https://example.org/{it}")) for it in range(500))
    assert "disk is full" in caplog.text
    seen.close("rustbloom_unavailable")
    assert list(tmp_path.iterdir()) == []


def test_only_a_clean_pause_keeps_a_jobs_marks(url, tmp_path):
    def run(reason, in_memory=0):
        seen = dupefilter(url, JOBDIR=tmp_path)
        count = count_new(seen)
        seen.crawler.stats.set_value("scheduler/enqueued/memory", in_memory)
        seen.close(reason) if reason else seen.marks.database.commit()
        return count

    assert [run("shutdown"), run("shutdown"), run(None)] == [100, 0, 0]
    assert [run("shutdown", in_memory=1), run("shutdown")] == [100, 100]


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"RUSTBLOOM_WINDOW": "a week"}, "RUSTBLOOM_WINDOW is seconds"),
        ({"RUSTBLOOM_WINDOW": -5}, "RUSTBLOOM_WINDOW is seconds"),
        ({"RUSTBLOOM_REVISIT": 1}, "at least 2 seconds"),
        ({"RUSTBLOOM_REVISIT": 60, "RUSTBLOOM_WINDOW": 60}, "not both"),
        ({"RUSTBLOOM_SHARDS": -1}, "RUSTBLOOM_SHARDS"),
        ({"RUSTBLOOM_CAPACITY": 0}, "RUSTBLOOM_CAPACITY"),
        ({"RUSTBLOOM_CLUSTER": True, "RUSTBLOOM_SENTINELS": "127.0.0.1:1"}, "not both"),
    ],
)
def test_bad_settings_change_nothing(url, server, settings, fault):
    with pytest.raises(ValueError, match=fault):
        dupefilter(url, **settings)
    assert names(server) == []


def test_other_data_is_left_alone(url, server):
    server("SADD", "set", "a")
    server("SET", "shards:1", "a")
    server("CF.ADD", "cuckoo", "a")
    for key, shards in {"set": 0, "shards": 2, "cuckoo": 0}.items():
        with pytest.raises(Error, match="set RUSTBLOOM_KEY to another key"):
            dupefilter(url, RUSTBLOOM_KEY=key, RUSTBLOOM_SHARDS=shards)
    assert names(server) == ["cuckoo", "set", "shards:1"]


MEMORY = """
import hashlib, re, sys
from scrapy import Request
from test_scrapy_dupefilter import FULL, dupefilter

seen, count = dupefilter(sys.argv[1]), int(sys.argv[2])
for page in range(count):
    if FULL:
        assert not seen.request_seen(Request(f"https://example.org/{page}"))
    else:
        seen.marks.add(hashlib.sha1(b"%d" % page).digest())
seen.close("finished")
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@linux_only
def test_the_crawlers_memory_does_not_grow_with_the_pages_seen(start):
    def peak_kb(count):
        server = start()
        argv = [sys.executable, "-c", MEMORY, f"unix://{server.socket}", str(count)]
        peak = int(subprocess.check_output(argv, cwd=ROOT / "integration"))
        assert server("BF.CARD", "site:seen") >= count - 5
        return peak

    few, many = (100_000, 1_000_000) if FULL else (60_000, 240_000)
    low, high = peak_kb(few), peak_kb(many)
    print(f"peak kB: {low} at {few}, {high} at {many}")
    # In the small form, that is half of the added fingerprints' bare bytes.
    assert high - low < 1800
