"""The classes of `rustbloom`, for the clients of `redis.asyncio`."""

from typing import NoReturn

from rustbloom._drivers import Awaiting, awaitable
from rustbloom._filter import FilterPlans
from rustbloom._sketches import CountMinPlans, TDigestPlans, TopKPlans

__all__ = ["CountMin", "Filter", "TDigest", "TopK"]


class Filter(Awaiting):
    """A Bloom or cuckoo filter, in one key or in shards."""

    _plans_type = FilterPlans
    create = awaitable(FilterPlans.create)
    add = awaitable(FilterPlans.add)
    contains = awaitable(FilterPlans.contains)
    remove = awaitable(FilterPlans.remove)
    add_many = awaitable(FilterPlans.add_many)
    contains_many = awaitable(FilterPlans.contains_many)
    remove_many = awaitable(FilterPlans.remove_many)
    add_exception = awaitable(FilterPlans.add_exception)
    add_exceptions = awaitable(FilterPlans.add_exceptions)
    exceptions = awaitable(FilterPlans.exceptions)
    explain = awaitable(FilterPlans.explain)
    merge = awaitable(FilterPlans.merge)
    stats = awaitable(FilterPlans.stats)
    reset = awaitable(FilterPlans.reset)
    delete = awaitable(FilterPlans.delete)

    def __contains__(self, item: object) -> NoReturn:
        raise TypeError("`in` cannot wait for the server: use `await filter.contains(item)`")


class TopK(Awaiting):
    """A list of the most frequent items. `client.topk()` adds to it and reads it."""

    _plans_type = TopKPlans
    create = awaitable(TopKPlans.create)
    merge = awaitable(TopKPlans.merge)
    stats = awaitable(TopKPlans.stats)
    reset = awaitable(TopKPlans.reset)


class CountMin(Awaiting):
    """A count-min sketch. `client.cms()` adds to it, reads it and merges it."""

    _plans_type = CountMinPlans
    create = awaitable(CountMinPlans.create)
    stats = awaitable(CountMinPlans.stats)
    reset = awaitable(CountMinPlans.reset)


class TDigest(Awaiting):
    """A t-digest. `client.tdigest()` adds to it, reads it, merges it and resets it."""

    _plans_type = TDigestPlans
    create = awaitable(TDigestPlans.create)
    stats = awaitable(TDigestPlans.stats)
