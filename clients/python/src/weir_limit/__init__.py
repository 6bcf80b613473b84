"""ASGI middleware that asks Weir about each request. The limits are in Weir's policy, and none are here.

    app = FastAPI()
    app.add_middleware(WeirMiddleware, url="http://127.0.0.1:8080")

A handler finds its `Admission` in `request.state.weir`, or takes `weir_limit.fastapi.Weir` as a parameter.
"""

from ._admission import Admission, Limit
from ._errors import WeirDownError, WeirError
from ._middleware import WeirMiddleware

__all__ = ["Admission", "Limit", "WeirDownError", "WeirError", "WeirMiddleware"]
