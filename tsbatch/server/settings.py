"""What a service is started with. Light to import, since `tsbatch --help` shows the defaults."""

import math
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

from tsbatch.arguments import as_count
from tsbatch.errors import InputError
from tsbatch.streams.policy import Policy
from tsbatch.streams.stores.address import Address, as_address

_ENGINE_VARIABLES = {
    "mode": str,
    "slots": int,
    "max_wait": float,
    "device": str,
    "backend": str,
    "threads": int,
    "precision": str,
}
LOG_LEVELS = "debug", "info", "warning", "error"
_SECONDS = "deadline", "sequence_timeout"
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:[0-9]+)?/?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


@dataclass(frozen=True)
class Limits:
    """Each is also an option of `tsbatch serve`, with this text for its help."""

    deadline: Annotated[float, "Seconds from a request's first byte to its reply's."] = 60.0
    max_body: Annotated[int, "Bytes in a body, as sent and once unpacked."] = 128 * 2**20
    max_reply: Annotated[int, "Bytes in a reply, as estimated before the work."] = 1536 * 2**20
    max_series: Annotated[int, "Series in a request."] = 100_000
    max_length: Annotated[int, "Steps in a series."] = 1_000_000
    max_horizon: Annotated[int, "Steps in a forecast."] = 10_000
    max_steps: Annotated[int, "Steps in a request, with its gaps and horizons."] = 5_000_000
    max_queue: Annotated[int, "Steps of the long requests that await a reply."] = 10_000_000
    max_short_queue: Annotated[int, "Steps of the short requests that await a reply."] = 200_000
    max_streams: Annotated[int, "Streams that are kept, for each model."] = 250_000
    max_sequences: Annotated[int, "Series in the open sequences of /v2, for each worker."] = 10_000
    sequence_timeout: Annotated[float, "Seconds after which an idle sequence ends."] = 60.0

    def __post_init__(self) -> None:
        for name in _SECONDS:
            if not 0 < (seconds := getattr(self, name)) < math.inf:
                raise InputError(f"{name} must be more than 0 seconds, not {seconds!r}.")
        if self.max_reply < 1:  # it may be larger than a count
            raise InputError(f"max_reply must be at least 1 byte, not {self.max_reply!r}.")
        for name, value in vars(self).items():
            if name not in (*_SECONDS, "max_reply"):
                as_count(name, value)


@dataclass(frozen=True)
class Settings:
    models: tuple[Path, ...] = ()
    """Files and folders of them. The bundled model is served if there are none."""
    engine: Mapping[str, Any] = field(default_factory=dict)
    """Arguments for each model's Engine."""
    limits: Limits = Limits()
    state: Address = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    origins: tuple[str, ...] = ()
    """Those of other sites whose pages may use the service."""
    policy: Policy = field(default_factory=Policy)
    workers: int = 1
    log_level: str = "warning"
    access_log: bool = False

    def __post_init__(self) -> None:
        if self.api_key is not None and not self.api_key.strip():
            raise InputError("TSBATCH_API_KEY is empty. Give it a value, or unset it for no key.")
        if as_count("workers", self.workers) > 1 and sys.platform == "win32":
            raise InputError("Several workers need Linux or macOS. Leave out --workers.")
        if self.log_level not in LOG_LEVELS:
            raise InputError(
                f"log_level is one of {', '.join(LOG_LEVELS)}, not {self.log_level!r}."
            )
        object.__setattr__(self, "origins", tuple(map(_as_origin, self.origins)))

    @staticmethod
    def from_environment(environment: Mapping[str, str] = os.environ) -> "Settings":
        """Each option of `tsbatch serve` is a variable: TSBATCH_MAX_WAIT for --max-wait."""
        models = environment.get("TSBATCH_MODEL", "").split(os.pathsep)
        of_streams = _variables(
            environment, {"state": as_address, "lateness": int, "stream_ttl": str}
        )
        limits = {limit.name: type(limit.default) for limit in fields(Limits)}
        return Settings(
            tuple(Path(model) for model in models if model),
            _variables(environment, _ENGINE_VARIABLES),
            Limits(**_variables(environment, limits)),
            of_streams.get("state"),
            environment.get("TSBATCH_API_KEY"),
            tuple(environment.get("TSBATCH_ALLOW_ORIGIN", "").replace(",", " ").split()),
            Policy.of(of_streams.get("lateness"), of_streams.get("stream_ttl")),
            access_log=environment.get("TSBATCH_ACCESS_LOG", "").lower() in ("1", "true"),
            **_variables(environment, {"workers": int, "log_level": str.lower}),
        )


def _as_origin(text: str) -> str:
    """As a browser spells it."""
    if not (match := _ORIGIN.fullmatch(text.lower())):
        raise InputError(
            "allow_origin takes a scheme and a host, with no path or wildcard, such as "
            f"https://example.com or http://localhost:3000; got {text!r}."
        )
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if port == _DEFAULT_PORTS.get(scheme) else port}"


def _variables(environment: Mapping[str, str], kinds: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for name, kind in kinds.items():
        variable = f"TSBATCH_{name.upper()}"
        if text := environment.get(variable):
            try:
                found[name] = kind(text)
            except InputError:
                raise
            except ValueError:
                wanted = "a whole number" if kind is int else "a number"
                raise InputError(f"{variable} must be {wanted}, not {text!r}.") from None
    return found
