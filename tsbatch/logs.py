"""The log of the commands that keep running."""

import logging
import time

from tsbatch.errors import printable


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def log_to_stderr(name: str, level: str) -> logging.Logger:
    """With times in UTC."""
    form = _OneLine("%(asctime)s.%(msecs)03dZ %(levelname)s [%(process)d] %(message)s")
    form.converter, form.datefmt = time.gmtime, "%Y-%m-%dT%H:%M:%S"
    handler, log = logging.StreamHandler(), logging.getLogger(name)
    handler.setFormatter(form)
    log.handlers, log.propagate = [handler], False
    log.setLevel(level.upper())
    return log
