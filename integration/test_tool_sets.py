"""A set describes itself, in files and on servers."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import tool, urls
from tool_support import (
    EXACT,
    SAMPLES,
    TRIMMING,
    Proxy,
    at_nth,
    failure,
    in_a_scratch_folder,  # noqa: F401
    lines,
    names,
    remote,
    replaced_twice,
    warned,
)

FEW = lines(urls(500))
GOLDEN = SAMPLES / "sets-v1"
GOLDEN_ITEMS = " Ads.Example\nÉCOLE\nplain\n".encode()


class InFiles:
    options, separator, sidecar = (), ".", "s.description"

    def make(self, *options, stdin=FEW):
        tool("build", "-o", "s", *EXACT, *options, stdin=stdin)

    def copy(self, *options):
        return ["merge", "s", "s", "-o", "copy", *options]

    def names(self):
        return names()

    def get(self, name):
        return Path(name).read_bytes()

    def put(self, name, value):
        Path(name).write_bytes(value)

    def delete(self, name):
        os.remove(name)


class OnServer:
    separator, sidecar = ":", "s:description"

    def __init__(self, server):
        self.server, self.options = server, remote(server)

    def make(self, *options, stdin=FEW):
        tool("build", "-o", "built", *EXACT, *options, stdin=stdin)
        tool("push", "built", "s", *self.options)

    def copy(self, *options):
        return ["pull", "s", "-o", "copy", *self.options, *options]

    def names(self):
        return names(self.server)

    def get(self, name):
        return self.server("GET", name)

    def put(self, name, value):
        self.server("SET", name, value)

    def delete(self, name):
        self.server("DEL", name)


@pytest.fixture(params=["files", "server"])
def store(request):
    return InFiles() if request.param == "files" else OnServer(request.getfixturevalue("server"))


def shaped(shards):
    return ["--shards", shards] if shards else []


def test_every_subcommand_follows_the_description(store):
    store.make("--shards", 12, "--lowercase", "--trim", "--cuckoo", stdin=FEW + b" Old\n")
    tool("add", "s", *store.options, stdin=b"NEW \n")
    tool("remove", "s", *store.options, stdin=b"OLD\n")
    asked = FEW.upper() + b"new\n"
    assert tool("filter", "s", *store.options, stdin=asked + b"old\n") == asked
    assert tool("check", "s", " nEw", "old", *store.options) == b" nEw\n"
    assert tool("dedupe", "--state", "s", *store.options, stdin=asked + b"X\nx\n") == b"X\n"
    info = json.loads(tool("info", "s", "--json", *store.options))
    assert (info["shards"], info["lowercase"], info["trim"], info["items"]) == (12, True, True, 502)


@pytest.mark.parametrize("options", [["--lowercase"], ["--lowercase", "--shards", 3]])
def test_add_describes_a_new_set_and_a_copy_keeps_that(store, options):
    tool("add", "s", *store.options, *options, stdin=b"Ads.Example\n")
    tool(*store.copy())
    assert tool("check", "copy", "ADS.example") == b"ADS.example\n"


@pytest.mark.parametrize(("actual", "asked"), [(12, 8), (12, 13), (None, 4)])
def test_another_count_is_refused(store, actual, asked):
    store.make(*shaped(actual))
    before, cause = store.names(), "has 12 shards" if actual else "is one filter"
    for args in (["filter", "s"], ["add", "s"], ["info", "s"], ["check", "s", "a"]):
        assert cause in failure(*args, *store.options, "--shards", asked, stdin=FEW)
    assert cause in failure(*store.copy("--shards", asked))
    if store.options:
        assert cause in failure("push", "built", "other", *store.options, "--shards", asked)
    assert store.names() == before


def test_a_replacement_leaves_nothing_behind(store):
    def shards(count):
        return [f"s{store.separator}{number}" for number in range(count)]

    steps = [
        (["--shards", 12], shards(12)),
        (["--shards", 8], shards(8)),
        (["--lowercase"], []),
        (["--lowercase"], []),
        (["--shards", 1], shards(1)),
        (["--shards", 3, "--trim"], shards(3)),
        ([], []),
        (["--trim"], []),
    ]
    for step, (options, beside) in enumerate(steps):
        items = lines(urls(100 * step + 100, 100 * step))
        store.make(*options, stdin=items)
        assert store.names() == sorted(["s", *beside])
        assert tool("filter", "s", *store.options, stdin=lines(urls(1000))) == items
        if not beside:
            store.put(store.sidecar, TRIMMING)


def test_a_set_without_a_description_works_with_its_count(store):
    store.make("--shards", 12)
    store.delete("s")
    tool("add", "s", *store.options, "--shards", 12, stdin=b"new\n")
    assert tool("filter", "s", *store.options, "--shards", 12, stdin=FEW + b"new") == FEW + b"new\n"
    before = store.names()
    assert "give --shards 12" in failure("add", "s", *store.options, stdin=b"a\n")
    assert "more than 8 shards" in failure(*store.copy("--shards", 8))
    assert f"s{store.separator}12" in failure("add", "s", *store.options, "--shards", 13)
    assert store.names() == before
    store.make("--shards", 8)
    assert len(store.names()) == 1 + 8


@pytest.mark.parametrize("options", [["--shards", 3], []])
def test_a_description_without_its_filters_is_an_error(store, options):
    store.make(*options)
    if not options:
        store.put(store.sidecar, TRIMMING)
    for name in set(store.names()) - {"s" if "--shards" in options else store.sidecar}:
        store.delete(name)
        for args in (["add", "s"], ["filter", "s", "-v"], ["dedupe", "--state", "s"]):
            assert "is missing, though" in failure(*args, *store.options, stdin=b"a\n")
    store.make(*options)
    assert tool("filter", "s", *store.options, stdin=FEW) == FEW


def test_a_damaged_or_newer_description_is_refused(store):
    store.make("--shards", 3)
    sound = store.get("s")
    faults = {
        sound[:-9]: "damaged",
        sound.replace(b":3", b":0"): "damaged",
        sound.replace(b"trim", b"trimmed"): "damaged",
        b'{"rustbloom_set":3,"other":1}': "newer release",
    }
    for description, cause in faults.items():
        store.put("s", description)
        assert cause in failure("filter", "s", *store.options, stdin=FEW)
    store.put("s", json.dumps(json.loads(sound), indent=2, sort_keys=True).encode())
    assert tool("filter", "s", *store.options, stdin=FEW) == FEW


def test_a_replacement_that_was_cut_off_is_an_error_until_the_next(store):
    store.make("--shards", 3)
    sound, brief = store.get("s"), ["--timeout", "1s"]
    store.put("s", sound.replace(b"}", b',"replacing":"shape"}'))
    assert "was cut off" in failure("filter", "s", *store.options, *brief, stdin=FEW)
    store.make("--shards", 3)
    assert tool("filter", "s", *store.options, stdin=FEW) == FEW


def test_other_peoples_data_is_never_overwritten(store):
    store.put("s", b"mine")
    store.put(store.sidecar, b"mine too")
    add = ["add", "s", *store.options, "--shards", 2]
    assert "is taken" in failure(*add, "--lowercase", stdin=FEW)
    assert "must be given --shards" in warned(*add, stdin=FEW)[1]
    assert tool("filter", *add[1:], stdin=FEW) == FEW
    assert (store.get("s"), store.get(store.sidecar)) == (b"mine", b"mine too")


def test_numbered_backups_outlive_a_build():
    for name in ("s", "s.0", "s.1"):
        tool("build", "-o", name, stdin=FEW)
    tool("build", "-o", "s", stdin=FEW)
    os.remove("s")
    assert "s.0 may be a shard" in warned("build", "-o", "s", stdin=FEW)[1]
    assert names() == ["s", "s.0", "s.1"]


def test_lowercasing_only_one_side_is_warned_of(store):
    store.make(stdin=b"Name\n")
    for subcommand in ("filter", "add"):
        assert (
            "made without --lowercase"
            in warned(subcommand, "s", *store.options, "--lowercase", stdin=b"Name\n")[1]
        )


def test_adds_at_once_lose_nothing(store):
    parts = [lines(urls(2000 * n + 2000, 2000 * n)) for n in range(8)]
    for name, options in {"plain": [], "described": ["--shards", 3, "--trim"]}.items():
        add = ["add", name, *store.options, *options]
        with ThreadPoolExecutor(len(parts)) as pool:
            list(pool.map(lambda part, add=add: tool(*add, stdin=part), parts))
        assert tool("filter", name, *store.options, "-c", stdin=b"".join(parts)) == b"16000\n"
    assert len(store.names()) == 1 + 4


def test_readers_miss_nothing_while_a_set_changes_shape(store):
    store.make("--shards", 12)
    counts, rounds = [8, 12, 12, None, 5, None, 3] * 3, 0
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(lambda: [store.make(*shaped(count)) for count in counts])
        while not writer.done() or not rounds:
            assert tool("filter", "s", *store.options, "--invert", stdin=FEW * 20) == b""
            rounds += 1
        writer.result()


@pytest.mark.parametrize(("old", "new"), [(12, 8), (8, 12), (4, 4), (4, None), (None, 4)])
def test_a_push_between_two_lookups_of_one_batch(server, old, new):
    store = OnServer(server)
    store.make(*shaped(old))
    push = at_nth("BF.BULKEXISTS", 2 if old else 1, lambda _: store.make(*shaped(new)))
    with Proxy(server, push) as proxy:
        assert tool("filter", "s", *proxy.remote, stdin=FEW) == FEW
    assert json.loads(tool("info", "s", "--json", *store.options))["shards"] == new


@pytest.mark.parametrize(("new", "state"), [(8, "shape"), (12, "items")])
def test_a_reader_in_the_middle_of_a_push(server, new, state):
    OnServer(server).make("--shards", 12)
    tool("build", "-o", "next", "--shards", new, stdin=FEW)
    seen, brief = {}, ["--timeout", "0.2s"]

    def look(_):
        seen["state"] = json.loads(server("GET", "s"))["replacing"]
        seen["filter"] = tool(
            "filter", "s", *remote(server), *brief * (state == "shape"), stdin=FEW, check=False
        )
        seen["pull"] = tool("pull", "s", "-o", "copy", *remote(server), *brief, check=False)

    with Proxy(server, at_nth("RENAME", 5, look)) as proxy:
        tool("push", "next", "s", *proxy.remote)
    assert seen["state"] == state and seen["pull"].returncode == 1
    assert (seen["filter"].returncode, seen["filter"].stdout) == (
        (0, FEW) if new == 12 else (1, b"")
    )


def test_a_push_that_is_overtaken_stops(server):
    store = OnServer(server)
    store.make("--shards", 4)
    tool("build", "-o", "slow", "--shards", 4, stdin=FEW)
    with Proxy(server, at_nth("EXPIRE", 3, lambda _: store.make("--shards", 3))) as proxy:
        assert "another writer" in failure("push", "slow", "s", *proxy.remote)
    assert tool("filter", "s", *store.options, stdin=FEW) == FEW
    assert store.names() == ["s", "s:0", "s:1", "s:2"]


@pytest.mark.parametrize(
    ("subcommand", "change", "cause"),
    [
        ("add", ["--shards", 5], "other shards"),
        ("filter", ["--shards", 4, "--lowercase"], "no longer"),
    ],
)
def test_a_run_that_cannot_follow_a_replacement_fails(server, subcommand, change, cause):
    store = OnServer(server)
    store.make("--shards", 4)
    command = "BF.BULKADD" if subcommand == "add" else "BF.BULKEXISTS"
    with Proxy(server, at_nth(command, 2, lambda _: store.make(*change))) as proxy:
        assert cause in failure(subcommand, "s", *proxy.remote, stdin=FEW)


@pytest.mark.parametrize("shards", [0, 3])
@pytest.mark.parametrize("families", [([], ["--cuckoo"]), (["--cuckoo"], [])])
def test_a_reader_follows_a_replacement_by_the_other_family(server, shards, families):
    store, (old, new) = OnServer(server), families
    store.make(*shaped(shards), *old)
    command = "CF.BULKEXISTS" if old else "BF.BULKEXISTS"
    with Proxy(server, at_nth(command, 1, lambda _: store.make(*shaped(shards), *new))) as proxy:
        assert tool("filter", "s", *proxy.remote, stdin=FEW) == FEW


@pytest.mark.parametrize("between", [["--cuckoo"], ["--shards", 3]])
def test_a_reader_follows_two_replacements_that_leave_the_set_as_it_was(server, between):
    def read(proxy):
        assert tool("filter", "s", *proxy.remote, stdin=lines(urls(50))) == lines(urls(50))

    replaced_twice(server, "s", between, read)


def test_a_set_with_shards_may_be_both_a_source_and_the_output_of_a_merge(store):
    more = lines(urls(1000, 500))
    sizing = ["--shards", 3, "--capacity", 5000, *EXACT, *store.options]
    tool("add", "s", *sizing, stdin=FEW)
    tool("add", "more", *sizing, stdin=more)
    tool("merge", "s", "more", "-o", "s", *store.options)
    assert tool("filter", "s", *store.options, stdin=FEW + more) == FEW + more


def test_a_bad_last_shard_leaves_the_set_on_the_server_as_it_was(server):
    for key in ("s", "a", "b"):
        tool("add", key, "--shards", 3, "--capacity", 5000, *remote(server), stdin=key.encode())
    server("DEL", "b:2")
    server("BF.RESERVE", "b:2", 0.1, 10)
    tool("build", "-o", "f", "--shards", 3, stdin=FEW)
    Path("f.2").write_bytes(Path("f.2").read_bytes()[:-1])
    before = server("DEBUG", "DIGEST")
    assert "cannot merge" in failure("merge", "a", "b", "-o", "s", *remote(server))
    assert "cut short" in failure("push", "f", "s", *remote(server))
    assert server("DEBUG", "DIGEST") == before


@pytest.mark.parametrize("rights", [["~s:*", "+@all"], ["~*", "+@all", "-@string"]])
def test_a_user_who_may_touch_only_the_shards(start, rights):
    server = start(tcp=True)
    server("ACL", "SETUSER", "me", "on", ">secret", *rights)
    limited = ["--server", f"redis://me:secret@127.0.0.1:{server.port}", "--shards", 2]
    tool("build", "-o", "f", "--shards", 2, stdin=FEW)
    assert "must be given --shards" in warned("push", "f", "s", *limited)[1]
    done = tool("filter", "s", *limited, stdin=FEW, check=False)
    assert (done.returncode, done.stdout, names(server)) == (0, FEW, ["s:0", "s:1"])


def test_a_set_with_shards_still_gets_version_1_of_the_description():
    options = ["--shards", 3, "--lowercase", "--whole-lines"]
    tool("build", "-o", "sharded", *EXACT, *options, stdin=GOLDEN_ITEMS)
    assert Path("sharded").read_bytes() == (GOLDEN / "sharded").read_bytes()


@pytest.mark.parametrize(
    ("name", "asked", "keys"),
    [
        ("sharded", " ADS.example\nÉcole\n", ["k", "k:0", "k:1", "k:2"]),
        ("single", "Ads.Example\t\n\u00a0plain\n", ["k"]),
    ],
)
def test_version_1_of_the_description(server, name, asked, keys):
    """A copy's filters take over the rules, so a single one needs its description no longer."""
    tool("push", GOLDEN / name, "k", *remote(server))
    assert names(server) == keys
    for place in ([GOLDEN / name], ["k", *remote(server)]):
        assert tool("check", *place, *asked.splitlines(), "other") == asked.encode()


def test_a_filter_in_another_layout_keeps_its_description(server):
    server("BF.INSERT", "k", "LAYOUT", "redisbloom", "ITEMS", "a")
    server("SET", "k:description", TRIMMING)
    tool("pull", "k", "-o", "f", *remote(server))
    tool("push", "f", "copy", *remote(server))
    assert server("EXISTS", "copy:description") and names() == ["f", "f.description"]
    assert tool("check", "copy", " a ", *remote(server)) == b" a \n"


def test_a_lookup_notices_a_single_filter_that_stops_lowercasing(server):
    store = OnServer(server)
    store.make("--lowercase")
    with Proxy(server, at_nth("BF.BULKEXISTS", 1, lambda _: store.make())) as proxy:
        assert "no longer lowercases" in failure("filter", "s", *proxy.remote, stdin=FEW)
