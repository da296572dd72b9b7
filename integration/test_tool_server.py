"""The command when a server fails, changes a key under it, or is hard to reach."""

import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from harness.server import StartError, free_port, program, wait_for
from support import bulk, tool, urls
from tool_support import (
    LINES,
    Proxy,
    at_nth,
    by_port,
    certify,
    cluster,
    failure,
    in_a_scratch_folder,  # noqa: F401
    lines,
    names,
    remote,
    running,
)


@pytest.mark.parametrize("family", ["BF", "CF"])
@pytest.mark.parametrize("change", [["DEL", "k"], ["SET", "k", "text"]])
@pytest.mark.parametrize("args", [["add", "k"], ["filter", "k", "-v"], ["dedupe", "--state", "k"]])
def test_a_key_that_goes_away_midway_is_an_error(server, family, change, args):
    server(f"{family}.RESERVE", "k", *[0.01] * (family == "BF"), 10**5)
    bulk(server, f"{family}.BULKADD", "k", urls(50_000))
    command = f"{family}.BULKADD" if args[0] == "add" else f"{family}.BULKEXISTS"
    with Proxy(server, at_nth(command, 2, lambda _: server(*change))) as proxy:
        message = failure(*args, *proxy.remote, stdin=LINES)
    assert ("no longer exists" if change[0] == "DEL" else "holds a string, not a filter") in message
    assert server("TYPE", "k") in ("none", "string")


def two_layers(server, key, first):
    """A filter whose dump has two chunks of data."""
    server("BF.RESERVE", key, 1e-6, 1000)
    bulk(server, "BF.BULKADD", key, urls(first + 2000, first))
    return lines(urls(first + 2000, first))


@pytest.mark.parametrize("rights", [[], ["-watch"], ["-copy"]])
def test_pull_of_a_key_that_is_replaced_meanwhile(start, rights):
    server = start(load=["layout", "redisbloom"])
    two_layers(server, "k", 0)
    new = two_layers(server, "next", 2000)
    server("ACL", "SETUSER", "default", *rights)
    with Proxy(server, at_nth("BF.SCANDUMP", 3, lambda _: server("RENAME", "next", "k"))) as proxy:
        if rights == ["-copy"]:
            assert "pause its writers" in failure("pull", "k", "-o", "f", *proxy.remote)
            assert names() == []
        tool("pull", "k", "-o", "f", *proxy.remote)
    assert tool("filter", "f", stdin=lines(urls(4000))) == new
    assert names(server) == ["k"]


def test_pull_of_a_key_that_is_replaced_by_a_fuller_twin(server):
    for key, items in {"k": urls(1000), "next": urls(3000, 1000)}.items():
        server("BF.RESERVE", key, 1e-6, 400_000)
        server("BF.MADD", key, "the same first item", *items)
    with Proxy(server, at_nth("BF.SCANDUMP", 3, lambda _: server("RENAME", "next", "k"))) as proxy:
        tool("pull", "k", "-o", "f", *proxy.remote)
    assert tool("filter", "f", stdin=lines(urls(3000))) == lines(urls(3000, 1000))


def test_pull_of_a_busy_bloom_filter_needs_no_copy(laid_out):
    items, later = two_layers(laid_out, "k", 0), urls(10**6, 2000)
    laid_out("ACL", "SETUSER", "default", "-copy")
    with Proxy(laid_out, lambda _: laid_out("BF.ADD", "k", next(later))) as proxy:
        tool("pull", "k", "-o", "f", *proxy.remote)
    assert tool("filter", "f", stdin=items) == items


@pytest.mark.parametrize("creation", ["BF.RESERVE k 0.01 1000 WINDOW 3600", "CF.RESERVE k 1000"])
def test_pull_of_a_key_that_is_never_left_alone(server, creation):
    server(*creation.split())
    add, later = f"{creation[:2]}.ADD", urls(10**6)
    server(add, "k", "early")
    with Proxy(server, lambda _: server(add, "k", next(later))) as proxy:
        tool("pull", "k", "-o", "f", *proxy.remote)
    assert tool("check", "f", "early") == b"early\n"
    assert names(server) == ["k"]


def test_pull_needs_no_write(pair):
    primary, replica = pair
    items = two_layers(primary, "k", 0)
    replica.catch_up(primary)
    tool("pull", "k", "-o", "f", *remote(replica))
    assert tool("filter", "f", stdin=items) == items


@pytest.mark.parametrize(("command", "is_replaced"), [("BF.LOADCHUNK", False), ("RENAME", True)])
def test_an_interrupted_push_leaves_one_whole_set_and_no_more(server, command, is_replaced):
    tool("add", "k", *remote(server), stdin=b"old\n")
    tool("build", "-o", "f", "--shards", 3, "--capacity", "3M", stdin=LINES)
    has_started = threading.Event()

    def interrupt(_):
        has_started.wait()
        process.terminate()

    hook = at_nth(command, 2 if is_replaced else 6, interrupt)
    with Proxy(server, hook) as proxy, running("push", "f", "k", *proxy.remote) as process:
        has_started.set()
        assert process.wait(60) == -signal.SIGTERM
    assert names(server) == (["k", "k:0", "k:1", "k:2"] if is_replaced else ["k"])
    kept = LINES if is_replaced else b"old\n"
    assert tool("filter", "k", *remote(server), stdin=kept) == kept


def test_a_server_that_does_not_answer_is_given_up_on(server):
    tool("build", "-o", "f", stdin=LINES)
    brief = ["--timeout", "0.5s"]
    # Far longer than the test waits.
    server("CLIENT", "PAUSE", 600_000, "WRITE")
    assert "no reply within" in failure("push", "f", "k", *remote(server), *brief, timeout=30)
    server.process.send_signal(signal.SIGSTOP)
    assert "no reply within" in failure("info", "k", *remote(server), *brief, timeout=30)


