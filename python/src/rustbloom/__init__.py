"""What redis-py lacks for a server with the rustbloom module. `rustbloom.asyncio` has the same."""

import pkgutil

from rustbloom._drivers import Blocking, blocking
from rustbloom._filter import FilterPlans
from rustbloom._plans import Error, NotFound
from rustbloom._sketches import CountMinPlans, TDigestPlans, TopKPlans
from rustbloom._stats import Explanation, FilterStats, SketchStats

__all__ = [
    "CountMin",
    "Error",
    "Explanation",
    "Filter",
    "FilterStats",
    "NotFound",
    "SketchStats",
    "TDigest",
    "TopK",
]

# `rustbloom.local` is a distribution of its own, and may be installed in another folder.
__path__ = pkgutil.extend_path(__path__, __name__)


class Filter(Blocking):
    """A Bloom or cuckoo filter, in one key or in shards."""

    _plans_type = FilterPlans
    create = blocking(FilterPlans.create)
    add = blocking(FilterPlans.add)
    contains = __contains__ = blocking(FilterPlans.contains)
    remove = blocking(FilterPlans.remove)
    add_many = blocking(FilterPlans.add_many)
    contains_many = blocking(FilterPlans.contains_many)
    remove_many = blocking(FilterPlans.remove_many)
    add_exception = blocking(FilterPlans.add_exception)
    add_exceptions = blocking(FilterPlans.add_exceptions)
    exceptions = blocking(FilterPlans.exceptions)
    explain = blocking(FilterPlans.explain)
    merge = blocking(FilterPlans.merge)
    stats = blocking(FilterPlans.stats)
    reset = blocking(FilterPlans.reset)
    delete = blocking(FilterPlans.delete)


class TopK(Blocking):
    """A list of the most frequent items. `client.topk()` adds to it and reads it."""

    _plans_type = TopKPlans
    create = blocking(TopKPlans.create)
    merge = blocking(TopKPlans.merge)
    stats = blocking(TopKPlans.stats)
    reset = blocking(TopKPlans.reset)


class CountMin(Blocking):
    """A count-min sketch. `client.cms()` adds to it, reads it and merges it."""

    _plans_type = CountMinPlans
    create = blocking(CountMinPlans.create)
    stats = blocking(CountMinPlans.stats)
    reset = blocking(CountMinPlans.reset)


class TDigest(Blocking):
    """A t-digest. `client.tdigest()` adds to it, reads it, merges it and resets it."""

    _plans_type = TDigestPlans
    create = blocking(TDigestPlans.create)
    stats = blocking(TDigestPlans.stats)
