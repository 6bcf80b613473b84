"""What a handler is told of its request, and what it can tell Weir."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

from ._asgi import Headers
from ._errors import WeirError

Cost = Mapping[str, int | float | Decimal]


class Model(Protocol):
    """A Pydantic model, which is how the providers' SDKs give usage."""

    def model_dump(self, *, by_alias: bool, exclude_none: bool) -> dict[str, Any]: ...


@dataclass(frozen=True, slots=True)
class Limit:
    """How one limit stood after the charge. A secondary or uncounted limit has only its name."""

    name: str
    limit: float | None = None
    remaining: float | None = None
    reset: int | None = None
    """Seconds from the check."""
    currency: str | None = None


class Admission:
    """A request that was let in. Whatever Weir did not verify is None."""

    def __init__(self, answer: Mapping[str, Any], headers: Headers, report: Callable[[WeirError], None]) -> None:
        caller = answer.get("caller", {})
        self.tenant: str | None = caller.get("tenant")
        self.user: str | None = caller.get("user")
        self.key: str | None = caller.get("key")
        """The key's id, and never the key."""
        self.plan: str | None = caller.get("plan")
        self.attributes: Mapping[str, str] = caller.get("attributes", {})
        self.checked: bool = "receipt" in answer
        """False if Weir was down, and `when_down="allow"` let the request in."""
        self._answer = answer
        self._headers = headers
        self._report = report
        self._charges: dict[str, Any] = {}
        self._ended = False

    @property
    def limits(self) -> list[Limit]:
        """The limits that cover the request."""
        return [
            Limit(each["name"], each.get("limit"), each.get("remaining"), each.get("reset"), each.get("currency"))
            for each in self._answer.get("limits", ())
        ]

    @property
    def headers(self) -> dict[str, str]:
        """The quota headers, for a response that does not pass the middleware, such as a 500 handler's."""
        joined: dict[str, str] = {}
        for raw_name, raw_value in self._headers:
            name = raw_name.decode("latin-1")
            value = raw_value.decode("latin-1")
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
        return joined

    def set_cost(self, cost: Cost) -> None:
        """Sets true costs, by a limit's name or unit, as in `{"tokens": 812}`. Money is in dollars.

        Call it before the response ends, from any thread. In a background task it is too late, and `on_error` is told.
        """
        self._add("cost", cost)

    def set_usage(self, usage: Mapping[str, Any] | Model | None) -> None:
        """Sets what a model call used, for `cost: llm`: the response's `usage` or `usage_metadata`, as it is.

        In a stream, call it for each event: the last value of each field counts.
        """
        if not usage:  # most events of a stream have none, and Anthropic's last has only some of the fields
            return
        fields = usage if isinstance(usage, Mapping) else usage.model_dump(by_alias=True, exclude_none=True)
        self._add("usage", {name: value for name, value in fields.items() if value is not None})

    def _add(self, field: str, values: Mapping[str, Any]) -> None:
        if self._ended:
            self._report(WeirError(f"A {field} was set after its response had ended, and was not charged"))
        else:
            self._charges[field] = {**self._charges.get(field, {}), **values}