def test_a_cluster_that_is_down_is_given_up_on(start):
    node = start("--cluster-enabled", "yes", tcp=True)
    message = failure("add", "k", *by_port(node), "--timeout", "2s", stdin=b"a\n", timeout=30)
    assert "CLUSTERDOWN" in message


def test_a_push_that_is_evicted_names_the_cause(start):
    server = start("--maxmemory-policy", "volatile-lru")
    tool("build", "-o", "f", "--capacity", "5M", stdin=LINES)
    tool("push", "f", "k", *remote(server))

    def leave_little_room(_):
        server("CONFIG", "SET", "maxmemory", server.used_memory() - 2_000_000)

    with Proxy(server, at_nth("BF.LOADCHUNK", 3, leave_little_room)) as proxy:
        assert "was evicted or deleted; maxmemory" in failure("push", "f", "k", *proxy.remote)
    assert server.info("stats")["evicted_keys"] == "1" and names(server) == ["k"]


def test_a_set_that_cannot_be_created_leaves_nothing(start):
    server = start("--maxmemory", "20mb")
    assert "OOM" in failure("add", "k", *remote(server), "--shards", 8, "--capacity", "40M")
    assert names(server) == []


def test_a_sentinel_is_named():
    Path("sentinel.conf").write_text(f"port 0\nunixsocket {(path := Path('socket').resolve())}\n")
    argv = [program(), "sentinel.conf", "--sentinel"]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as sentinel:
        try:
            wait_for(path.exists, "the Sentinel")
            assert "give redis+sentinel://" in failure("info", "k", "--server", f"unix://{path}")
        finally:
            sentinel.kill()


def test_a_cluster_is_followed_through_a_migration_without_cluster_commands(start):
    nodes = cluster(start, 2)
    for node in nodes:
        node("ACL", "SETUSER", "me", "on", ">secret", "~*", "+@all", "-cluster")
    limited = by_port(nodes[0], "me:secret@")
    tool("add", "set", *limited, "--shards", 8, stdin=LINES)
    assert all(node("DBSIZE") for node in nodes)

    source, target = nodes
    key = next(key for key in names(source) if key != "set")
    slot, ids = source("CLUSTER", "KEYSLOT", key), [it("CLUSTER", "MYID") for it in nodes]
    target("CLUSTER", "SETSLOT", slot, "IMPORTING", ids[0])
    source("CLUSTER", "SETSLOT", slot, "MIGRATING", ids[1])
    source("MIGRATE", "127.0.0.1", target.port, key, 0, 60_000)
    assert tool("filter", "set", *limited, stdin=LINES) == LINES
    tool("pull", "set", "-o", "f", *limited)
    assert tool("filter", "f", stdin=LINES) == LINES


def test_after_a_lost_connection_only_harmless_commands_are_sent_again(start):
    (node,) = cluster(start, 1)
    node("CF.RESERVE", "cuckoo", 1000)

    def run_and_cut_off(words):
        node(*words)
        raise ConnectionError

    def through_a_cut(command, *args):
        with Proxy(node, at_nth(command, 1, run_and_cut_off)) as proxy:
            return tool(*args, *proxy.remote, stdin=b"a\n", check=False)

    done = through_a_cut("CF.BULKADD", "add", "cuckoo")
    assert done.returncode == 1 and b"not sent again" in done.stderr
    assert node("CF.COUNT", "cuckoo", "a") == 1
    node("CF.ADD", "cuckoo", "a")
    assert through_a_cut("CF.MDEL", "remove", "cuckoo").returncode == 1
    assert node("CF.COUNT", "cuckoo", "a") == 1
    assert through_a_cut("BF.BULKADD", "add", "bloom").returncode == 0
    assert through_a_cut("BF.BULKEXISTS", "filter", "bloom").stdout == b"a\n"


def test_tls_with_a_private_authority_and_a_client_certificate(start):
    files, port = certify("IP:127.0.0.1"), free_port()
    try:
        server = start("--tls-port", port, *files)
    except StartError:
        pytest.skip("this server was built without TLS")
    add = ["add", "k", "--server", f"rediss://127.0.0.1:{port}"]
    authority, identity = ["--cacert", "ca.pem"], ["--cert", "leaf.pem", "--key", "leaf.key"]
    assert "--cacert names" in failure(*add, *identity)
    assert "give --cert and --key" in failure(*add, *authority)
    assert "rediss://" in failure("add", "k", *remote(server), *authority)
    tool(*add, *authority, *identity, stdin=b"a\n")
    server("CONFIG", "SET", "tls-auth-clients", "no")
    tool(*add, stdin=b"b\n", env=os.environ | {"SSL_CERT_FILE": "ca.pem"})
    assert server("BF.MEXISTS", "k", "a", "b") == [1, 1]


def test_the_url_may_come_from_the_environment(server, monkeypatch):
    assert "RUSTBLOOM_SERVER is not set" in failure("add", "k", "--server", "env")
    monkeypatch.setenv("RUSTBLOOM_SERVER", remote(server)[1])
    tool("add", "file", stdin=b"a\n")
    tool("add", "key", "--server", "env", stdin=b"b\n")
    assert (names(), names(server)) == (["file"], ["key"])
    tool("push", "file", "pushed")
    tool("pull", "key", "-o", "pulled")
    assert server("BF.EXISTS", "pushed", "a") == 1 and tool("check", "pulled", "b") == b"b\n"
    monkeypatch.setenv("RUSTBLOOM_SERVER", "redis://me:s3cret@127.0.0.1:x/y")
    message = failure("push", "file", "k")
    assert "RUSTBLOOM_SERVER URL is not valid" in message and "s3cret" not in message
