"""Settlements, which go on when their request is cancelled."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from ._asgi import Response
from ._client import Client
from ._errors import WeirDownError, WeirError


class Settler:
    """Runs each settlement as a task, and keeps it until it is done."""

    def __init__(self, client: Client, report: Callable[[WeirError], None]) -> None:
        self._client = client
        self._report = report
        self._tasks: set[asyncio.Task[None]] = set()

    async def settle(self, call: dict[str, Any]) -> None:
        """Waits for as long as one call may take. Any retries go on behind the request."""
        await asyncio.wait([self._start(self._run(call))], timeout=self._client.timeout)

    def abandon(self, check: Awaitable[tuple[bytes, Response]]) -> None:
        """Frees the slots that a check takes, whose request was cancelled before the answer."""
        self._start(self._release(check))

    async def drain(self) -> None:
        """Waits for the running loop's settlements."""
        loop = asyncio.get_running_loop()
        while tasks := [task for task in self._tasks.copy() if task.get_loop() is loop and not task.done()]:
            await asyncio.wait(tasks)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _release(self, check: Awaitable[tuple[bytes, Response]]) -> None:
        try:
            decision, answer = await check
        except WeirError as error:
            self._report(error)
            return
        if decision == b"allowed" and (allowed := json.loads(answer.body)).get("settle"):
            await self._run({"receipt": allowed["receipt"]})

    async def _run(self, call: dict[str, Any]) -> None:
        try:
            await self._client.settle(call)
        except WeirError as error:
            self._report(error)
            rest = {field: value for field, value in call.items() if field not in ("cost", "usage")}
            if rest != call and not isinstance(error, WeirDownError):
                await self._run(rest)  # a wrong cost must not keep a slot
