"""A dupefilter for Scrapy: `DUPEFILTER_CLASS = "rustbloom.scrapy.DupeFilter"`."""

import logging
from typing import Self

import redis
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter

from rustbloom import Filter

logger = logging.getLogger(__name__)


class DupeFilter(BaseDupeFilter):
    """Keeps the fingerprints of requests in a filter, which any number of crawlers can share."""

    def __init__(
        self, crawler: Crawler, spider: Spider, client: redis.Redis | redis.RedisCluster
    ) -> None:
        self.crawler, self.client = crawler, client
        settings = crawler.settings
        key = settings.get("RUSTBLOOM_KEY", "%(spider)s:seen") % {"spider": spider.name}
        self.seen = Filter(client, key)
        self.seen.create(
            settings.getint("RUSTBLOOM_CAPACITY", 1_000_000),
            settings.getfloat("RUSTBLOOM_ERROR_RATE", 1e-6),
            window=settings.getint("RUSTBLOOM_WINDOW") or None,
            shards=settings.getint("RUSTBLOOM_SHARDS") or None,
        )
        self.logs_all, self.has_logged = settings.getbool("DUPEFILTER_DEBUG"), False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        """Scrapy's own scheduler calls this."""
        assert crawler.spider, "the scheduler is made after the spider"
        url = crawler.settings.get("RUSTBLOOM_URL", "redis://127.0.0.1:6379")
        is_cluster = crawler.settings.getbool("RUSTBLOOM_CLUSTER")
        client = (redis.RedisCluster if is_cluster else redis.Redis).from_url(url)
        return cls(crawler, crawler.spider, client)

    @classmethod
    def from_spider(cls, spider: Spider) -> Self:
        """scrapy-redis's scheduler calls this."""
        if spider.settings.get("RUSTBLOOM_URL"):
            return cls.from_crawler(spider.crawler)
        from scrapy_redis.connection import get_redis_from_settings

        return cls(spider.crawler, spider, get_redis_from_settings(spider.settings))

    def request_seen(self, request: Request) -> bool:
        fingerprint = self.crawler.request_fingerprinter.fingerprint(request).hex()
        # If a link refreshed it, a page that is linked to every day would never come due.
        return not self.seen.add_many([fingerprint], refresh=False)[0]

    def log(self, request: Request, spider: Spider) -> None:
        if self.logs_all or not self.has_logged:
            hint = "" if self.logs_all else " (set DUPEFILTER_DEBUG to see the others)"
            logger.debug("Already seen: %s%s", request, hint, extra={"spider": spider})
            self.has_logged = True
        self.crawler.stats.inc_value("dupefilter/filtered")

    def clear(self) -> None:
        """scrapy-redis calls this, unless `SCHEDULER_PERSIST` is set. Others may use the key still."""
        self.seen.reset()

    def close(self, reason: str) -> None:
        self.client.close()
