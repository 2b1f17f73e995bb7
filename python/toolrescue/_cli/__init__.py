"""The `toolrescue` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import errno
import io
import os
import sys
from collections.abc import Sequence

from .. import __version__
from .._files import UsageError
from . import audit, demo, dialect, evaluate, launch, parse, proxy, replay, serve
from .report import printable

_COMMANDS = {
    "launch": launch,
    "parse": parse,
    "audit": audit,
    "dialect": dialect,
    "demo": demo,
    "serve": serve,
    "proxy": proxy,
    "eval": evaluate,
    "replay": replay,
}
_SERVERS = ("serve", "proxy")
"""A service manager may start them without standard output."""


def _arguments() -> argparse.ArgumentParser:
    cli = argparse.ArgumentParser(prog="toolrescue", description="Rescue the tool calls that models mangle.")
    cli.add_argument("--version", action="version", version=f"toolrescue {__version__}")
    commands = cli.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        command.add_arguments(commands.add_parser(name, help=command.__doc__, description=command.__doc__))
    return cli


def _parse(words: list[str]) -> argparse.Namespace:
    if words[:1] == ["launch"]:
        return launch.parse(_arguments(), words)
    return _arguments().parse_args(words)


def _drop_output() -> None:
    """Python flushes once more at exit, and would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(list(sys.argv[1:] if argv is None else argv))
    if sys.stdout is None and arguments.command not in _SERVERS:
        print("toolrescue: cannot write: standard output is closed", file=sys.stderr)
        return 2
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = _COMMANDS[arguments.command].run(arguments) or 0
        if sys.stdout is not None:
            sys.stdout.flush()
    except UsageError as error:
        print(printable(f"toolrescue: {error}"), file=sys.stderr)
        return 2
    except BrokenPipeError:
        _drop_output()
        return 1
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        print(f"toolrescue: cannot write: {error.strerror}", file=sys.stderr)
        _drop_output()
        return 1
    except KeyboardInterrupt:
        return 130
    return status
