"""`tsbatch serve`"""

import os
from dataclasses import asdict, dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any

import typer

from tsbatch.cli.flags import EngineFlags
from tsbatch.cli.terminal import say
from tsbatch.server.settings import Limits, Settings


def _limit(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Limits")


@dataclass(frozen=True)
class LimitFlags:
    deadline: Annotated[float, _limit("Seconds in which to answer, or give 504.")] = Limits.deadline
    max_body: Annotated[int, _limit("Bytes in a body, once unpacked.")] = Limits.max_body
    max_series: Annotated[int, _limit("Series in a request.")] = Limits.max_series
    max_length: Annotated[int, _limit("Steps in a series.")] = Limits.max_length
    max_horizon: Annotated[int, _limit("Steps in a forecast.")] = Limits.max_horizon
    max_steps: Annotated[int, _limit("Steps in a request.")] = Limits.max_steps
    max_queue: Annotated[int, _limit("Steps of long requests in hand.")] = Limits.max_queue
    max_short_queue: Annotated[int, _limit("Steps of short ones.")] = Limits.max_short_queue
    max_streams: Annotated[int, _limit("Streams that are kept.")] = Limits.max_streams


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
    state: Annotated[
        Path | None, typer.Option(help="The streams' state file.", show_default="in memory")
    ] = None,
    engine: EngineFlags,
    limits: LimitFlags,
) -> None:
    """Serve forecasts and scores over HTTP. Set TSBATCH_API_KEY to require a bearer token."""
    from tsbatch.server.app import Application
    from tsbatch.server.launcher import listen, run

    key = os.environ.get("TSBATCH_API_KEY")
    settings = Settings(tuple(model or ()), asdict(engine), Limits(**asdict(limits)), state, key)
    app = Application(settings)
    with app.service, listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        say(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port} (Ctrl-C to stop)")
        if key is None and not ip_address(address).is_loopback:
            say("warning: Anyone who can reach it may use it. Set TSBATCH_API_KEY.", "yellow")
        run(app, listener)
