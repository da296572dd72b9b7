"""`rustbloom.local`, without a server."""

import copy
import enum
import itertools
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from harness.server import ROOT
from rustbloom import local
from rustbloom.local import (
    BloomFilter,
    CountMinSketch,
    CuckooFilter,
    Error,
    Explanation,
    TDigest,
    TopK,
)
from support import tool, urls
from tool_support import SAMPLES, in_a_scratch_folder, names  # noqa: F401

pytestmark = pytest.mark.any_server

EXACT = 1e-12
DAY = 86_400


@pytest.mark.parametrize("kind", [BloomFilter, CuckooFilter])
def test_a_filter_is_used_like_a_set(kind):
    seen = kind(10, EXACT, lowercase=True, trim=True)
    assert not seen and "a" not in seen
    assert seen.add(" A") and "a\n" in seen and len(seen) == 1
    assert seen.add_many(range(100_000)) == [True] * 100_000
    assert seen.contains_many(range(99_998, 100_002)) == [True, True, False, False]
    assert seen.add_many([]) == seen.contains_many(iter([])) == []
    assert repr(seen) == f"<{kind.__name__} of 100001 items, error rate 1e-12>"
    stats = seen.stats()
    assert (stats.reserved_capacity, stats.lowercase, stats.window) == (10, True, None)
    seen.clear()
    assert len(seen) == 0 and 7 not in seen


def test_every_spelling_of_an_item_is_one_item():
    class Text(str):
        pass

    number = enum.IntEnum("Number", {"ANSWER": 42}).ANSWER
    spellings = [42, "42", b"42", bytearray(b"42"), memoryview(b"4-2")[::2], Text(42), number]
    spellings += [np.int8(42), np.uint64(42), np.str_("42"), np.bytes_(b"42")]
    seen = BloomFilter(10, EXACT)
    assert seen.add_many(spellings) == [True] + [False] * (len(spellings) - 1)
    assert all(item in seen for item in spellings)
    for item in [-(2**63), 2**63, -(2**90), uuid.uuid4(), "", "é\U0001f600"]:
        assert seen.add(item) and str(item).encode() in seen


@pytest.mark.parametrize("item", [1.0, np.float32(1), True, np.True_, None, pd.NA, (1,), object()])
def test_what_has_no_one_text_is_refused_and_changes_nothing(item):
    seen = BloomFilter(10)
    for call in (seen.add, seen.__contains__, lambda it: seen.add_many(["a", it])):
        with pytest.raises(TypeError):
            call(item)
    assert len(seen) == 0


NUMBERS = list(range(70_000))
TEXTS = list(map(str, NUMBERS))


@pytest.mark.parametrize(
    "make",
    [
        lambda: tuple(TEXTS),
        lambda: (it for it in NUMBERS),
        lambda: dict.fromkeys(NUMBERS),
        lambda: np.array(NUMBERS, dtype=">u4"),
        lambda: np.repeat(NUMBERS, 2)[::2],
        lambda: np.array(TEXTS),
        lambda: np.array(TEXTS, dtype="S"),
        lambda: np.array(TEXTS, dtype=object),
        lambda: pd.Series(TEXTS, index=NUMBERS[::-1]),
        lambda: pd.Series(TEXTS, dtype="category"),
        lambda: pd.Series(NUMBERS, dtype="Int64", index=np.array(NUMBERS) / 2),
        lambda: pd.Index(TEXTS),
        lambda: pa.array(["x", *TEXTS]).slice(1),
        lambda: pa.array(TEXTS, pa.large_binary()),
        lambda: pa.array(TEXTS).dictionary_encode(),
        lambda: pa.chunked_array([NUMBERS[:5], [], NUMBERS[5:]], pa.int32()),
    ],
)
def test_a_batch_is_any_iterable_array_or_column(make):
    seen = BloomFilter(70_000, EXACT)
    seen.add_many(NUMBERS[::7])
    assert seen.contains_many(make()) == [number % 7 == 0 for number in NUMBERS]
    assert seen.add_many(make()) == [number % 7 != 0 for number in NUMBERS]


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ("abc", "letter by letter"),
        (b"abc", "letter by letter"),
        (pd.DataFrame({"url": ["a"]}), "one column"),
        (pa.table({"url": ["a"]}), "one column"),
        (np.zeros((2, 2), int), "one column"),
        (pd.Series([1, None]), "not float"),
        (pd.Series(["a", None]), "not float"),
        (pa.array(["a", None]), "not NoneType"),
        (np.array(["2026-01-01"], "datetime64[ns]"), "dates and times"),
        (7, "not iterable"),
    ],
)
def test_a_batch_that_would_be_misread_is_refused(items, cause):
    with pytest.raises(TypeError, match=cause):
        BloomFilter(10).add_many(items)


