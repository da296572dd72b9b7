"""A local site, and real Scrapy processes that crawl it."""

import collections
import http.server
import re
import subprocess
import sys
import threading
from dataclasses import dataclass

import pytest

from support import FULL

PAGES = 2000 if FULL else 100
# The request at which a test interrupts a crawl.
MIDWAY = PAGES // 4
ONCE = collections.Counter(range(PAGES))
SPIDER = """
import scrapy

class Site(scrapy.Spider):
    name = "site"

    async def start(self):
        yield scrapy.Request(self.first, dont_filter=True)

    def parse(self, response):
        callback = (lambda it: self.parse(it)) if self.settings.get("UNSERIALIZABLE") else None
        yield from response.follow_all(css="a", callback=callback)
"""
SETTINGS = {
    "DUPEFILTER_CLASS": "rustbloom.scrapy.DupeFilter",
    "CONCURRENT_REQUESTS": 16 if FULL else 4,
    "LOG_LEVEL": "INFO",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "HTTPPROXY_ENABLED": False,
}


@dataclass
class Run:
    # How often each page was asked for. The start URL is not a page.
    fetched: collections.Counter
    log: str

    @property
    def reason(self):
        return (re.findall(r"Spider closed \((.*)\)", self.log) or [None])[0]

    @property
    def is_clean(self):
        return self.reason == "finished" and "ERROR" not in self.log


def missed(*runs):
    return len(ONCE.keys() - {page for run in runs for page in run.fetched})


class Page(http.server.BaseHTTPRequestHandler):
    """The pages form a tree, with links back up, so a page that is lost hides those below it."""

    def do_GET(self):
        links = [0]
        if self.path != "/":
            page = int(self.path[1:])
            self.server.on_fetch(page)
            links += [page, f"{page // 2}#top", *range(3 * page + 1, min(3 * page + 4, PAGES))]
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write("".join(f'<a href="/{it}">.</a>' for it in links).encode())

    def log_message(self, *_):
        pass


class Site(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *args):
        # A crawler that was killed no longer reads.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*args)


@pytest.fixture
def crawl(tmp_path):
    """Runs crawlers side by side. `midway` gets the first one's process, while a page waits."""

    def crawl(crawlers=1, midway=None, **settings):
        fetched, lock = [], threading.Lock()

        def on_fetch(page):
            with lock:
                fetched.append(page)
                if midway and len(fetched) == MIDWAY:
                    midway(running[0])

        site.on_fetch = on_fetch
        argv = [sys.executable, "-m", "scrapy", "runspider", tmp_path / "site_spider.py"]
        argv += ["-a", f"first=http://127.0.0.1:{site.server_port}/"]
        argv += [f"--set={name}={value}" for name, value in (SETTINGS | settings).items()]
        with (tmp_path / "log").open("w") as log:
            running = [subprocess.Popen(argv, stderr=log) for _ in range(crawlers)]
        try:
            for process in running:
                process.wait(timeout=600 if FULL else 120)
        finally:
            for process in running:
                process.kill()
        return Run(collections.Counter(fetched), (tmp_path / "log").read_text())

    (tmp_path / "site_spider.py").write_text(SPIDER)
    with Site(("127.0.0.1", 0), Page) as site:
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        yield crawl
        site.shutdown()
