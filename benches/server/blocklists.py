"""Filters that match addresses, and filters that lowercase, beside plain ones."""

import contextlib
import ipaddress
import random
import string
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness.server import Server
from harness.wire import frame
from meter import URL_PREFIX, measure_frames, rows
from static import KINDS
from tables import Rows, pair
from tool import run
from workloads import M

QUESTIONS, BATCH = 2 * M, 100


def word(draws: random.Random, most: int) -> str:
    return "".join(draws.choices(string.ascii_lowercase, k=draws.randint(3, most)))


def domain(draws: random.Random) -> str:
    """Of two to four labels, in about the shares that published lists have."""
    subdomains = draws.choices([0, 1, 2], [4, 5, 1])[0]
    labels = [*(word(draws, 6) for _ in range(subdomains)), word(draws, 6) + word(draws, 8)]
    return ".".join([*labels, draws.choice(["com", "net", "org", "info"])])


def url(draws: random.Random, host: str) -> str:
    path = "/".join(word(draws, 10) for _ in range(draws.randint(1, 3)))
    return f"https://{host}/{path}" + draws.choice(["", f"?id={draws.randrange(M)}"])


def mixed_entry(draws: random.Random) -> str:
    [kind] = draws.choices(["domain", "wildcard", "page", "folder", "range"], [80, 5, 9, 5, 1])
    name = domain(draws)
    if kind == "range":
        return f"{ipaddress.IPv4Address(draws.getrandbits(32))}/{draws.randint(16, 31)}"
    page = url(draws, name)
    forms = {"domain": name, "wildcard": f"*.{name}", "page": page}
    return forms.get(kind, page.rpartition("/")[0] + "/")


@contextlib.contextmanager
def two_servers() -> Iterator[tuple[Path, list[Server]]]:
    with tempfile.TemporaryDirectory() as name, Server() as first, Server() as second:
        yield Path(name), [first.start(), second.start()]


def addresses() -> Rows:
    yield [
        "1M entries at 1e-6",
        "Filter",
        "Bits an entry",
        "`MEXISTS`",
        "Ratio",
        "`BULKEXISTS`",
        "Ratio",
    ]
    draws = random.Random(1)
    domains = [domain(draws) for _ in range(M)]
    # One URL in ten is at a listed domain.
    hosts = (draws.choice(domains) if at % 10 == 0 else domain(draws) for at in range(QUESTIONS))
    asked = [url(draws, host) for host in hosts]
    batches = [asked[at : at + BATCH] for at in range(0, QUESTIONS, BATCH)]
    commands = {
        "BF.MEXISTS": [frame(["BF.MEXISTS", "k", *it]) for it in batches],
        "BF.BULKEXISTS": [frame(["BF.BULKEXISTS", "k", "LINES", "\n".join(it)]) for it in batches],
    }
    lists = {"domains": domains, "mixed": [mixed_entry(draws) for _ in range(M)]}
    with two_servers() as (folder, servers):
        for name, entries in lists.items():
            (folder / "list").write_text("\n".join(entries))
            for kind, options in (KINDS | {"grown": ["--capacity=100"]}).items():
                for server, rule in zip(servers, ["--match=address", "--whole-lines"], strict=True):
                    run(
                        folder,
                        "rustbloom",
                        "build",
                        "list",
                        rule,
                        "--error=1e-6",
                        "-o",
                        "f",
                        *options,
                    )
                    run(folder, "rustbloom", "push", "f", "k", f"--server=unix://{server.socket}")
                bits = (f"{8 * it('MEMORY', 'USAGE', 'k') / M:.1f}" for it in servers)
                row = [name, kind, " / ".join(bits)]
                for command, frames in commands.items():
                    matching, plain = measure_frames(servers, command, frames * 3, 3 * QUESTIONS)
                    row += [
                        pair(matching.inside, plain.inside),
                        f"{matching.inside / plain.inside:.1f}",
                    ]
                yield row


def lowercased_mail() -> Rows:
    yield [
        "100M e-mail addresses at 0.001",
        "Seconds",
        "`MEMORY USAGE`, MB",
        "Resident, MB",
        "Absent",
    ]
    with two_servers() as (folder, servers):
        with (folder / "addresses").open("wb") as file:
            for ids in np.split(np.random.default_rng(1).permutation(100 * M), 100):
                file.write(rows(ids, b"", b"@Example.org\n")[:, len(URL_PREFIX) :].tobytes())
        allowed = rows(np.arange(10_000), b"", b"@example.ORG\n")[:, len(URL_PREFIX) :]
        (folder / "allowed").write_bytes(allowed.tobytes())
        build = ["rustbloom", "build", "addresses", "--error=0.001", "--lowercase", "-o", "f"]
        for server, (kind, options) in zip(servers, KINDS.items(), strict=True):
            seconds, _ = run(folder, *build, "--except=allowed", *options)
            before = server.resident_bytes()
            run(folder, "rustbloom", "push", "f", "k", f"--server=unix://{server.socket}")
            sizes = server("MEMORY", "USAGE", "k"), server.resident_bytes() - before
            run(folder, "rustbloom", "filter", "f", "addresses", "--invert", "--count")
            absent = int((folder / "output").read_text())
            yield [kind, seconds, *(f"{size / M:.1f}" for size in sizes), absent]
