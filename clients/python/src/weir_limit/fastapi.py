"""The FastAPI dependency. The app also needs `WeirMiddleware`, which makes the decision.

@app.get("/")
def hello(weir: Weir) -> str:
    return f"Hello, {weir.tenant}"
"""

from typing import Annotated

from fastapi import Depends
from fastapi.requests import HTTPConnection

from ._admission import Admission

__all__ = ["Weir"]


async def _admission(connection: HTTPConnection) -> Admission:  # async, or FastAPI would run it in a thread
    admission = getattr(connection.state, "weir", None)
    if not isinstance(admission, Admission):
        raise RuntimeError("Weir was not asked about this request. Call app.add_middleware(WeirMiddleware).")
    return admission


Weir = Annotated[Admission, Depends(_admission)]
"""The type of a parameter that gets the request's `Admission`."""
