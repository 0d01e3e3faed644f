"""Running the application on uvicorn, in a process of its own.

Only this module changes what is global to the process: signals, limits, GC and the GIL's timing.
"""

import asyncio
import gc
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import uvicorn

from tsbatch.server.app import Application
from tsbatch.server.http.connection import Connection
from tsbatch.server.logs import set_up_logging
from tsbatch.server.runtime.service import Service
from tsbatch.server.settings import Settings
from tsbatch.server.supervisor import Supervisor

_BACKLOG = 4096
_MOST_FILES = 65_536
# The engine's thread needs the GIL for a moment between spans, and by default waits 5 ms for it.
_SWITCH_INTERVAL = 0.0005
# Requests in flight hold more objects than the default of 700, and would be walked again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise OSError(f"{error.strerror}. Choose another --host or --port.") from error


@contextmanager
def prepared(settings: Settings) -> Iterator[Callable[[socket.socket], None]]:
    """Raises for bad settings. Gives the function that serves on a listener."""
    set_up_logging(settings)
    if settings.workers > 1:
        with Supervisor(settings) as supervisor:
            yield supervisor.run
    else:
        app = Application(settings)
        with app.service:
            yield partial(run, app)


def run(app: Application, listener: socket.socket, replaces: bool = False) -> None:
    """Serve until SIGTERM or Ctrl-C, and then until the accepted requests are answered.

    A worker that `replaces` another leaves the callers to the rest until it is warm.
    """
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        http=Connection,
        ws="none",
        lifespan="on",
        timeout_keep_alive=75,  # longer than a load balancer keeps an idle connection
        timeout_graceful_shutdown=round(2 * app.service.limits.deadline) + 1,
    )
    _allow_many_connections()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    server = _Server(config, app.service, replaces)
    # uvicorn's own handlers start late. And it raises the signal again once it has shut down.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, server.handle_exit)
    server.run([listener])


class EagerServer(uvicorn.Server):
    """Accepts every waiting connection at once.

    uvloop accepts one in each turn of the loop. Under overload turns are long, so new callers and
    health checks would wait in the kernel for minutes, and never get their 503.
    """

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets=[])
        self._connecting: set[asyncio.Task[None]] = set()
        self._accepting = [asyncio.create_task(self.accept(one)) for one in sockets or ()]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for task in self._accepting:
            task.cancel()
        await asyncio.gather(*self._accepting, *self._connecting, return_exceptions=True)
        await super().shutdown(sockets)

    async def accept(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        while True:
            try:
                self._adopt((await asyncio.get_running_loop().sock_accept(listener))[0])
                for _ in range(_BACKLOG):
                    self._adopt(listener.accept()[0])
            except (BlockingIOError, ConnectionError):
                pass
            except OSError:  # no file is left, until some connection closes
                await asyncio.sleep(0.1)

    def _adopt(self, connection: socket.socket) -> None:
        task = asyncio.create_task(self._connect(connection))
        self._connecting.add(task)
        task.add_done_callback(self._connecting.discard)

    async def _connect(self, connection: socket.socket) -> None:
        kind: Any = self.config.http_protocol_class
        protocol = kind(self.config, self.server_state, self.lifespan.state)
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, connection)
        except OSError:
            connection.close()


class _Server(EagerServer):
    def __init__(self, config: uvicorn.Config, service: Service, replaces: bool) -> None:
        super().__init__(config)
        self._service, self._replaces = service, replaces

    async def on_tick(self, counter: int) -> bool:
        """A worker whose engine has died ends, so that it is replaced."""
        has_failed = self._service.peers.count > 1 and self._service.failure is not None
        return await super().on_tick(counter) or has_failed

    async def accept(self, listener: socket.socket) -> None:
        if self._replaces:
            await self._service.warmed_up.wait()
        await super().accept(listener)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._warming = asyncio.create_task(self._service.warmed_up.wait())
        # A full collection would walk all of Numba, and stall every request for 0.1 s.
        self._warming.add_done_callback(lambda _: gc.freeze())

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # ASGI tells of a shutdown only after all requests, and a static batch may never fill.
        self._service.drain()
        await super().shutdown(sockets)


def _allow_many_connections() -> None:
    """Each takes a file, and a process usually starts with room for only 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
