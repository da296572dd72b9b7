"""The command follows a failover, in a cluster and under Sentinels."""

import contextlib
import os
import select
import signal
import socket
import time

import pytest

from harness.cluster import NODE_ARGS, TAG, attach, form
from harness.sentinel import SERVICE, ask, sentinel
from harness.server import StartError, free_port, wait_for
from support import tool
from tool_support import (
    LINES,
    by_port,
    certify,
    failure,
    in_a_scratch_folder,  # noqa: F401
    running,
)

KEY = TAG + "k"
# Longer than any test waits, so that a run can only end by noticing the failover.
PATIENT = ["--timeout", "1h"]
SIGNALS = pytest.mark.parametrize(
    "fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"]
)


@contextlib.contextmanager
def clustered(start):
    nodes = [start(*NODE_ARGS, tcp=True) for _ in range(3)]
    form(nodes)
    replica = attach(start(*NODE_ARGS, tcp=True), nodes[0], nodes)
    yield nodes[0], replica, by_port(nodes[0])


@contextlib.contextmanager
def watched(start):
    primary = start(tcp=True)
    replica = start(tcp=True).follow(primary)
    with sentinel(primary.port, replicas=1, down_after_ms=1000) as port:
        yield primary, replica, ["--server", f"redis+sentinel://127.0.0.1:{port}/{SERVICE}"]


@pytest.fixture(params=[clustered, watched])
def deployment(request, start):
    """The primary of `KEY`, its replica, and the command's options."""
    with request.param(start) as (primary, replica, where):
        yield primary, replica, [*where, *PATIENT]


def anew(server, *words):
    """A Sentinel closes the connections of the replica that it promotes."""
    with contextlib.closing(server.connect()) as link:
        return link(*words)


def answer(process, line):
    process.stdin.write(line)
    assert select.select([process.stdout], [], [], 90)[0]
    return process.stdout.readline()


@SIGNALS
def test_lookups_and_adds_go_on(deployment, fate):
    primary, replica, where = deployment
    tool("add", KEY, *where, stdin=b"a\nb\n")
    with (
        running("filter", KEY, *where) as reader,
        running("dedupe", "--state", KEY, *where) as writer,
    ):
        assert answer(reader, b"a\n") == b"a\n" and answer(writer, b"c\n") == b"c\n"
        wait_for(lambda: primary("BF.EXISTS", KEY, "c"), "the add")
        replica.catch_up(primary)
        primary.process.send_signal(fate)
        writer.stdin.write(b"a\nc\n")
        assert answer(reader, b"b\n") == b"b\n" and answer(writer, b"d\n") == b"d\n"
        for process in (reader, writer):
            assert process.communicate(timeout=90)[0] == b"" and process.returncode == 0
    assert anew(replica, "BF.MEXISTS", KEY, *"abcd") == [1] * 4


def test_a_cuckoo_add_to_a_frozen_primary_fails_once_it_is_replaced(deployment):
    primary, replica, where = deployment
    primary("CF.RESERVE", KEY, 1000)
    with running("add", KEY, *where) as process:
        process.stdin.write(b"a\n")
        wait_for(lambda: primary("CF.EXISTS", KEY, "a"), "the add")
        # This check follows each batch. It can be sent again, so it would outlive the failover.
        wait_for(lambda: b"cmd=type" in primary("CLIENT", "LIST"), "the check of the set")
        replica.catch_up(primary)
        primary.process.send_signal(signal.SIGSTOP)
        os.waitpid(primary.process.pid, os.WUNTRACED)
        assert b"not sent again" in process.communicate(b"b\n", timeout=90)[1]
    assert process.returncode == 1 and anew(replica, "CF.MEXISTS", KEY, "a", "b") == [1, 0]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_primary_that_is_only_slow_is_waited_for(start, host):
    nodes = [start("--cluster-enabled", "yes", tcp=True) for _ in range(2)]
    form(nodes)
    nodes[0]("CF.RESERVE", KEY, 1000)
    nodes[0]("CLIENT", "PAUSE", 3000, "WRITE")
    tool("add", KEY, "--server", f"redis://{host}:{nodes[0].port}", stdin=b"a\n")
    assert nodes[0]("CF.COUNT", KEY, "a") == 1


@SIGNALS
def test_a_run_that_starts_during_a_failover_waits_for_the_new_primary(start, fate):
    with watched(start) as (primary, replica, where):
        primary.process.send_signal(fate)
        tool("add", KEY, *where, *PATIENT, stdin=b"a\n", timeout=90)
    assert anew(replica, "BF.EXISTS", KEY, "a") == 1


