"""The ways in which a request goes unanswered."""

from enum import Enum


class Reason(Enum):
    """A reason's name is its label in the metrics, and its value ends with its HTTP status."""

    invalid = "The request cannot be used as it is.", 422
    malformed = "The body is not the JSON or gzip that it claims to be.", 400
    unauthorized = "The service has an API key, and the request lacks it.", 401
    cross_site = "A browser sent the request for another site's page.", 403
    not_found = "There is no such model or stream.", 404
    slow_upload = "The body did not arrive before the deadline.", 408
    too_large = "The request passes a limit on size, which the message names.", 413
    unsupported = "The body's type or encoding is not supported.", 415
    disconnected = "The caller left.", 499
    queue_full = "The queue is full. Try again after Retry-After seconds.", 503
    unavailable = "A part of the service has failed.", 503
    deadline = "The deadline passed.", 504

    def __init__(self, meaning: str, status: int) -> None:
        self.meaning, self.status = meaning, status


class HttpError(Exception):
    """An InputError becomes one of these too, with the reason `invalid`."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason, self.message = reason, message


def check_limit(amount: int, limit: int, name: str, what: str, remedy: str) -> None:
    """`what` has a place for the amount: "The request has {} series"."""
    if amount > limit:
        found = what.format(f"{amount:,}")
        raise HttpError(Reason.too_large, f"{found}, and the limit is {limit:,} ({name}). {remedy}")
