"""Real crawls of a local site, with the dupefilter switched on by settings alone."""

import shutil
import signal
import subprocess
import threading
import time

import pytest

from crawl_support import MIDWAY, ONCE, PAGES, crawl, missed  # noqa: F401
from harness.cluster import NODE_ARGS, attach, form
from harness.lossy import LossyProxy
from harness.sentinel import SERVICE, sentinel
from rustbloom import Filter
from support import FULL, FUTURE_MS, full_only
from tool_support import cluster

pytestmark = pytest.mark.any_server

# ruff: noqa: F811

WEEK = 7 * 86_400
OWN_FILTER = {"DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter"}
kill = subprocess.Popen.kill


def ctrl_c(process):
    process.send_signal(signal.SIGINT)


def on(server):
    return {"RUSTBLOOM_URL": f"unix://{server.socket}", "RUSTBLOOM_WINDOW": WEEK}


def shared_queue(server):
    url = f"redis://127.0.0.1:{server.port}"
    return {"SCHEDULER": "scrapy_redis.scheduler.Scheduler", "REDIS_URL": url}


def in_full(*values):
    return pytest.param(*values, marks=full_only)


@pytest.fixture
def later():
    """Does something after some seconds, and before the test ends."""
    timers = []

    def later(seconds, action):
        timers.append(threading.Timer(seconds, action))
        timers[-1].start()

    later.wait = lambda: [timer.join() for timer in timers]
    yield later
    later.wait()


def test_each_page_is_fetched_once_until_its_window_has_passed(crawl, server):
    settings = on(server) | {"RUSTBLOOM_WINDOW": 60 if FULL else 600}
    if not FULL:
        # Only a filter that is far ahead already lets a client move its time on.
        server("BF.INSERT", "site:seen", "WINDOW", 600, "ERROR", 1e-6, "AT", FUTURE_MS, "ITEMS", 0)
    first = crawl(**settings)
    assert first.is_clean and first.fetched == ONCE and "WARNING" not in first.log
    assert server("KEYS", "*") == [b"site:seen"]
    second = crawl(**settings)
    assert second.is_clean and second.fetched == {}
    assert "'response_received_count': 1," in second.log
    if FULL:
        time.sleep(75)
    else:
        server("BF.INSERT", "site:seen", "AT", FUTURE_MS + 750_000, "ITEMS", 1)
    assert crawl(**settings).fetched == ONCE


@pytest.mark.parametrize(
    ("stop", "has_job_dir"),
    [(ctrl_c, False), (kill, False), (ctrl_c, True), (kill, True)],
    ids=["ctrl-c", "kill", "ctrl-c jobdir", "kill jobdir"],
)
def test_a_crawl_that_is_cut_off_loses_no_page(crawl, server, tmp_path, stop, has_job_dir):
    settings = on(server) | ({"JOBDIR": tmp_path / "job"} if has_job_dir else {})
    first = crawl(midway=stop, **settings)
    assert first.reason != "finished" and MIDWAY <= len(first.fetched) < PAGES
    if has_job_dir and stop is kill:
        # Scrapy cannot read a queue that it did not close. Our own file stays.
        shutil.rmtree(tmp_path / "job/requests.queue")
    second = crawl(**settings)
    assert second.is_clean and missed(first, second) == 0
    if has_job_dir and stop is ctrl_c:
        assert first.fetched + second.fetched == ONCE
    assert server("BF.CARD", "site:seen") == PAGES
    assert list(tmp_path.glob("job/rustbloom*")) == []


@full_only
def test_a_job_that_is_paused_and_then_killed_loses_no_page(crawl, server, tmp_path):
    settings = on(server) | {"JOBDIR": tmp_path / "job"}
    runs = [crawl(midway=stop, **settings) for stop in (ctrl_c, kill)]
    shutil.rmtree(tmp_path / "job")
    assert missed(*runs, crawl(**settings)) == 0


