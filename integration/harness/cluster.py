"""Clusters of private servers, and the two ways to move a slot."""

import itertools
from collections.abc import Callable, Sequence

from harness.server import Server, api_version, is_valkey, server_version, wait_for
from harness.wire import Error, Word

SLOTS = 16384
NODE_ARGS: list[Word] = ["--cluster-enabled", "yes", "--cluster-node-timeout", 1500]

# Keys with this prefix start out on the first node.
TAG = "{moving}"


def node_id(node: Server) -> str:
    return str(node("CLUSTER", "MYID").decode())


def form(nodes: Sequence[Server]) -> None:
    """Shares out the slots, and waits until every node serves."""
    first = nodes[0]("CLUSTER", "KEYSLOT", TAG)
    edges = [first + SLOTS * index // len(nodes) for index in range(len(nodes) + 1)]
    for index, node in enumerate(nodes):
        node("CLUSTER", "ADDSLOTS", *(it % SLOTS for it in range(edges[index], edges[index + 1])))
        node("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
    for node, other in itertools.combinations(nodes, 2):
        node("CLUSTER", "MEET", "127.0.0.1", other.port)
    wait_for(
        lambda: all(b"cluster_state:ok" in it("CLUSTER", "INFO") for it in nodes), "the cluster"
    )


def attach(replica: Server, primary: Server, nodes: Sequence[Server]) -> Server:
    for node in nodes:
        replica("CLUSTER", "MEET", "127.0.0.1", node.port)
    replicate = ("CLUSTER", "REPLICATE", node_id(primary))
    wait_for(lambda: not isinstance(replica.ask(*replicate), Error), "gossip")
    wait_for(lambda: all(it("CLUSTER", "REPLICAS", node_id(primary)) for it in nodes), "gossip")
    replica.catch_up(primary)
    replica("READONLY")
    return replica


def move_by_keys(
    source: Server,
    target: Server,
    nodes: Sequence[Server],
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Moves the slot of `TAG`. It raises if the target refuses a key, and can then be run again."""
    slot = source("CLUSTER", "KEYSLOT", TAG)
    target("CLUSTER", "SETSLOT", slot, "IMPORTING", node_id(source))
    source("CLUSTER", "SETSLOT", slot, "MIGRATING", node_id(target))
    while keys := source("CLUSTER", "GETKEYSINSLOT", slot, 1):
        source("MIGRATE", "127.0.0.1", target.port, keys[0], 0, 5000)
        meanwhile()
    for node in (target, *nodes):
        node("CLUSTER", "SETSLOT", slot, "NODE", node_id(target))


def can_move_atomically() -> bool:
    return server_version() >= (9, 0) if is_valkey() else api_version() >= (8, 4)


def move_atomically(
    source: Server,
    target: Server,
    nodes: Sequence[Server],
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Moves the slot of `TAG`."""
    slot = source("CLUSTER", "KEYSLOT", TAG)
    if is_valkey():
        source("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", slot, slot, "NODE", node_id(target))
    else:
        target("CLUSTER", "MIGRATION", "IMPORT", slot, slot)

    def has_moved() -> bool:
        meanwhile()
        # Redis tries again by itself, and Valkey gives up.
        if is_valkey() and b"failed" in (newest := source("CLUSTER", "GETSLOTMIGRATIONS")[0]):
            raise RuntimeError(
                f"the move failed: {newest}, {target('CLUSTER', 'GETSLOTMIGRATIONS')}"
            )
        replies = [node.ask("TYPE", TAG) for node in nodes if node is not target]
        return all(reply.endswith(f":{target.port}") for reply in replies)

    wait_for(has_moved, "the slot to move")
