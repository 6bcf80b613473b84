"""A timeout that is about Weir, and not about the app."""

import asyncio

_STEPS = 20


class Timeout:
    """Is `asyncio.timeout`, but counted in steps. A handler that blocks the loop uses up one, however long it takes.

    It cancels the task itself, since wrapping `asyncio.timeout` makes each check 7% dearer.
    """

    def __init__(self, seconds: float) -> None:
        task = asyncio.current_task()
        if task is None:
            raise RuntimeError("a timeout needs a task")
        self._task = task
        self._step_seconds = seconds / _STEPS
        self._expired = False

    def __enter__(self) -> None:
        self._step(_STEPS)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._timer.cancel()
        # If somebody else has cancelled the task too, that goes first.
        if self._expired and self._task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimeoutError from error

    def _step(self, left: int) -> None:
        if left:
            self._timer = self._task.get_loop().call_later(self._step_seconds, self._step, left - 1)
        else:
            self._expired = self._task.cancel()