@full_only
def test_a_job_whose_requests_cannot_be_saved_loses_no_page(crawl, server, tmp_path):
    settings = on(server) | {"JOBDIR": tmp_path / "job", "UNSERIALIZABLE": True}
    assert missed(crawl(midway=ctrl_c, **settings), crawl(**settings)) == 0


def restart(server, later):
    server.kill()
    later(2 if FULL else 0.5, server.start)


def stall(server, later):
    server.process.send_signal(signal.SIGSTOP)
    later(12 if FULL else 1, lambda: server.process.send_signal(signal.SIGCONT))


def run_out_of_memory(server, later):
    server("CONFIG", "SET", "maxmemory", 1)
    later(30 if FULL else 1.5, lambda: server("CONFIG", "SET", "maxmemory", 0))


def delete(key):
    return lambda server, _: server("DEL", key)


@pytest.mark.parametrize(
    ("fault", "shards", "is_lost"),
    [
        pytest.param(restart, 0, True, id="restart"),
        pytest.param(stall, 0, False, id="stall"),
        pytest.param(run_out_of_memory, 0, False, id="oom"),
        pytest.param(delete("site:seen:1"), 3, True, id="shard"),
        pytest.param(delete("site:seen"), 0, True, id="key", marks=full_only),
        pytest.param(delete("site:seen"), 3, True, id="description", marks=full_only),
        pytest.param(restart, 3, True, id="restart with shards", marks=full_only),
    ],
)
def test_a_crawl_outlasts_a_fault_of_the_server(crawl, server, later, fault, shards, is_lost):
    settings = on(server) | {"RUSTBLOOM_SHARDS": shards}
    if not FULL:
        settings["RUSTBLOOM_URL"] += "?socket_timeout=0.4"
    run = crawl(midway=lambda _: fault(server, later), **settings)
    assert run.is_clean and run.fetched == ONCE, run.log
    assert ("has been made again" in run.log) == is_lost
    stats = Filter.from_url(f"unix://{server.socket}", "site:seen").stats()
    assert (stats.items, stats.window.days, stats.shards) == (PAGES, 7, shards or None)


@pytest.mark.parametrize("fault", ["down", in_full("out of memory")])
def test_a_crawl_gives_up_with_a_reason_of_its_own(crawl, server, tmp_path, fault):
    def midway(_):
        server.kill() if fault == "down" else server("CONFIG", "SET", "maxmemory", 1)

    settings = on(server) | {"RUSTBLOOM_TIMEOUT": 0.5, "JOBDIR": tmp_path / "job"}
    first = crawl(midway=midway, **settings)
    assert first.reason == "rustbloom_unavailable" and "Traceback" not in first.log
    server.restart()
    second = crawl(**settings)
    assert second.is_clean and first.fetched + second.fetched == ONCE
    assert server("BF.CARD", "site:seen") == PAGES


@full_only
def test_ctrl_c_ends_the_wait_for_a_server(crawl, server, later):
    def midway(process):
        server.kill()
        later(3, lambda: ctrl_c(process))

    run = crawl(midway=midway, **on(server), RUSTBLOOM_TIMEOUT="1h")
    assert run.reason in ("shutdown", "rustbloom_unavailable")


def test_a_crawl_follows_a_sentinel_failover(crawl, start):
    primary = start(tcp=True)
    replica = start(tcp=True).follow(primary)
    with sentinel(primary.port, replicas=1, down_after_ms=1000) as port:
        run = crawl(
            midway=lambda _: primary.kill(),
            RUSTBLOOM_SENTINELS=f"127.0.0.1:{port}",
            RUSTBLOOM_SENTINEL_SERVICE=SERVICE,
            RUSTBLOOM_URL="redis:///3",
        )
    assert run.is_clean and run.fetched == ONCE, run.log
    # Sentinel has closed the new primary's connections.
    replica.link = replica.connect()
    replica("SELECT", 3)
    assert replica("BF.CARD", "site:seen") == PAGES


