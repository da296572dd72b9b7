"""Real crawls of a local site, with the dupefilter switched on by settings alone."""

import collections
import http.server
import subprocess
import sys
import threading
import time

import pytest

from tool_support import cluster

PAGES = 40
ONCE = collections.Counter(f"/{page}" for page in range(PAGES))
SPIDER = """
import scrapy

class Site(scrapy.Spider):
    name = "site"

    async def start(self):
        yield scrapy.Request(self.first)

    def parse(self, response):
        yield from response.follow_all(css="a")
"""
SHARED_QUEUE = {"SCHEDULER": "scrapy_redis.scheduler.Scheduler"}


@pytest.fixture
def crawl(tmp_path):
    """Runs crawlers side by side, and counts the requests that the site gets."""
    fetched = []

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            page = int(self.path[1:])
            links = [0, page, (page + 1) % PAGES, 7 * page % PAGES, f"{page // 2}#top"]
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write("".join(f'<a href="/{it}">.</a>' for it in links).encode())

        def log_message(self, *_):
            pass

    def crawl(crawlers=1, **settings):
        fetched.clear()
        settings |= {"DUPEFILTER_CLASS": "rustbloom.scrapy.DupeFilter", "LOG_LEVEL": "ERROR"}
        settings |= {"TELNETCONSOLE_ENABLED": False, "HTTPPROXY_ENABLED": False}
        argv = [sys.executable, "-m", "scrapy", "runspider", tmp_path / "site_spider.py"]
        argv += ["-a", f"first=http://127.0.0.1:{site.server_port}/0"]
        argv += [f"--set={name}={value}" for name, value in settings.items()]
        running = [
            subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) for _ in range(crawlers)
        ]
        for process in running:
            errors = process.communicate(timeout=120)[1]
            assert process.returncode == 0 and "ERROR" not in errors, errors
        return collections.Counter(fetched)

    (tmp_path / "site_spider.py").write_text(SPIDER)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield crawl
        site.shutdown()


def test_each_page_is_fetched_once_until_its_window_has_passed(crawl, server):
    settings = {"RUSTBLOOM_URL": f"unix://{server.socket}", "RUSTBLOOM_WINDOW": 40}
    assert crawl(**settings) == ONCE
    assert crawl(**settings) == {}
    server("BF.INSERT", "site:seen", "AT", int(1000 * time.time()) + 55_000, "ITEMS", "tick")
    assert crawl(**settings) == ONCE


def test_crawlers_share_shards_in_a_cluster(crawl, start):
    nodes = cluster(start, 3)
    settings = {"RUSTBLOOM_URL": f"redis://127.0.0.1:{nodes[0].port}", "RUSTBLOOM_CLUSTER": True}
    assert crawl(2, **settings, RUSTBLOOM_SHARDS=12, RUSTBLOOM_KEY="crawled") == ONCE
    assert all(node("KEYS", "crawled:*") for node in nodes)


def test_with_scrapy_redis(crawl, start):
    server = start(tcp=True)
    settings = SHARED_QUEUE | {"REDIS_URL": f"redis://127.0.0.1:{server.port}"}
    assert crawl(**settings) == ONCE
    assert server("BF.CARD", "site:seen") == 0
    assert crawl(2, **settings, SCHEDULER_PERSIST=True) == ONCE
    assert crawl(**settings, SCHEDULER_PERSIST=True) == {}
