"""Runs plans on a client. In a cluster, each node gets one pipeline for a step."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar, Concatenate, Generic, ParamSpec, Self, TypeVar

import redis
import redis.asyncio
from redis.exceptions import RedisClusterException

from rustbloom import _writes
from rustbloom._plans import Command, Plan, Plans, Step, T
from rustbloom._writes import AS_BYTES, ClusterWrites

P = ParamSpec("P")
Client = TypeVar("Client")
BlockingClient = redis.Redis | redis.RedisCluster
AsyncClient = redis.asyncio.Redis | redis.asyncio.RedisCluster
CLIENT_ERRORS = (redis.RedisError, RedisClusterException)


class Driver(Generic[Client]):
    _plans_type: ClassVar[type[Plans]]
    # For one server, and for a cluster.
    _client_types: ClassVar[tuple[Any, Any]]
    _foreign_clients: ClassVar[Any]
    _foreign_client_message: ClassVar[str]

    def __init__(self, client: Client | Callable[[], Client], key: str) -> None:
        """Given a function that makes the client, the object can be pickled for another process."""
        self._connect: Any = client if callable(client) else None
        self.client: Client = self._connect() if self._connect else client  # type: ignore[assignment]
        if isinstance(self.client, self._foreign_clients):
            raise TypeError(self._foreign_client_message)
        self._plans = self._plans_type(key, isinstance(self.client, self._client_types[1]))

    @classmethod
    def from_url(cls, url: str, key: str, *, cluster: bool = False, **options: Any) -> Self:
        """Has a client of its own, made by redis-py's `from_url`, and can be pickled."""
        return cls(functools.partial(cls._client_types[cluster].from_url, url, **options), key)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._connect is None:
            name = type(self).__name__
            raise TypeError(
                f"a client cannot be pickled: use {name}.from_url(url, key), or give {name} a"
                " function that makes the client"
            )
        # The plans know whether the filter has been seen, and so must not be made again in silence.
        return type(self), (self._connect, self._plans.key), {"_plans": self._plans}


class Blocking(Driver[BlockingClient]):
    _client_types = redis.Redis, redis.RedisCluster
    _foreign_clients = AsyncClient
    _foreign_client_message = "an asyncio client goes with the classes of rustbloom.asyncio"

    def _take(self, step: Step) -> Any:
        if isinstance(step, float):
            return time.sleep(step)
        if all(map(_writes.is_read, step)):
            return self._read(step)
        if isinstance(self.client, redis.RedisCluster):
            return self._write_in_cluster(self.client, step)
        return _writes.send([(self.client.connection_pool, step)])[0]

    def _read(self, commands: list[Command]) -> list[Any]:
        with self.client.pipeline(transaction=False) as pipeline:
            for command in commands:
                pipeline.execute_command(*command, **AS_BYTES)
            return pipeline.execute(raise_on_error=False)

    def _write_in_cluster(self, client: redis.RedisCluster, commands: list[Command]) -> list[Any]:
        writes = ClusterWrites(client, commands)
        while writes.pending:
            time.sleep(writes.pause_s())
            self._read(writes.probes())
            deliveries = writes.deliveries()
            pipelines = [
                (client.get_redis_connection(it.node).connection_pool, it.commands)
                for it in deliveries
            ]
            try:
                writes.record(deliveries, _writes.send(pipelines))
            except CLIENT_ERRORS:
                # A client that reads from replicas has no other way to learn of a failover.
                with contextlib.suppress(*CLIENT_ERRORS):
                    client.nodes_manager.initialize()
                raise
            if writes.is_map_stale():
                client.nodes_manager.initialize()
        return writes.replies


class Awaiting(Driver[AsyncClient]):
    _client_types = redis.asyncio.Redis, redis.asyncio.RedisCluster
    _foreign_clients = BlockingClient
    _foreign_client_message = "rustbloom.asyncio needs a client from redis.asyncio"

    async def _take(self, step: Step) -> Any:
        if isinstance(step, float):
            return await asyncio.sleep(step)
        if all(map(_writes.is_read, step)):
            return await self._read(step)
        if isinstance(self.client, redis.asyncio.RedisCluster):
            return await self._write_in_cluster(self.client, step)
        return await _writes.send_async(self.client.connection_pool, step)

    async def _read(self, commands: list[Command]) -> list[Any]:
        async with self.client.pipeline(transaction=False) as pipeline:
            for command in commands:
                pipeline.execute_command(*command, **AS_BYTES)
            replies: list[Any] = await pipeline.execute(raise_on_error=False)
        for index, command in enumerate(commands):
            # A cluster's asyncio pipeline does not retry after a lost reply, but a command does.
            if _writes.is_unanswered(replies[index]):
                try:
                    replies[index] = await self.client.execute_command(*command, **AS_BYTES)
                except redis.ResponseError as error:
                    replies[index] = error
        return replies

    async def _write_in_cluster(
        self, client: redis.asyncio.RedisCluster, commands: list[Command]
    ) -> list[Any]:
        writes = ClusterWrites(client, commands)
        while writes.pending:
            await asyncio.sleep(writes.pause_s())
            await self._read(writes.probes())
            deliveries = writes.deliveries()
            try:
                writes.record(deliveries, await _writes.send_to_nodes(deliveries))
            except CLIENT_ERRORS:
                with contextlib.suppress(*CLIENT_ERRORS):
                    await client.nodes_manager.initialize()
                raise
            if writes.is_map_stale():
                await client.nodes_manager.initialize()
        return writes.replies


def blocking(
    start: Callable[Concatenate[Any, P], Plan[T]],
) -> Callable[Concatenate[Blocking, P], T]:
    @functools.wraps(start)
    def method(self: Blocking, /, *args: P.args, **options: P.kwargs) -> T:
        plan = start(self._plans, *args, **options)
        try:
            step = next(plan)
            while True:
                try:
                    replies = self._take(step)
                except BaseException as error:
                    # The plan may have a lock to give back.
                    step = plan.throw(error)
                else:
                    step = plan.send(replies)
        except StopIteration as end:
            result: T = end.value
            return result

    return method


def awaitable(
    start: Callable[Concatenate[Any, P], Plan[T]],
) -> Callable[Concatenate[Awaiting, P], Coroutine[Any, Any, T]]:
    @functools.wraps(start)
    async def method(self: Awaiting, /, *args: P.args, **options: P.kwargs) -> T:
        plan = start(self._plans, *args, **options)
        try:
            step = next(plan)
            while True:
                try:
                    replies = await self._take(step)
                except BaseException as error:
                    step = plan.throw(error)
                else:
                    step = plan.send(replies)
        except StopIteration as end:
            result: T = end.value
            return result

    return method
