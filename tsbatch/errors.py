"""How the package tells its user about their input."""

from collections.abc import Callable
from dataclasses import dataclass


class InputError(ValueError):
    """The input cannot be used. The message says why, and how to mend it."""


class InputWarning(UserWarning):
    """The input was used, though perhaps not in the way that was meant."""


def _drop(message: str) -> None:
    pass


@dataclass(slots=True)
class Notices:
    """Where one call's messages go: Python's warnings, standard error or an HTTP reply."""

    on_warning: Callable[[str], None] = _drop
    on_info: Callable[[str], None] = _drop
    strict: bool = False

    @property
    def wants_info(self) -> bool:
        return self.on_info is not _drop

    def warn(self, message: str) -> None:
        if self.strict:
            raise InputError(message)
        self.on_warning(message)

    def inform(self, message: str) -> None:
        self.on_info(message)


def printable(text: str) -> str:
    """Messages quote users' text, which must not start a line of its own or move the cursor."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
