"""The life of one of several workers."""

import logging
import os
import pickle
import signal
import socket
import sys
import threading

from tsbatch.errors import InputError
from tsbatch.server.app import Application
from tsbatch.server.launcher import run
from tsbatch.server.logs import set_up_logging
from tsbatch.server.supervisor import BAD_SETTINGS


def work() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor gets Ctrl-C too
    settings, peers, listener, replaces = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    set_up_logging(settings)
    try:
        app = Application(settings, peers)
        with app.service:
            run(app, socket.socket(fileno=listener), replaces)
    except (InputError, OSError) as error:
        logging.getLogger("tsbatch").error("%s", error)
        sys.exit(BAD_SETTINGS if isinstance(error, InputError) else 1)


def _stop_with_supervisor() -> None:
    """Its pipe closes when it wants that, and also if it is killed."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