@pytest.mark.parametrize(
    "make",
    [
        lambda: BloomFilter(0),
        lambda: BloomFilter(2**41),
        lambda: BloomFilter(10, 1.5),
        lambda: BloomFilter(10, float("nan")),
        lambda: BloomFilter(10, window=0),
        lambda: BloomFilter(10, window=-1),
        lambda: BloomFilter(10, match="url"),
        lambda: BloomFilter(10, match="address", window=9),
        lambda: BloomFilter(10, layout="valkey"),
        lambda: BloomFilter(10, match="address").add("no address"),
        lambda: BloomFilter(10).add("\ud800"),
        lambda: BloomFilter(10, window=9).add("a", at=1e300),
        lambda: BloomFilter.build_static([], 1e-12),
        lambda: BloomFilter.build_static(["no address"], match="address"),
        lambda: BloomFilter(10) | BloomFilter(11, seed=1),
        lambda: CuckooFilter(0),
        lambda: TopK(0),
        lambda: TopK(3, slices=2),
        lambda: TopK(3).merge(TDigest()),
        lambda: CountMinSketch(0),
        lambda: TDigest(window=9, slices=0),
        lambda: TDigest().add(float("inf")),
        lambda: TDigest().add_many([1, float("nan")]),
        lambda: TDigest().quantile(99),
    ],
)
def test_a_bad_value_is_a_value_error(make):
    with pytest.raises(ValueError):
        make()


def test_a_filter_that_cannot_grow_says_when_it_is_full():
    with pytest.raises(Error, match="full"):
        BloomFilter(10, EXACT, expansion=0).add_many(range(11))
    with pytest.raises(Error, match="full"):
        BloomFilter.build_static(["ab"], 1e-9, nonscaling=True).add("c")


def test_union_and_intersection():
    first, second = BloomFilter(100, EXACT), BloomFilter(100, EXACT)
    first.add_many([1, 2])
    second.add_many([2, 3])
    second.save("second")
    for other in (second, BloomFilter.open("second")):
        assert (first | other).contains_many([1, 2, 3, 4]) == [True, True, True, False]
        assert (other & first).contains_many([1, 2, 3, 4]) == [False, True, False, False]
    alias = first
    first |= first
    assert (len(first | first), 3 in first) == (2, False)
    first |= BloomFilter.open("second")
    assert alias.contains_many([1, 2, 3, 4]) == [True, True, True, False]
    first &= second
    assert alias.contains_many([1, 2, 3, 4]) == [False, True, True, False]
    with pytest.raises(TypeError):
        first | {1}


def test_a_window_and_a_clock_of_one_s_own():
    start = datetime(2030, 1, 1, tzinfo=UTC)
    recent = BloomFilter(100, EXACT, window=timedelta(days=1))
    assert recent.add("a", at=start) and recent.add("b", at=start.timestamp())
    assert not recent.add("a", at=start + timedelta(days=1))
    assert not recent.add("b", at=start + timedelta(days=1), refresh=False)
    later = start + timedelta(days=2)
    assert (recent.contains("a", at=later), recent.contains("b", at=later)) == (True, False)
    assert recent.stats().window == timedelta(days=1)


def test_a_blocklist():
    entries = ["example.org", "192.0.2.0/24"]
    blocked = BloomFilter.build_static(entries, match="address")
    assert blocked.stats().error_rate == pytest.approx(1e-6) and blocked.stats().static
    assert blocked.add_exception("Help.example.org")
    assert blocked.add_exceptions(["192.0.2.7", "help.example.org"]) == [True, False]
    asked = ["https://www.example.org/a", "ann@help.example.org", "192.0.2.8", "192.0.2.7"]
    assert blocked.contains_many(asked) == [True, False, True, False]
    assert blocked.exceptions() == [b"help.example.org", b"192.0.2.7"]
    assert blocked.explain(asked[0]) == Explanation(b"example.org", None)
    assert blocked.explain(asked[1]) == Explanation(None, b"help.example.org")
    assert blocked.explain("example.com") == Explanation(None, None)


def test_a_cuckoo_filter_counts_and_removes():
    held = CuckooFilter(10, EXACT)
    held.add_many([*range(1000), 7])
    assert (held.count(7), held.remove(7), held.count(7), held.remove("x")) == (2, True, 1, False)
    assert held.remove_many(range(5, 1001)) == [True] * 995 + [False]
    before = held.stats().bytes
    held.compact()
    assert held.stats().bytes <= before and held.contains_many(range(4, 6)) == [True, False]


