from fastapi import FastAPI, HTTPException

from weir_limit import WeirMiddleware
from weir_limit.fastapi import Weir

app = FastAPI()
app.add_middleware(WeirMiddleware, timeout=20)


@app.get("/orders")
async def orders(weir: Weir) -> str | None:
    return weir.plan


@app.post("/login")
async def login(form: dict[str, str]) -> None:
    if form["password"] != "right":
        raise HTTPException(401)
