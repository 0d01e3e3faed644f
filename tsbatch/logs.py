"""The log of the commands that keep running."""

import logging
import time


class _OneLine(logging.Formatter):
    """Messages quote users' text, which must not start a line of its own or move the cursor."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        line = super().formatMessage(record)
        if line.isprintable():
            return line
        return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)


def log_to_stderr(name: str, level: str) -> logging.Logger:
    """With times in UTC."""
    form = _OneLine("%(asctime)s.%(msecs)03dZ %(levelname)s [%(process)d] %(message)s")
    form.converter, form.datefmt = time.gmtime, "%Y-%m-%dT%H:%M:%S"
    handler, log = logging.StreamHandler(), logging.getLogger(name)
    handler.setFormatter(form)
    log.handlers, log.propagate = [handler], False
    log.setLevel(level.upper())
    return log
