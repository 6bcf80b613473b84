"""What goes wrong between the middleware and Weir, and how it is logged."""

import logging
import math
import time

logger = logging.getLogger("weir_limit")

_QUIET_SECONDS = 10


class WeirError(Exception):
    """A call to Weir failed. Unless it is a `WeirDownError`, the fault is in the app or its settings."""


class WeirDownError(WeirError):
    """There was no connection, no answer in time, or a 502, 503 or 504 that is not about the caller."""


class ErrorLog:
    """The default `on_error`. It logs each class of error at most once in ten seconds."""

    def __init__(self) -> None:
        self._logged_at: dict[type, float] = {}
        self._left_out: dict[type, int] = {}

    def __call__(self, error: WeirError) -> None:
        kind = type(error)
        now = time.monotonic()
        if now - self._logged_at.get(kind, -math.inf) < _QUIET_SECONDS:
            self._left_out[kind] = self._left_out.get(kind, 0) + 1
            return
        self._logged_at[kind] = now
        left_out = self._left_out.pop(kind, 0)
        logger.error("%s%s", error, f" (and {left_out} more since the last report)" if left_out else "")
