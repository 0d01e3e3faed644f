"""`tsbatch watch`"""

import os
import signal
import warnings
from contextlib import suppress
from typing import Annotated

import typer

from tsbatch.cli import flags
from tsbatch.cli.terminal import say_serving
from tsbatch.errors import InputWarning
from tsbatch.logs import log_to_stderr
from tsbatch.watch.settings import MAX_SERIES, Settings


def watch(
    *,
    prometheus: Annotated[str, typer.Option(metavar="URL", help="Such as http://localhost:9090.")],
    query: Annotated[str, typer.Option(help="PromQL. Each series of its result is scored.")],
    step: Annotated[str, typer.Option(help="The time between points, from 1s.")] = "1m",
    state: Annotated[
        str | None,
        typer.Option(help="A state file or a postgresql:// address.", show_default="in memory"),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 9300,
    delay: Annotated[str, typer.Option(help="How long a step waits for its samples.")] = "30s",
    backfill: Annotated[
        str | None,
        typer.Option(help="History to learn from at the first start.", show_default="10,000 steps"),
    ] = None,
    missing_for: Annotated[
        str | None,
        typer.Option(help="How long a vanished series is reported.", show_default="60 steps"),
    ] = None,
    forget_after: Annotated[
        str, typer.Option(help="Delete the stream of a series that is absent for longer.")
    ] = "7d",
    max_series: Annotated[int, typer.Option(help="Refuse a query that gives more.")] = MAX_SERIES,
    level: Annotated[float, typer.Option(help="The interval, in percent.")] = 99,
    threshold: Annotated[
        float | None, typer.Option(help="The severity that opens an incident.", show_default="4")
    ] = None,
    model: flags.ModelPath = None,
) -> None:
    """Score the series of a Prometheus query as they grow, and serve the results as metrics.

    Set TSBATCH_PROMETHEUS_TOKEN to send Prometheus a bearer token.
    """
    settings = Settings.of(
        query,
        step,
        delay=delay,
        backfill=backfill,
        missing_for=missing_for,
        forget_after=forget_after,
        max_series=max_series,
        level=level,
        threshold=threshold,
    )
    # It can stop at any moment: a page is stored whole or not at all.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        from prometheus_client import CollectorRegistry, start_http_server

        from tsbatch.library.streams import Streams
        from tsbatch.model.model import named_model
        from tsbatch.watch.poller import Poller
        from tsbatch.watch.prometheus import Prometheus
        from tsbatch.watch.watcher import check_model

        source = Prometheus(prometheus, os.environ.get("TSBATCH_PROMETHEUS_TOKEN"))
        log = log_to_stderr("tsbatch", "info")
        warnings.simplefilter("always", InputWarning)  # else Python keeps each text it has shown
        warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
        check_model(chosen := named_model(model))
        with Streams(state, model=chosen) as streams:
            poller, registry = Poller(source, streams, settings), CollectorRegistry()
            registry.register(poller.metrics)
            try:
                port = start_http_server(port, host, registry)[0].server_port
            except OSError as error:
                raise OSError(f"{error.strerror}. Choose another --host or --port.") from error
            say_serving(host, port, "/metrics")
            poller.run()
