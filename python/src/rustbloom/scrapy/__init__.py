"""A dupefilter for Scrapy: `DUPEFILTER_CLASS = "rustbloom.scrapy.DupeFilter"`.

Fetching a page twice costs little, and never fetching it is the fault. So an answer that is in
doubt is "new", and a request is marked on the server only once it cannot be lost with a queue.
"""

import contextlib
import functools
import itertools
import logging
import signal
import sqlite3
import time
from collections.abc import Callable
from typing import Self

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.exceptions import CloseSpider
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.job import job_dir

from rustbloom._drivers import BlockingClient
from rustbloom._plans import Error, T
from rustbloom.scrapy import _settings
from rustbloom.scrapy._marks import Marks
from rustbloom.scrapy._seen import Seen

logger = logging.getLogger(__name__)

CLOSE_REASON = "rustbloom_unavailable"
PAUSE_S = 0.2


class DupeFilter(BaseDupeFilter):
    """Remembers the fingerprints of requests from one crawl to the next."""

    def __init__(
        self, crawler: Crawler, spider: Spider, client: BlockingClient, *, queue_lasts: bool = False
    ) -> None:
        """`queue_lasts` says that the scheduler keeps its queue on a server."""
        self.crawler, self.spider, self.client = crawler, spider, client
        settings = crawler.settings
        self.options = _settings.read_options(settings, spider.name)
        self.logs_all = settings.getbool("DUPEFILTER_DEBUG")
        self.has_logged = False
        self.has_given_up = False
        self.is_cleared = False
        self.is_closing = False
        self.failures = 0

        self.seen = Seen(client, self.options)
        if settings.getbool("SCHEDULER_FLUSH_ON_START"):
            self.seen.flush()
        self.seen.open()
        self.marks = None if queue_lasts else Marks(job_dir(settings), self.options.due_s)
        self.are_marks_sound = True
        crawler.signals.connect(self.spider_idle, signals.spider_idle)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        """Scrapy's own scheduler calls this."""
        assert crawler.spider, "the scheduler is made after the spider"
        return cls(crawler, crawler.spider, _settings.connect(crawler.settings))

    @classmethod
    def from_spider(cls, spider: Spider) -> Self:
        """scrapy-redis's scheduler calls this."""
        from scrapy_redis.connection import get_redis_from_settings

        is_named = _settings.names_a_server(spider.settings)
        connect = _settings.connect if is_named else get_redis_from_settings
        return cls(spider.crawler, spider, connect(spider.settings), queue_lasts=True)

    def request_seen(self, request: Request) -> bool:
        """Must not raise, since Scrapy would drop the request."""
        fingerprint = self.crawler.request_fingerprinter.fingerprint(request)
        if self.marks is None:
            failures = self.failures
            is_new = self.patiently(functools.partial(self.seen.mark, fingerprint.hex()))
            # An attempt that failed may have left the mark which a later attempt found.
            return is_new is False and self.failures == failures
        try:
            if fingerprint in self.marks:
                return True
            if self.patiently(functools.partial(self.seen.contains, fingerprint.hex())):
                return True
            self.marks.add(fingerprint)
        except sqlite3.Error as error:
            self.are_marks_sound = False
            self.give_up(f"Cannot keep this crawl's fingerprints on disk: {error}")
        return False

    def log(self, request: Request, spider: Spider) -> None:
        if self.logs_all or not self.has_logged:
            hint = "" if self.logs_all else " (set DUPEFILTER_DEBUG to see the others)"
            logger.debug("Already seen: %s%s", request, hint, extra={"spider": spider})
            self.has_logged = True
        self.crawler.stats.inc_value("dupefilter/filtered")

    def clear(self) -> None:
        """scrapy-redis calls this to flush: at the end, unless `SCHEDULER_PERSIST` is set."""
        self.patiently(self.seen.flush)
        if self.has_given_up:
            # scrapy-redis would go on to delete the queue, whose requests are still marked.
            raise Error(f"{self.options.key} could not be flushed, so the queue is kept too")
        self.is_cleared = True

    def spider_idle(self) -> None:
        """The last moment at which the reason for closing can change."""
        if self.marks is not None:
            self.patiently(self.seen.check_writable)
        if self.has_given_up:
            raise CloseSpider(CLOSE_REASON)

    def close(self, reason: str) -> None:
        """Scrapy's own scheduler calls this, after it has saved its queue."""
        self.is_closing = True
        with contextlib.ExitStack() as stack:
            stack.callback(self.client.close)
            if self.marks is None:
                return
            stack.callback(self.marks.close)
            if reason == "finished" and self.are_marks_sound:
                self.remember(self.marks)
            elif self.are_marks_sound and not self.has_requests_in_memory():
                self.marks.pause()

    def has_requests_in_memory(self) -> bool:
        """Even with a `JOBDIR`, Scrapy loses the requests that it cannot serialise."""
        count = functools.partial(self.crawler.stats.get_value, default=0)
        return bool(count("scheduler/enqueued/memory") > count("scheduler/dequeued/memory"))

    def remember(self, marks: Marks) -> None:
        at_ms = None
        if self.options.is_revisit and (now := self.patiently(self.client.time)):
            # Counted from the end of a long crawl, its pages would not be due at the next start.
            at_ms = int(1000 * (now[0] - marks.age_s())) + now[1] // 1000
        for batch in marks.batches():
            self.patiently(functools.partial(self.seen.mark_all, [it.hex() for it in batch], at_ms))
            if self.has_given_up:
                self.report(logging.ERROR, "The next crawl may fetch this crawl's pages again")
                return

    def patiently(self, call: Callable[[], T]) -> T | None:
        """Repeats a call until the server takes it. `None` once the crawl has given up.

        This blocks the crawler, since `request_seen` has no other way to wait.
        """
        deadline = time.monotonic() + self.options.timeout_s
        # Scrapy puts off a shutdown until this returns, and shows it only by a new signal handler.
        handler = signal.getsignal(signal.SIGINT)
        for attempt in itertools.count():
            if self.has_given_up:
                break
            try:
                if attempt or self.is_cleared:
                    self.restore()
                return call()
            # When nodes fail, redis-py raises more than its own errors.
            except Exception as error:
                self.failures += 1
                fault = f"Cannot use the filter {self.options.key} ({error})"
            # The second attempt comes at once, since the filter may only need to be made again.
            if attempt == 0:
                continue
            if time.monotonic() >= deadline or signal.getsignal(signal.SIGINT) != handler:
                self.give_up(fault)
                break
            if attempt == 1:
                self.report(logging.WARNING, f"{fault}: waiting up to {self.options.timeout_s:g} s")
            time.sleep(PAUSE_S)
        return None

    def restore(self) -> None:
        keys = self.seen.restore()
        if keys and not self.is_cleared:
            message = f"{keys[0]} was lost and has been made again: pages may be fetched twice"
            self.report(logging.WARNING, message)
        self.is_cleared = False

    def give_up(self, fault: str) -> None:
        if self.has_given_up:
            return
        self.has_given_up = True
        self.report(logging.ERROR, f"{fault}: giving up")
        engine = self.crawler.engine
        if self.is_closing or not engine.running:
            return
        if hasattr(engine, "close_spider_async"):
            deferred_from_coro(engine.close_spider_async(reason=CLOSE_REASON))
        else:  # Scrapy 2.13
            engine.close_spider(self.spider, CLOSE_REASON)

    def report(self, level: int, message: str) -> None:
        logger.log(level, "%s", message, extra={"spider": self.spider})
