"""Filters without a server: mapped files, and `rustbloom.local` beside other Python packages."""

import importlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tables import Rows
from tool import run
from workloads import M

ROUNDS = 7

# For each package: a new filter, and how it adds and looks up a list.
Package = tuple[Callable[[], Any], Callable[[Any, list[str]], Any], Callable[[Any, list[str]], Any]]


def each_in(held: Any, urls: list[str]) -> list[bool]:
    return [url in held for url in urls]


def packages(capacity: int) -> dict[str, Package]:
    """Needs `pip install abloom rbloom fastbloom-rs xxhash`. Each is in a mode that can be saved."""
    names = ("rustbloom.local", "abloom", "rbloom", "fastbloom_rs", "xxhash")
    local, abloom, rbloom, fastbloom, xxhash = map(importlib.import_module, names)

    def stable_hash(url: str) -> int:
        return int(xxhash.xxh3_128_intdigest(url.encode())) - 2**127

    return {
        "rustbloom.local": (
            lambda: local.BloomFilter(capacity, 0.01),
            local.BloomFilter.add_many,
            local.BloomFilter.contains_many,
        ),
        "abloom": (
            lambda: abloom.BloomFilter(capacity, 0.01, serializable=True),
            abloom.BloomFilter.update,
            each_in,
        ),
        "rbloom": (lambda: rbloom.Bloom(capacity, 0.01, stable_hash), rbloom.Bloom.update, each_in),
        "fastbloom-rs": (
            lambda: fastbloom.BloomFilter(capacity, 0.01),
            fastbloom.BloomFilter.add_str_batch,
            lambda held, urls: held.contains_str_batch(urls, False),
        ),
    }


def each_add(held: Any, urls: list[str]) -> None:
    for url in urls:
        held.add(url)


def nanoseconds_each(work: Callable[[Any, list[str]], Any], held: Any, urls: list[str]) -> float:
    began = time.perf_counter_ns()
    work(held, urls)
    return (time.perf_counter_ns() - began) / len(urls)


def python_local() -> Rows:
    yield ["2M URLs, ns each", "Add a list", "Look up a list", "`add`", "`in`"]
    added = [f"https://example.org/page/{number:015}" for number in range(2 * M)]
    # A multiplier spreads the present half, so that no branch can learn its order.
    asked = [f"https://example.org/page/{it * 2_654_435_761 % (4 * M):015}" for it in range(2 * M)]
    rounds: dict[str, list[list[float]]] = {}
    for _ in range(ROUNDS):
        for name, (make, add_list, look_up_list) in packages(len(added)).items():
            held = make()
            steps = [(add_list, held, added), (look_up_list, held, asked)]
            steps += [(each_add, make(), added), (each_in, held, asked)]
            rounds.setdefault(name, []).append([nanoseconds_each(*step) for step in steps])
    best = {name: [min(times) for times in zip(*own, strict=True)] for name, own in rounds.items()}
    yield from ([f"`{name}`", *(f"{it:.0f}" for it in times)] for name, times in best.items())
    columns = zip(*best.values(), strict=True)
    yield ["Times faster than the fastest", *(f"{min(its) / ours:.2f}" for ours, *its in columns)]


def mapped_check() -> Rows:
    """`BEFORE` names a `rustbloom` that reads its files whole, such as that of release 0.2.0."""
    before = os.environ["BEFORE"]
    yield ["`check` of one item", "File, MB", "ms, mapped / read whole", "Times faster", "Peak MB"]
    for name, items, capacity in [("Reserved", 20 * M, 760 * M), ("Grown", 500 * M, 100)]:
        with tempfile.TemporaryDirectory() as folder_name:
            folder = Path(folder_name)
            build = f"seq {items} | {before} build --capacity {capacity} -o old && cp old new"
            subprocess.run(build, shell=True, cwd=folder, check=True)
            run(folder, "rustbloom", "add", "new", "/dev/null")
            ours = run(folder, "rustbloom", "check", "new", "7", times=5, digits=5)
            its = run(folder, before, "check", "old", "7", times=5, digits=5)
            yield [
                f"{name}, with {items // M}M items",
                (folder / "new").stat().st_size // M,
                f"{1000 * float(ours[0]):.1f} / {1000 * float(its[0]):.0f}",
                f"{float(its[0]) / float(ours[0]):.0f}",
                f"{ours[1]} / {its[1]}",
            ]
