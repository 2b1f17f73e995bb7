"""Serve a GGUF model through the APIs of OpenAI and Anthropic, with rescue, a lazy grammar and one resume."""

import argparse
import contextlib
import dataclasses
import json
from collections.abc import Iterator

from .._files import UsageError, read_text
from .._log import log
from . import placement
from .dialects import name_or_spec
from .options import (
    access_of,
    add_http_arguments,
    key_of,
    needs_extra,
    number,
    policy_of,
    retries_of,
    start_listening,
)

_BASH = {"name": "bash", "parameters": {"type": "object", "properties": {"command": {"type": "string"}}}}
_TRIAL = {
    "messages": [{"role": "user", "content": "Run df -h"}],
    "tools": [{"type": "function", "function": {**_BASH, "description": "Run a shell command."}}],
    "temperature": 0,
}


def add_arguments(cli: argparse.ArgumentParser) -> None:
    add = cli.add_argument
    add("--model", required=True, help="a GGUF file, or OWNER/REPO[:QUANT] on the Hugging Face hub")
    add_http_arguments(cli, port=8000, timed="for a request")
    add("--api-key", metavar="KEY", help="require this key (default: $TOOLRESCUE_API_KEY)")
    add(
        "--parallel",
        type=number(int, 1, 255),
        default=4,
        metavar="N",
        help="sequences in a batch (default: 4)",
    )
    add("--queue", type=number(int, 0), default=64, metavar="N", help="requests that may wait (default: 64)")
    add("--threads", type=number(int, 1, 512), metavar="N", help="CPU threads")
    add(
        "--dialect",
        type=name_or_spec,
        metavar="D",
        help="a name or a spec file (default: from the chat template)",
    )
    add("--chat-template", metavar="FILE", help="a Jinja template to use instead of the model's")
    add("--no-grammar", dest="grammar", action="store_false", help="neither constrain calls nor resume turns")
    add("--no-resume", dest="resume", action="store_false", help="never resume a failed turn")
    add("--force-call", action="store_true", help="make a resumed turn call a tool; it may be a wrong one")
    add(
        "--call-temperature",
        type=number(float, 0, 2),
        default=0.0,
        metavar="T",
        help="the highest temperature inside a call (default: 0)",
    )
    add(
        "--calibration",
        type=number(float, 0, 1),
        default=0.5,
        metavar="SHARE",
        help="how much of the model's bias toward a tool to take off; 0 for none (default: 0.5)",
    )
    add(
        "--reasoning-budget",
        type=number(int, 0),
        metavar="N",
        help="the most tokens of reasoning; 0 turns thinking off (default: no limit)",
    )
    add(
        "--way-back",
        type=number(float, 0, 1),
        default=0.97,
        metavar="CHANCE",
        help="take back a faltering call whose opener had a lower chance; 0 for never (default: 0.97)",
    )
    add("--no-fast-forward", dest="fast_forward", action="store_false", help="sample forced tokens too")
    add("--no-drafts", dest="drafts", action="store_false", help="guess no tokens ahead")
    add(
        "--reproducible",
        action=argparse.BooleanOptionalAction,
        help="use slower CPU kernels that round alike in any batch (default: for Q8_0 weights)",
    )
    placement.add_arguments(cli)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(str(error)) from None


def run(arguments: argparse.Namespace) -> None:
    with needs_extra("serve"):
        from .._http.app import page_of, server_for, url_of
        from ..serve import Generator, Settings, _app, _dry_run
    arguments.policy = policy_of(arguments)
    options = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(Settings)}
    if arguments.chat_template is not None:
        text = read_text(arguments.chat_template)
        if not text.strip():
            raise UsageError(f"{arguments.chat_template} is empty")
        options["chat_template"] = text
    if arguments.dry_run:
        with _explained():
            plan, refusal = _dry_run.dry_run(arguments.model, Settings(**options))
        print(plan, flush=True)
        if refusal:
            raise UsageError(refusal)
        return
    with start_listening(arguments) as listener:
        with _explained():
            generator = Generator(arguments.model, Settings(**options))
        with generator:
            log.info(
                "serving %s on %s at %s: dialect %s, %d slots of %d tokens in a pool of %d",
                *(generator.name, generator.device, url_of(listener)),
                *(generator.dialect, generator.slots, generator.context, generator.pool),
            )
            if generator.device != "CPU":
                log.info("the weights are placed as by %s", generator.placement)
            api_key = key_of(arguments.api_key, "TOOLRESCUE_API_KEY")
            key = " -H 'authorization: Bearer YOUR_KEY'" if api_key else ""
            log.info("try: curl %s/chat/completions%s --json '%s'", url_of(listener), key, json.dumps(_TRIAL))
            log.info("the last turns are at %s", page_of(listener))
            app = _app.create(
                generator,
                access=access_of(arguments, listener, api_key),
                timeout=arguments.timeout,
                on_rejection=arguments.on_rejection,
                retries=retries_of(arguments),
            )
            server_for(app).run([listener])
