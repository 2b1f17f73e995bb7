"""How often a real model gets the call right in llama-server and Ollama: direct, proxied and steered."""

import argparse
import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import engines
import granite
from loopback import proxy_command
from serving import evaluate, server
from toolrescue._cli import gguf

REQUESTS = {
    "8 tools": ["--tools", "8"],
    "8 other tools": ["--requests", "other"],
    "no call needed": ["--requests", "chat"],
    "leaderboard": ["--requests", "bfcl"],
    "irrelevance": ["--requests", "bfcl", "--category", "irrelevance"],
    "live irrelevance": ["--requests", "bfcl", "--category", "live_irrelevance"],
}
PATHS = {"direct": None, "proxied": [], "steered": ["--steer"]}
MARKS = ("right", "wrong", "unwanted", "invalid", "leaked", "silent", "failed")


@contextlib.contextmanager
def upstream(name: str, model: Path) -> Iterator[str]:
    if name == "llama-server":
        with engines.llama_server(model) as url:
            yield url
    elif name == "ollama":
        with engines.ollama() as (url, add), model.open("rb") as file:
            add(
                "granite",
                model,
                f'TEMPLATE """{engines.go_template(gguf.chat_templates(file)["default"])}"""',
            )
            yield url
    else:
        with server(model) as url:
            yield url


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument(
        "--model", type=Path, help="a GGUF file (default: the test model, the only one for Ollama)"
    )
    cli.add_argument("--upstreams", nargs="+", default=["llama-server", "ollama", "serve"])
    cli.add_argument("--paths", nargs="+", choices=PATHS, default=list(PATHS))
    cli.add_argument(
        "--requests", nargs="+", choices=REQUESTS, default=["8 tools", "8 other tools", "no call needed"]
    )
    cli.add_argument("--turns", type=int, default=100)
    cli.add_argument("flags", nargs="*", help="more flags for `toolrescue eval`, after --")
    arguments = cli.parse_args()
    sizes = ["--turns", str(arguments.turns), "--max-tokens", "128"]
    print(f"| Requests | Upstream | Path | {' | '.join(map(str.title, MARKS))} | Seconds |")
    print("|---|---|---|" + "--:|" * (len(MARKS) + 1))
    for name in arguments.upstreams:
        if name != "serve" and (why := engines.missing(name)):
            raise SystemExit(why)
        with upstream(name, arguments.model or granite.quantized("Q4_K_M")) as direct:
            for requests in arguments.requests:
                for path in ["direct"] if name == "serve" else arguments.paths:
                    with contextlib.ExitStack() as stack:
                        flags, start = PATHS[path], time.monotonic()
                        url = (
                            direct if flags is None else stack.enter_context(proxy_command(direct, *flags))[1]
                        )
                        figures = evaluate(url, *sizes, *REQUESTS[requests], *arguments.flags)
                    counts = [figures[mark]["count"] for mark in MARKS]
                    cells = [requests, name, path, *counts, round(time.monotonic() - start)]
                    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
