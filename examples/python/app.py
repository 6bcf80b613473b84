"""A FastAPI app behind Weir. In this folder: pip install ../../clients/python fastapi uvicorn; uvicorn app:app"""

from fastapi import FastAPI

from weir_limit import WeirMiddleware
from weir_limit.fastapi import Weir

app = FastAPI()
app.add_middleware(WeirMiddleware)  # asks WEIR_URL, or else http://127.0.0.1:8080


@app.get("/")
def hello(weir: Weir) -> str:
    return f"Hello, {weir.tenant or 'stranger'}. You are on the {weir.plan} plan."


@app.get("/search")
def search(weir: Weir, q: str = "") -> list[str]:
    found = [word for word in ("dam", "lock", "sluice", "weir") if q in word]
    weir.set_cost({"api": 1 + len(found)})  # in place of the 5 that the policy charged
    return found
