"""Read logs of a model's turns, and count what it loses and what toolrescue would do about it."""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterator
from typing import get_args

from .. import Reason
from .._audit import table
from .._audit.lines import Log
from .._audit.records import Defaults, Record, read_record
from .._audit.streams import joined
from .._audit.tally import KINDS, Place, Tally
from .._files import UsageError, read_tools
from .._log import log
from . import report
from .dialects import name_or_spec
from .progress import Progress

_LONGEST_CAUSE = 300


def add_arguments(cli: argparse.ArgumentParser) -> None:
    add = cli.add_argument
    add(
        "files",
        nargs="*",
        default=["-"],
        metavar="FILE",
        help="JSON Lines of outputs, recorded cases, or requests with their responses; may be gzipped "
        "(default: standard input)",
    )
    add("--tools", metavar="FILE", help="the tools of lines that have none")
    add(
        "--dialect",
        type=name_or_spec,
        default="auto",
        metavar="D",
        help="a name or a spec file, for lines that have none (default: auto)",
    )
    add(
        "--reason",
        default="unknown",
        choices=get_args(Reason),
        help="why outputs ended, for lines that do not say (default: unknown)",
    )
    add("--json", action="store_true", help="print JSON")
    add("--show", choices=KINDS, metavar="KIND", help=f"print the turns of one kind: {', '.join(KINDS)}")


def run(arguments: argparse.Namespace) -> None:
    if arguments.tools == "-" and "-" in arguments.files:
        raise UsageError("the log and the tools cannot both come from standard input; name a FILE")
    if arguments.files == ["-"] and sys.stdin is not None and sys.stdin.isatty():
        raise UsageError("name a FILE, or pipe a log to standard input")
    tools = None if arguments.tools is None else read_tools(arguments.tools)
    defaults = Defaults(arguments.dialect, tools, arguments.reason)
    tally = Tally()
    progress = Progress()
    with contextlib.ExitStack() as stack:
        stack.callback(progress.clear)
        # The mender would log what is named here with its line.
        stack.callback(setattr, log, "disabled", log.disabled)
        log.disabled = True
        for name in arguments.files:
            for place, record in _records(name, defaults, tally, progress):
                tally.add(record, place)
                if record.kind == arguments.show:
                    progress.clear()
                    _show(record, place, arguments.json)
    if tally.left_alone and not tally.turns:
        raise UsageError("no request offers tools; if the log has dropped them, give them with --tools")
    if not tally.turns:
        raise UsageError("no line holds a turn" if tally.unread else "the log is empty")
    if arguments.show is None:
        _summarise(tally, arguments.json)


def _records(
    name: str, defaults: Defaults, tally: Tally, progress: Progress
) -> Iterator[tuple[Place, Record]]:
    def skip(place: Place, why: str) -> None:
        tally.add_unread(place, why[:_LONGEST_CAUSE])
        progress.clear()
        print(report.one_line(f"toolrescue: {place}: {why[:_LONGEST_CAUSE]}"), file=sys.stderr)

    try:
        source = Log(name)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    with contextlib.closing(source):
        for line in joined(source.lines()):
            place = Place(name, line.number)
            progress.show(tally.turns, source.share_read)
            if line.error is not None:
                skip(place, line.error)
                continue
            try:
                record = read_record(line.value, defaults)
            except (OverflowError, RecursionError, TypeError, ValueError) as error:
                skip(place, str(error))
                continue
            if record is None:
                tally.left_alone += 1
            else:
                yield place, record


def _show(record: Record, place: Place, as_json: bool) -> None:
    if as_json:
        fields = json.dumps({**place._asdict(), "model": record.model, "output": record.output})
        print(f'{fields[:-1]}, "turn": {report.as_json(record.turn)}}}')
        return
    print(report.paint(report.one_line(f"== {place}")))
    print(report.row("before", record.output), *report.rows(record.turn), sep="\n", end="\n\n")


def _summarise(tally: Tally, as_json: bool) -> None:
    if as_json:
        print(json.dumps(tally.summary()))
    else:
        print(*map(report.one_line, table.lines(tally.summary())), sep="\n")
