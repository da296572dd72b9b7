"""Runs plans on a client. In a cluster, redis-py sends each node one pipeline for a step."""

import asyncio
import functools
import time
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar, Concatenate, ParamSpec

import redis
import redis.asyncio
from redis.client import NEVER_DECODE

from rustbloom._plans import Plan, Plans, Step, T

P = ParamSpec("P")
# Whatever `decode_responses` says.
AS_BYTES: dict[str, Any] = {NEVER_DECODE: True}


class Blocking:
    _plans_type: ClassVar[type[Plans]]

    def __init__(self, client: redis.Redis | redis.RedisCluster, key: str) -> None:
        if isinstance(client, redis.asyncio.Redis | redis.asyncio.RedisCluster):
            raise TypeError("an asyncio client goes with the classes of rustbloom.asyncio")
        self._client = client
        self._plans = self._plans_type(key, isinstance(client, redis.RedisCluster))

    def _take(self, step: Step) -> Any:
        if isinstance(step, float):
            return time.sleep(step)
        with self._client.pipeline(transaction=False) as pipeline:
            for command in step:
                pipeline.execute_command(*command, **AS_BYTES)
            return pipeline.execute(raise_on_error=False)


class Awaiting:
    _plans_type: ClassVar[type[Plans]]

    def __init__(self, client: redis.asyncio.Redis | redis.asyncio.RedisCluster, key: str) -> None:
        if isinstance(client, redis.Redis | redis.RedisCluster):
            raise TypeError("rustbloom.asyncio needs a client from redis.asyncio")
        self._client = client
        self._plans = self._plans_type(key, isinstance(client, redis.asyncio.RedisCluster))

    async def _take(self, step: Step) -> Any:
        if isinstance(step, float):
            return await asyncio.sleep(step)
        async with self._client.pipeline(transaction=False) as pipeline:
            for command in step:
                pipeline.execute_command(*command, **AS_BYTES)
            return await pipeline.execute(raise_on_error=False)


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