def test_the_sketches():
    events = np.repeat(["a", "b", "c"], [70_000, 20, 1])
    top, counts = TopK(2), CountMinSketch(0.001)
    for sketch in (top, counts):
        sketch.add_many(events)
        sketch.merge(sketch)
        assert (sketch.count("a"), sketch.count("z")) == (140_000, 0)
    assert top.list() == [(b"a", 140_000), (b"b", 40)] and "a" in top and "c" not in top
    assert top.add("d", 100) == b"b" and counts.add("c", 5) == 7
    assert counts.count_many(["b", "c"]) == [40, 7] and counts.stats().total == 140_047

    digest = TDigest()
    assert digest.quantile(0.5) is digest.min() is None
    digest.add_many(pd.Series(range(1, 100_000)))
    digest.add(0.5)
    assert (digest.min(), digest.max(), digest.stats().total) == (0.5, 99_999, 100_000)
    estimates = [digest.quantile(0.9), digest.rank(9e4), digest.rank(1e4, reverse=True)]
    estimates += [digest.value_of_rank(90_000), digest.value_of_rank(10_000, reverse=True)]
    estimates += [1e5 * digest.cdf(9e4), digest.trimmed_mean(0.8, 1)]
    assert estimates == pytest.approx([90_000] * 7, rel=0.01)


@pytest.mark.parametrize(
    "sketch",
    [
        TopK(3, width=50, depth=3, decay=0.8, window=DAY),
        CountMinSketch.with_sizes(50, 3, window=timedelta(days=1), slices=2),
        TDigest(50, window=DAY),
    ],
    ids=type,
)
def test_a_sketch_with_a_window_forgets(sketch):
    sketch.set_time(2e9)
    sketch.add_many([1, 2, 2])
    assert repr(sketch).endswith("of 3 events>") and sketch.stats().window == timedelta(days=1)
    sketch.set_time(datetime.fromtimestamp(2e9 + 2 * DAY))
    assert sketch.stats().total == 0
    sketch.add(1)
    sketch.clear()
    assert sketch.stats().total == 0


MAKERS = [
    lambda: BloomFilter(10),
    lambda: CuckooFilter(10),
    lambda: TopK(3),
    lambda: CountMinSketch(0.01),
    TDigest,
]


@pytest.mark.parametrize("make", MAKERS)
def test_files_pickles_and_copies_are_whole_and_independent(make):
    made = make()
    made.add_many(range(500))
    kind, data = type(made), made.to_bytes()
    made.save(Path("saved"))
    assert names() == ["saved"] and Path("saved").read_bytes() == data
    opened = kind.open("saved")
    copies = [kind.from_bytes(data), pickle.loads(pickle.dumps(opened)), copy.copy(made)]
    for other in [*copies, copy.deepcopy(opened), opened]:
        assert type(other) is kind and other.to_bytes() == data
        other.add_many(range(500, 600))
        assert other.to_bytes() != data
    assert made.to_bytes() == Path("saved").read_bytes() == data

    for other in {type(it()) for it in MAKERS} - {kind}:
        with pytest.raises(Error, match="holds a"):
            other.open("saved")
    with pytest.raises(FileNotFoundError, match="missing"):
        kind.open("missing")
    with pytest.raises(OSError, match="no/folder"):
        made.save("no/folder")
    Path("cut").write_bytes(data[:-1])
    with pytest.raises(Error, match="cut short"):
        kind.open("cut")


def test_a_filter_may_be_saved_over_the_file_that_it_has_open():
    BloomFilter.build_static(range(100_000)).save("f")
    reader, writer = BloomFilter.open("f"), BloomFilter.open("f")
    reader.save("f")
    writer.add("later")
    writer.save("f")
    assert all(reader.contains_many(range(100_000))) and "later" in BloomFilter.open("f")


@pytest.mark.parametrize(
    "job", [BloomFilter.to_bytes, lambda it: it.save("copy"), lambda it: it | it]
)
def test_a_job_that_reads_a_whole_corrupt_file_gives_an_error(job):
    grown = BloomFilter(100, 0.01)
    grown.add_many(range(2_000_000))
    data = bytearray(grown.to_bytes())
    # This lies in the table's directory, beyond the part that opening the file verifies.
    data[70_000:70_016] = b"\xff" * 16
    Path("f").write_bytes(data)
    opened = BloomFilter.open("f")
    with pytest.raises(Error, match="does not fit its pages"):
        job(opened)
    assert names() == ["f"]