def test_a_planned_failover_is_followed_while_the_old_primary_still_answers(start):
    with watched(start) as (primary, replica, where):
        tool("add", KEY, *where, stdin=b"a\n")
        replica.catch_up(primary)
        port = int(where[1].split(":")[2].split("/")[0])
        with running("filter", KEY, *where) as process:
            assert answer(process, b"a\n") == b"a\n"
            wait_for(lambda: ask(port, "SENTINEL", "FAILOVER", SERVICE) == "OK", "a failover")

            def has_warned():
                assert answer(process, b"a\n") == b"a\n"
                return select.select([process.stderr], [], [], 0)[0]

            wait_for(has_warned, "the warning")
            assert (
                f"the primary is now 127.0.0.1:{replica.port}".encode() in process.communicate()[1]
            )


def test_the_first_add_after_a_pause_goes_to_the_primary_of_a_planned_failover(start):
    with watched(start) as (primary, replica, where), running("add", KEY, *where) as process:
        process.stdin.write(b"a\n")
        wait_for(lambda: primary("BF.EXISTS", KEY, "a"), "the add")
        replica.catch_up(primary)
        port = int(where[1].split(":")[2].split("/")[0])
        wait_for(lambda: ask(port, "SENTINEL", "FAILOVER", SERVICE) == "OK", "a failover")
        wait_for(
            lambda: str(replica.port) in str(ask(port, "SENTINEL", "MASTER", SERVICE)[:6]),
            "the new primary",
        )
        time.sleep(0.6)
        process.communicate(b"b\n", timeout=90)
    assert process.returncode == 0 and anew(replica, "BF.MEXISTS", KEY, "a", "b") == [1, 1]


def test_sentinels_that_are_down_or_silent_are_passed_over(start):
    primary = start(tcp=True)
    with sentinel(primary.port) as port, socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = ",".join(f"127.0.0.1:{it}" for it in (free_port(), silent.getsockname()[1], port))
        tool("add", "k", "--server", f"redis+sentinel://{hosts}/{SERVICE}/2", stdin=b"a\n")
        unknown = ["--server", f"redis+sentinel://127.0.0.1:{port}/other", *PATIENT]
        assert 'has no service "other"' in failure("info", "k", *unknown, timeout=60)
    assert "refused" in failure("info", "k", *unknown, timeout=60)
    primary("SELECT", 2)
    assert primary("BF.EXISTS", "k", "a") == 1


def test_the_primary_and_the_sentinel_have_their_own_logins(start):
    primary = start(tcp=True)
    primary("ACL", "SETUSER", "me", "on", ">s3/cret", "~*", "+@all")
    with sentinel(primary.port, more_config="user me on >s3ntinel +@all") as port:

        def job(login, sentinel_login):
            url = f"redis+sentinel://{login}@127.0.0.1:{port}/{SERVICE}?sentinel_auth={sentinel_login}"
            return ["add", "k", "--server", url, *PATIENT]

        tool(*job("me:s3%2Fcret", "me:s3ntinel"), stdin=b"a\n")
        for logins in [("me:s3wrong", "me:s3ntinel"), ("me:s3%2Fcret", "me:s3wrong")]:
            message = failure(*job(*logins), timeout=60)
            assert "WRONGPASS" in message and "s3" not in message
    assert primary("BF.EXISTS", "k", "a") == 1


def test_a_tls_cluster_that_redirects_by_address_is_checked_for_the_given_name(start):
    files, ports = certify("DNS:localhost"), [free_port(), free_port()]
    options = [*NODE_ARGS, "--tls-cluster", "yes", *files]
    try:
        nodes = [start(*options, "--tls-port", port) for port in ports]
    except StartError:
        pytest.skip("this server was built without TLS")
    for node, port in zip(nodes, ports, strict=True):
        node.port = port
        node("ACL", "SETUSER", "me", "on", ">secret", "~*", "+@all")
    form(nodes)
    for node in nodes:
        node("ACL", "SETUSER", "default", "resetkeys")
    where = ["--server", f"rediss://me:secret@localhost:{ports[0]}", *PATIENT]
    where += ["--cacert", "ca.pem", "--cert", "leaf.pem", "--key", "leaf.key"]
    tool("add", "set", *where, "--shards", 8, stdin=LINES, timeout=90)
    assert all(node("DBSIZE") for node in nodes)
    assert tool("filter", "set", *where, stdin=LINES) == LINES

    # A change to any TLS setting makes a node read its certificate again.
    certify("DNS:other.example")
    nodes[1]("CONFIG", "SET", "tls-session-cache-size", 1000)
    assert "invalid peer certificate" in failure("info", "set", *where, timeout=60)