def test_crawlers_with_their_own_queues_share_only_what_has_finished(crawl, start):
    nodes = cluster(start, 3)
    settings = {"RUSTBLOOM_URL": f"redis://127.0.0.1:{nodes[0].port}", "RUSTBLOOM_CLUSTER": True}
    settings |= {"RUSTBLOOM_SHARDS": 12, "RUSTBLOOM_KEY": "crawled", "RUSTBLOOM_REVISIT": "7d"}
    # The first crawler takes its queue with it, and the second does not depend on that.
    run = crawl(2, midway=kill, **settings)
    assert run.is_clean and missed(run) == 0
    assert all(node("KEYS", "crawled:*") for node in nodes)
    assert (
        Filter.from_url(settings["RUSTBLOOM_URL"], "crawled", cluster=True).stats().items == PAGES
    )


@full_only
def test_a_crawl_follows_a_failover_in_a_cluster(crawl, start):
    nodes = [start(*NODE_ARGS, tcp=True) for _ in range(4)]
    form(nodes[:3])
    attach(nodes[3], nodes[0], nodes[:3])
    settings = {"RUSTBLOOM_URL": f"redis://127.0.0.1:{nodes[0].port}", "RUSTBLOOM_CLUSTER": True}
    run = crawl(midway=lambda _: nodes[0].kill(), **settings, RUSTBLOOM_SHARDS=12)
    assert run.is_clean and run.fetched == ONCE, run.log
    assert crawl(**settings | {"RUSTBLOOM_URL": f"redis://127.0.0.1:{nodes[1].port}"}).fetched == {}


def test_with_scrapy_redis(crawl, start):
    server = start(tcp=True)
    settings = shared_queue(server) | {"SCHEDULER_DUPEFILTER_KEY": "pages:%(spider)s"}
    run = crawl(2, **settings, SCHEDULER_PERSIST=True, RUSTBLOOM_WINDOW=WEEK)
    assert run.is_clean and run.fetched == ONCE
    assert server("BF.CARD", "pages:site") == PAGES
    assert crawl(**settings, SCHEDULER_PERSIST=True).fetched == {}
    run = crawl(**settings, SCHEDULER_FLUSH_ON_START=True, RUSTBLOOM_WINDOW=3600)
    assert run.is_clean and run.fetched == ONCE and "made again" not in run.log
    assert server("KEYS", "*") == []


@pytest.mark.parametrize("loss", ["drop", in_full("delay")])
def test_under_scrapy_redis_a_lost_reply_loses_no_page(crawl, start, loss):
    server = start(tcp=True)
    with LossyProxy(server) as proxy:

        def midway(_):
            for _ in range(PAGES // 20 if loss == "drop" else 10):
                proxy.lose_reply("BF.BULKADD", loss)

        url = f"redis://127.0.0.1:{proxy.port}?socket_timeout=1"
        run = crawl(midway=midway, **shared_queue(server), RUSTBLOOM_URL=url)
    assert proxy.losses >= 5 and run.is_clean and missed(run) == 0


@full_only
@pytest.mark.parametrize("fault", [ctrl_c, kill, restart, stall, run_out_of_memory])
def test_under_scrapy_redis_no_more_is_missed_than_with_its_own_filter(crawl, start, later, fault):
    """One request at a time, so that both crawlers are at the same page when the fault comes."""

    def misses(**settings):
        server = start("--appendonly", "yes", tcp=True)
        settings |= shared_queue(server) | {"SCHEDULER_PERSIST": True, "CONCURRENT_REQUESTS": 1}
        midway = fault if fault in (ctrl_c, kill) else lambda _: fault(server, later)
        first = crawl(midway=midway, **settings)
        later.wait()
        return missed(first, crawl(**settings))

    ours, theirs = misses(), misses(**OWN_FILTER)
    print(f"missed of {PAGES}: ours {ours}, scrapy-redis's {theirs}")
    assert ours <= theirs
