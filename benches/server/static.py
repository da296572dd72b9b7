"""Static filters beside Bloom filters of the same items and rate."""

import tempfile
from pathlib import Path

import numpy as np

from harness.server import Server
from meter import URL_PREFIX, measure, members, rows, strangers
from tables import Rows, pair
from tool import run, write_urls
from workloads import M

KINDS = {"static": ["--static"], "Bloom": []}


def static_build() -> Rows:
    yield ["100M e-mail addresses at 0.001", "Seconds", "Peak MB", "Filter, MB", "Missed"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "addresses").open("wb") as file:
            for ids in np.split(np.random.default_rng(1).permutation(100 * M), 100):
                file.write(rows(ids, b"", b"@example.org\n")[:, len(URL_PREFIX) :].tobytes())
        for kind, options in KINDS.items():
            build = ["rustbloom", "build", "addresses", "--error", "0.001", "-o", kind, *options]
            cost = run(folder, *build, times=2)
            run(folder, "rustbloom", "filter", kind, "addresses", "--invert", "--count")
            size = f"{(folder / kind).stat().st_size / M:.1f}"
            yield [kind, *cost, size, int((folder / "output").read_text())]


def static_lookups() -> Rows:
    yield ["Items", "Rate", "Bits an item, static / Bloom", "Hit", "Ratio", "Miss", "Ratio"]
    for count, rates in [(M, [0.01, 0.001, 1e-6]), (100 * M, [0.01, 0.001, 1e-6])]:
        with tempfile.TemporaryDirectory() as name, Server() as first, Server() as second:
            folder, servers = Path(name), [first.start(), second.start()]
            write_urls(folder / "urls", np.arange(count))
            for rate in rates:
                for server, options in zip(servers, KINDS.values(), strict=True):
                    run(
                        folder, "rustbloom", "build", "urls", f"--error={rate}", "-o", "f", *options
                    )
                    run(folder, "rustbloom", "push", "f", "k", f"--server=unix://{server.socket}")
                bits = (f"{8 * it('MEMORY', 'USAGE', 'k') / count:.1f}" for it in servers)
                row = [f"{count // M}M", f"{rate:g}", " / ".join(bits)]
                for ids in (members(4 * M, count), strangers(4 * M)):
                    static, bloom = measure(servers, ["BF.MEXISTS", "k"], ids)
                    row += [
                        pair(static.inside, bloom.inside),
                        f"{static.inside / bloom.inside:.2f}",
                    ]
                yield row
