"""The least that a FastAPI route can do: parse a forecast request, and echo its last values."""

import argparse

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Series(BaseModel):
    id: str
    values: list[float | None]
    start: str
    freq: str


class Request(BaseModel):
    series: list[Series]
    horizon: int
    level: list[float]


@app.get("/readyz")
async def ready() -> bool:
    return True


@app.post("/v1/forecast")
async def echo(request: Request) -> dict[str, list[float | None]]:
    return {series.id: series.values[-request.horizon :] for series in request.series}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    lean = {"access_log": False, "proxy_headers": False, "server_header": False}
    uvicorn.run(app, host="127.0.0.1", port=parser.parse_args().port, timeout_keep_alive=75, **lean)
