"""Sends each write at most once.

redis-py resends a pipeline whose reply is late or lost. A repeated add calls new items seen, and a
cuckoo filter stores or removes them twice. Retries cannot be switched off for one call, so writes
go straight to the client's connections.
"""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Any

import redis
import redis.asyncio
from redis.asyncio.cluster import ClusterNode, PipelineCommand
from redis.client import NEVER_DECODE
from redis.exceptions import AskError, ClusterDownError, MovedError, ResponseError, TryAgainError

from rustbloom._plans import Command

# Whatever `decode_responses` says.
AS_BYTES: dict[str, Any] = {NEVER_DECODE: True}
READS = {"TYPE", "GETRANGE", "BULKEXISTS", "MEXISTS", "STATS", "EXCEPTIONS", "EXPLAIN"}
# With these a node says that it did not run the command. A `MovedError` is an `AskError` too.
REFUSALS = (AskError, TryAgainError, ClusterDownError)
ATTEMPTS_MAX = 16
PAUSE_S = 0.25


def is_read(command: Command) -> bool:
    return str(command[0]).rpartition(".")[2] in READS


def is_unanswered(reply: Any) -> bool:
    return isinstance(reply, Exception) and not isinstance(reply, ResponseError)


@dataclass
class Delivery:
    """The commands for one node of a cluster."""

    node: Any
    commands: list[Command]
    # Each command's index in its step. `None` for an `ASKING`.
    indexes: list[int | None]


class ClusterWrites:
    """The writes of one step, which are sent again only where a node has refused them."""

    def __init__(
        self, client: redis.RedisCluster | redis.asyncio.RedisCluster, commands: list[Command]
    ) -> None:
        self.client, self.commands = client, commands
        self.replies: list[Any] = [None] * len(commands)
        self.pending = list(range(len(commands)))
        self.attempts = 0

    def probes(self) -> list[Command]:
        """Reads that go first, so that the client reconnects and follows failovers by its own rules."""
        return [["TYPE", key] for key in {self.commands[it][1] for it in self.pending}]

    def deliveries(self) -> list[Delivery]:
        by_node: dict[str, Delivery] = {}
        for index in self.pending:
            command = self.commands[index]
            importer = self.importer(self.replies[index])
            node: Any = importer or self.client.get_node_from_key(str(command[1]))
            delivery = by_node.setdefault(node.name, Delivery(node, [], []))
            delivery.commands += [["ASKING"], command] if importer else [command]
            delivery.indexes += [None, index] if importer else [index]
        return list(by_node.values())

    def importer(self, reply: Any) -> Any:
        """The node that an `ASK` names, if the client knows it. Otherwise the move is waited out."""
        if not isinstance(reply, AskError) or isinstance(reply, MovedError):
            return None
        return self.client.get_node(
            *self.client.nodes_manager.remap_host_port(reply.host, reply.port)
        )

    def record(self, deliveries: list[Delivery], replies: list[list[Any]]) -> None:
        for delivery, answered in zip(deliveries, replies, strict=True):
            for index, reply in zip(delivery.indexes, answered, strict=True):
                if index is not None:
                    self.replies[index] = reply
        self.attempts += 1
        refused = [it for it in self.pending if isinstance(self.replies[it], REFUSALS)]
        self.pending = refused if self.attempts < ATTEMPTS_MAX else []

    def is_map_stale(self) -> bool:
        return any(isinstance(self.replies[it], MovedError) for it in self.pending)

    def pause_s(self) -> float:
        return PAUSE_S if self.attempts > 1 else 0


def send(pipelines: list[tuple[redis.ConnectionPool, list[Command]]]) -> list[list[Any]]:
    """Sends all pipelines before it reads any reply, so that nodes work side by side."""
    with contextlib.ExitStack() as stack:
        links: list[tuple[Any, list[Command]]] = []
        for pool, commands in pipelines:
            connection = pool.get_connection()
            stack.callback(pool.release, connection)
            links.append((connection, commands))
        try:
            for connection, _ in links:
                drop_if_closed(connection)
            for connection, commands in links:
                connection.send_packed_command(connection.pack_commands(commands))
            return [[read_reply(connection) for _ in commands] for connection, commands in links]
        except BaseException:
            # The next user of a connection would take a late reply for its own.
            for connection, _ in links:
                connection.disconnect()
            raise


def drop_if_closed(connection: Any) -> None:
    """The pools of redis-py 8.0 and 8.1 hand out connections that the server closed while idle.

    Such a connection is readable, as is one with a push message. The next send connects again.
    """
    try:
        if connection.can_read():
            connection.send_packed_command(connection.pack_commands([["PING"]]))
            read_reply(connection)
    except redis.ConnectionError:
        connection.disconnect()


def read_reply(connection: redis.Connection) -> Any:
    try:
        return connection.read_response(disable_decoding=True)
    except ResponseError as error:
        return error


async def send_async(pool: redis.asyncio.ConnectionPool, commands: list[Command]) -> list[Any]:
    connection = await pool.get_connection()
    try:
        await drop_if_closed_async(connection)
        await connection.send_packed_command(connection.pack_commands(commands))
        return [await read_reply_async(connection) for _ in commands]
    except BaseException:
        await connection.disconnect(nowait=True)
        raise
    finally:
        await pool.release(connection)


async def drop_if_closed_async(connection: Any) -> None:
    try:
        # Before redis-py 8 there is no `can_read`, and the pool's own check works.
        if hasattr(connection, "can_read") and await connection.can_read():
            await connection.send_packed_command(connection.pack_commands([["PING"]]))
            await read_reply_async(connection)
    except redis.ConnectionError:
        await connection.disconnect(nowait=True)


async def read_reply_async(connection: redis.asyncio.Connection) -> Any:
    try:
        return await connection.read_response(disable_decoding=True)
    except ResponseError as error:
        return error


async def send_to_node(node: ClusterNode, commands: list[Command]) -> list[Any]:
    queued = [PipelineCommand(at, *command, **AS_BYTES) for at, command in enumerate(commands)]
    await node.execute_pipeline(queued)
    replies: list[Any] = [it.result for it in queued]
    for reply in filter(is_unanswered, replies):
        raise reply
    return replies


async def send_to_nodes(deliveries: list[Delivery]) -> list[list[Any]]:
    """Waits for every node, so that no write is still under way when the call raises."""
    sending = (send_to_node(it.node, it.commands) for it in deliveries)
    replies: list[Any] = await asyncio.gather(*sending, return_exceptions=True)
    for reply in replies:
        if isinstance(reply, BaseException):
            raise reply
    return replies
