"""`tsbatch serve`"""

import os
from dataclasses import asdict
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import typer

from tsbatch.cli.flags import EngineFlags, StateFlags
from tsbatch.cli.terminal import say, say_serving
from tsbatch.server.settings import Limits, Settings


def serve(
    *,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    model: Annotated[
        list[Path] | None,
        typer.Option(
            help="A model file or a folder of them. Repeat for several; the first is the default.",
            show_default="the bundled model",
        ),
    ] = None,
    workers: Annotated[int, typer.Option(help="Processes that share the address.")] = 1,
    log_level: Annotated[str, typer.Option(help="debug, info, warning or error.")] = "warning",
    access_log: Annotated[bool, typer.Option("--access-log", help="Log every request.")] = False,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ORIGIN",
            help="A site whose pages may call it, as https://example.com. Repeat for several.",
        ),
    ] = None,
    streams: StateFlags,
    engine: EngineFlags,
    limits: Limits,
) -> None:
    """Serve forecasts and scores over HTTP. Set TSBATCH_API_KEY to require a bearer token."""
    from tsbatch.server.launcher import listen, prepared

    key = os.environ.get("TSBATCH_API_KEY")
    settings = Settings(
        models=tuple(model or ()),
        engine=asdict(engine),
        limits=limits,
        state=streams.address,
        api_key=key,
        origins=tuple(allow_origin or ()),
        policy=streams.policy,
        workers=workers,
        log_level=log_level.lower(),
        access_log=access_log,
    )
    with prepared(settings) as run, listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        say_serving(host, port)
        if key is None and not ip_address(address).is_loopback:
            say("warning: Anyone who can reach it may use it. Set TSBATCH_API_KEY.", "yellow")
        run(listener)
