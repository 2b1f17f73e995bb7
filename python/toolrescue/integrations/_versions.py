"""Which versions of the hosts our parsers may run in."""

import functools
import logging
import re
import sys
from importlib.metadata import PackageNotFoundError, version
from typing import NamedTuple


class Versions(NamedTuple):
    last_unsafe: tuple[int, int]
    harm: str
    first: tuple[int, int]
    last: tuple[int, int]

    def __str__(self) -> str:
        return " to ".join(dict.fromkeys(f"{major}.{minor}" for major, minor in (self.first, self.last)))


SUPPORTED = {
    "vllm": Versions((0, 32), "calls drafted in reasoning would be delivered", (0, 33), (0, 36)),
    "sglang": Versions((0, 5), "calls without a closer would be lost", (1, 0), (1, 0)),
}


def logger_for(host: str) -> logging.Logger:
    """Return a logger under the host's own, so that its settings apply."""
    return logging.getLogger(f"{host}.toolrescue")


def _installed(host: str) -> str:
    """The module comes first, since a build for other hardware has a distribution of another name."""
    try:
        return str(getattr(sys.modules.get(host), "__version__", None) or version(host))
    except PackageNotFoundError:
        return "an unknown version"


def _release(host: str) -> tuple[int, int] | None:
    """A build from a checkout without tags calls itself 0.0.0 or 0.1.dev, whatever its age."""
    found = re.match(r"(?!0\.0\.0)(\d+)\.(\d+)\.\d", _installed(host))
    return (int(found[1]), int(found[2])) if found else None


def is_unsafe(host: str) -> bool:
    return (release := _release(host)) is not None and release <= SUPPORTED[host].last_unsafe


@functools.cache
def check_version(host: str) -> None:
    """Stop an unsafe host, and warn of an untested one. Call it only once a parser of ours is chosen."""
    versions = SUPPORTED[host]
    release = _release(host)
    fact = f"toolrescue supports {host} {versions}, and this is {_installed(host)}"
    if is_unsafe(host):
        # The hosts catch an Exception, and go on or blame the parser's name.
        raise SystemExit(f"{fact}, where {versions.harm}. Upgrade {host}, or choose another parser.")
    if release is None or not versions.first <= release <= versions.last:
        logger_for(host).warning("%s; its parsers may not work", fact)
