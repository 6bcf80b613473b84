"""Settlements, which go on when their request is cancelled."""

import asyncio
from collections.abc import Callable
from typing import Any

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
        task = asyncio.create_task(self._run(call))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        await asyncio.wait([task], timeout=self._client.timeout)

    async def drain(self) -> None:
        """Waits for the running loop's settlements."""
        loop = asyncio.get_running_loop()
        while tasks := [task for task in self._tasks.copy() if task.get_loop() is loop and not task.done()]:
            await asyncio.wait(tasks)

    async def _run(self, call: dict[str, Any]) -> None:
        try:
            await self._client.settle(call)
        except WeirError as error:
            self._report(error)
            rest = {field: value for field, value in call.items() if field not in ("cost", "usage")}
            if rest != call and not isinstance(error, WeirDownError):
                await self._run(rest)  # a wrong cost must not keep a slot
