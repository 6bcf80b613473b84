"""What goes wrong between the middleware and Weir, and how it is logged."""

import logging
import time

logger = logging.getLogger("weir_limit")

_QUIET_SECONDS = 10
_MAX_MESSAGES = 16


class WeirError(Exception):
    """A call to Weir failed. Unless it is a `WeirDownError`, the fault is in the app or its settings."""


class WeirDownError(WeirError):
    """There was no connection, no answer in time, or a 502, 503 or 504 that is not about the caller."""


class ErrorLog:
    """The default `on_error`. It logs each message at most once in ten seconds, and few messages in all."""

    def __init__(self) -> None:
        self._logged_at: dict[str, float] = {}

    def __call__(self, error: WeirError) -> None:
        now = time.monotonic()
        recent = {message: at for message, at in self._logged_at.items() if now - at < _QUIET_SECONDS}
        if str(error) not in recent and len(recent) < _MAX_MESSAGES:
            self._logged_at = recent | {str(error): now}
            logger.error("%s", error)