def test_sets_are_followed_or_refused_and_never_misread():
    shutil.copytree(SAMPLES / "sets-v1", ".", dirs_exist_ok=True)
    assert "trim" in tool("info", "single").decode()
    assert local.Filter.open("single").stats().trim
    tool("build", "-o", "set", "--shards", 3, stdin=b"a\n")
    with pytest.raises(Error, match="set with shards"):
        BloomFilter.open("set")
    BloomFilter(10).save("set")
    assert [name for name in names() if name.startswith("set")] == ["set"]


OVERWRITE = """
import mmap, os, signal, sys
from rustbloom.local import BloomFilter, Error
BloomFilter.build_static(range(300_000)).save("f")
opened = BloomFilter.open("f")
with open("f", "r+b") as file:
    foreign = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
try:
    7 in opened
except Error as error:
    print(error, flush=True)
foreign[0] if sys.argv[1] == "fault" else os.kill(os.getpid(), signal.SIGBUS)
"""


@pytest.mark.parametrize("options", [[], ["-X", "faulthandler"]])
@pytest.mark.parametrize("cause", ["fault", "kill"])
def test_a_cut_file_raises_and_any_other_bus_error_still_ends_the_process(options, cause):
    argv = [sys.executable, *options, "-c", OVERWRITE, cause]
    done = subprocess.run(argv, capture_output=True, timeout=60)
    assert b"overwritten" in done.stdout and done.returncode == -signal.SIGBUS
    assert (b"Bus error" in done.stderr) == bool(options)


def test_threads_lose_no_item_and_never_deadlock():
    seen, other = BloomFilter(1000, EXACT), BloomFilter(10**6)
    third = copy.copy(other)

    def work(first):
        new = seen.add_many(range(first, first + 100_000))
        for item in range(first, first + 200):
            assert item in seen and not seen.add(item)
            other.add(item), third.add(item)
            assert item % 20 or item in (other | third if first % 3 else third & other)
        return sum(new)

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(0, 400_000, 50_000))) == len(seen) == 450_000


def test_a_long_list_gives_the_answers_and_bytes_of_single_adds():
    """It is added on two threads, until an exception makes the filter hash its items itself."""

    class Excepting:
        def __index__(self):
            batched.add_exception(199_999)
            return 7

    items = [number % 200_000 for number in range(300_000)]
    single = BloomFilter(100_000)
    expected = list(map(single.add, items))
    batched = BloomFilter(100_000)
    assert batched.add_many(items) == expected and batched.to_bytes() == single.to_bytes()
    batched.clear()
    answers = batched.add_many([*items[:140_000], Excepting(), *items[140_001:]])
    assert answers[:140_000] == expected[:140_000] and answers[199_999]
    assert all(batched.contains_many(items[140_001:])) and batched.exceptions() == []
    with pytest.raises(TypeError):
        batched.clear(), batched.add_many([*items, None])
    with pytest.raises(Error, match="full"):
        BloomFilter(100_000, expansion=0).add_many([*items, None])


def test_a_batch_releases_the_gil():
    """Without forced switches, the other thread runs only if the batch lets it."""
    seen, items, steps = BloomFilter(10), list(urls(300_000)), []
    go, interval = threading.Event(), sys.getswitchinterval()
    thread = threading.Thread(target=lambda: go.wait() and steps.append("other"))
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        for _ in range(100):
            if not steps:
                seen.add_many(items)
        steps.append("batch")
    finally:
        sys.setswitchinterval(interval)
    thread.join()
    assert steps == ["other", "batch"]


def test_a_signal_ends_an_endless_batch():
    def interrupt(*_):
        raise KeyboardInterrupt

    former = signal.signal(signal.SIGUSR1, interrupt)
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGUSR1]).start()
    with pytest.raises(KeyboardInterrupt):
        BloomFilter(10).add_many(itertools.repeat("a"))
    signal.signal(signal.SIGUSR1, former)


def count_found(seen):
    return sum(seen.contains_many(range(1000))), len(BloomFilter.build_static(range(50_000)))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes(method):
    seen = BloomFilter.build_static(range(500, 50_000), 1e-9)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert pool.submit(count_found, seen).result(60) == (500, 50_000)


def test_the_stubs_match_the_extension_and_everything_has_a_docstring():
    environment = os.environ | {"MYPYPATH": str(ROOT / "crates/python/python")}
    stubtest = [sys.executable, "-m", "mypy.stubtest", "rustbloom.local._native"]
    done = subprocess.run(stubtest, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    for kind in (getattr(local, name) for name in local.__all__):
        methods = [getattr(kind, name) for name in vars(kind) if not name.startswith("_")]
        assert all(it.__doc__ for it in [kind, *methods]), kind
