"""Published blocklists beside an exact matcher that shares no code with the product.

`LISTS` names a folder of them. None is in the repository, since each has its own licence.
"""

import ipaddress
import os
import random
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support import bulk, tool
from tool_support import in_a_scratch_folder, remote  # noqa: F401

LISTS = sorted(Path(os.environ["LISTS"]).resolve().iterdir()) if os.environ.get("LISTS") else []
NAME = r"((?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?"
SYNTAXES = [
    re.compile(pattern)
    for pattern in (
        r"(https?://\S+)",
        r"([\da-f.:]+/\d+)",
        NAME,
        rf"(?:0\.0\.0\.0|127\.0\.0\.1)\s+(?!local\b|localhost\b|0\.0\.0\.0$){NAME}",
        rf"(?:@@)?\|\|{NAME}\^(?:\$(?:important|all|doc|document))?",
        rf"(?:server|local|address)=/{NAME}/(?:0\.0\.0\.0)?",
        rf'local-zone: "{NAME}" \w+',
        rf"{NAME} CNAME \.",
    )
]


def url_key(url):
    parts = urlsplit(url)
    return parts.hostname + (parts.path or "/") + (f"?{parts.query}" if parts.query else "")


def read(path):
    """Each entry is true, and each exception false."""
    verdicts = {}
    for line in path.read_text().splitlines():
        line = re.sub(r"(^|\s)[#!;].*", "", line).strip()
        if entry := next((it[1] for syntax in SYNTAXES if (it := syntax.fullmatch(line))), None):
            if "://" in entry:
                key = url_key(entry)
            elif "/" in entry or re.fullmatch(r"[\d.]+", entry):
                key = ipaddress.ip_network(entry, strict=False)
            else:
                key = entry.lower() if entry.isascii() else entry.encode("idna").decode()
            verdicts[key] = verdicts.get(key, True) and not line.startswith("@@")
    return verdicts


def candidates(question):
    host = question.rpartition("@")[2]
    if "://" in question:
        host, key = urlsplit(question).hostname, url_key(question)
        page = key.partition("?")[0]
        yield from (key, page)
        yield from (page[: at + 1] for at in reversed(range(len(page))) if page[at] == "/")
    if re.fullmatch(r"[\d.]+|.*:.*", host):
        network = ipaddress.ip_network(host)
        yield from (network.supernet(bits) for bits in range(network.max_prefixlen + 1))
        return
    labels = host.lower().split(".")
    yield ".".join(labels)
    for parent in (".".join(labels[at:]) for at in range(1, len(labels))):
        yield from (f"*.{parent}", parent)


def questions_near(key):
    if not isinstance(key, str):
        first, last = int(key[0]), int(key[-1])
        near = [type(key[0])(it) for it in (max(first - 1, 0), first, last, last + 1)]
        return [*map(str, near), f"http://{f'[{near[1]}]' if key.version == 6 else near[1]}:81/a"]
    if "/" in key:
        page, host = key.partition("?")[0], key.partition("/")[0]
        urls = [key, f"{key}#a", f"{key}x", f"{page}?a", f"{page}a/b/c", f"{host}/", f"x.{key}"]
        return [host, *(f"https://{it}" for it in urls if not re.match(r"x\.[\d.]+/", it))]
    name = key.removeprefix("*.")
    parent = name.partition(".")[2] or "example"
    return [name.upper(), parent, f"x{name}", f"ann@{name}", f"https://a.b.{name}:81/c/d/e/f?g"]


@pytest.mark.skipif(not LISTS, reason="needs LISTS=folder")
@pytest.mark.parametrize("path", LISTS or [None], ids=lambda it: it and it.name)
@pytest.mark.parametrize("kind", [[], ["--static"]], ids=["bloom", "static"])
def test_answers_are_those_of_an_exact_matcher(server, path, kind):
    verdicts = read(path)
    sample = random.Random(28).sample(list(verdicts), min(len(verdicts), 10_000))
    keys = [*sample, *(key for key, is_entry in verdicts.items() if not is_entry)]
    asked = [question for key in keys for question in questions_near(key)]
    asked += [key for key in verdicts if isinstance(key, str) and not re.search("[*/]", key)]
    expected = [
        next((verdicts[it] for it in candidates(q) if it in verdicts), False) for q in asked
    ]
    built = tool("build", path, "--match", "address", *kind, "-o", "f", check=False)
    assert built.returncode == 0, built.stderr
    tool("push", "f", "k", *remote(server))
    answers = bulk(server, "BF.BULKEXISTS", "k", map(str.encode, asked))
    rows = list(zip(asked, expected, (it == ord("1") for it in answers), strict=True))
    missed = [question for question, is_listed, answer in rows if is_listed and not answer]
    wrong = [question for question, is_listed, answer in rows if answer and not is_listed]
    bits = 8 * server("MEMORY", "USAGE", "k") / len(verdicts)
    print(
        f"{path.name}: {len(verdicts)} entries, {bits:.1f} bits each, {len(asked)} questions,",
        f"{sum(expected)} covered, {len(wrong)} false positives;",
        built.stderr.decode(),
    )
    assert missed == [] and 0 < sum(expected) < len(asked)
    # At 1e-6, a second one among so few questions is most unlikely.
    assert len(wrong) <= 1, wrong[:20]
