"""What programs may rely on. A line leaves `public_api.txt` only with an upgrade step in the changelog.

`PYTHONPATH=tests/kit python tests/package/test_public_api.py` adds the new ones.
"""

import argparse
import importlib
import inspect
import re
from types import SimpleNamespace

from helpers import ROOT
from toolrescue import Dialect, _cli
from toolrescue._proxy import routes
from toolrescue._proxy.options import Options
from toolrescue.integrations._entry import parser_names
from toolrescue.serve import _app

SNAPSHOT = ROOT / "tests" / "package" / "public_api.txt"
MODULES = [
    "toolrescue",
    "toolrescue.anthropic",
    "toolrescue.clients",
    "toolrescue.ollama",
    "toolrescue.openai",
    "toolrescue.serve",
    "toolrescue.integrations.llama_cpp",
]


def parameters(name, function):
    """Yield each parameter with all that a caller may count on: its place, its kind and its default."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = (
            "keyword" if parameter.kind == parameter.KEYWORD_ONLY else f"{parameter.kind.description} {place}"
        )
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{name}({parameter.name}{default}): {where}"


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isroutine(value) or (inspect.isclass(value) and name != "Job"):
                yield from parameters(path, value)
            own = dir(value) if inspect.isclass(value) else ()
            for member in (
                member for member in own if not member.startswith("_") and not hasattr(Exception, member)
            ):
                yield f"{path}.{member}"
                if inspect.isroutine(method := getattr(value, member)):
                    yield from parameters(f"{path}.{member}", method)


def command_line():
    (commands,) = (
        action for action in _cli._arguments()._actions if isinstance(action, argparse._SubParsersAction)
    )
    for name, command in commands.choices.items():
        for action in command._actions:
            yield f"toolrescue {name} {'/'.join(action.option_strings) or action.metavar} = {action.default}"


def http_routes():
    generator = SimpleNamespace(
        name="m",
        device="CPU",
        slots=1,
        context=1,
        seconds={},
        running=0,
        waiting=0,
        may_reason=False,
        takes_empty_answers=False,
        dialect="auto",
    )
    apps = {
        "serve": _app.create(generator),
        "proxy": routes.create("http://127.0.0.1/v1", Options(dialect=Dialect("auto"))),
    }
    for name, app in apps.items():
        yield from (f"{name} {method} {route.path}" for route in app._app.routes for method in route.methods)
        yield from (f"{name} metric {family.name}" for family in app._metrics.registry.collect())


def words():
    """Yield the strings that programs pass or compare with."""
    source = (ROOT / "src" / "event.rs").read_text()
    for kind, body in re.findall(r"^    (\w+) \{$(.*?)^    \}", source, re.M | re.S):
        yield from (f"{kind.lower()} {word}" for word in re.findall(r'= "(\w+)",', body))
    for path in ("_native.pyi", "_types.py", "_wire/summary.py"):
        literals = re.findall(r"Literal\[(.*?)\]", (ROOT / "python" / "toolrescue" / path).read_text())
        yield from (f"literal {word}" for word in re.findall(r'"(\w+)"', "".join(literals)))


def public_api():
    codes = re.findall(r'^    \w+ "(\w+)" "', (ROOT / "src" / "issue.rs").read_text(), re.M)
    names = [f"code {code}" for code in codes] + [f"plug-in {name}" for name in parser_names()]
    return {*python_names(), *command_line(), *http_routes(), *words(), *names}


def test_nothing_public_has_gone_and_nothing_has_come_unseen():
    promised, present = set(SNAPSHOT.read_text().splitlines()), public_api()
    assert promised - present == set(), "this breaks programs that use an earlier release"
    assert present - promised == set(), "if this is meant to be public for good, run this file"


if __name__ == "__main__":
    SNAPSHOT.write_text(
        "".join(f"{line}\n" for line in sorted({*SNAPSHOT.read_text().splitlines(), *public_api()}))
    )
