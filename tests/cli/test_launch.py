"""`toolrescue launch`, with stand-ins for the agents. The host tests have the real ones."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import gguf
import httpx2
import pytest
import scripted_model
import toolrescue
from faulty_upstream import FaultyUpstream
from helpers import ROOT
from loopback import serving, wait_until
from starlette.responses import JSONResponse
from starlette.routing import Route
from toolrescue._cli import main
from toolrescue._launch import LaunchError, processes
from toolrescue._launch.agents import AGENTS, Endpoint
from toolrescue._launch.survey import Survey

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the stand-ins are scripts, and take signals")

LAUNCH = [sys.executable, "-m", "toolrescue", "launch"]
MODEL = 'org/a "model":Q4 🦙'
ENDPOINT = Endpoint("http://127.0.0.1:8001", "m", 65536, None)


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    """The stand-ins are the only programs on the PATH, and the home is empty."""
    for folder in ("bin", "home", "tmp"):
        (tmp_path / folder).mkdir()
    for name in AGENTS:
        program = tmp_path / "bin" / name
        program.write_text(f"#!{sys.executable} -I\n" + (ROOT / "tests/kit/stand_in_agent.py").read_text())
        program.chmod(0o755)
    for name in list(os.environ):
        if not name.startswith(("PYTHON", "PYTEST", "LD_")):
            monkeypatch.delenv(name)
    for name, folder in ("PATH", "bin"), ("HOME", "home"), ("TMPDIR", "tmp"):
        monkeypatch.setenv(name, str(tmp_path / folder))
    monkeypatch.chdir(tmp_path / "home")


@pytest.fixture
def upstream():
    app = FaultyUpstream()
    app.facts["/v1/models"] = {"data": [{"id": MODEL, "max_model_len": 40_000}]}
    app.answers = [{"content": "First."}, {"content": "Second."}]
    with serving(app) as app.url:
        yield app


@pytest.fixture
def dead_url():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


@pytest.fixture
def refusal(capsys, tmp_path):
    def refusal(*words):
        assert main(["launch", *map(str, words)]) == 2
        assert not list(tmp_path.glob("tmp/*.log"))
        return capsys.readouterr().err.splitlines()[-1]

    return refusal


def launch(*words, **variables):
    command = [*LAUNCH, *map(str, words)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)


def heed_signals():
    """A test run in the background ignores Ctrl-C, and one under `nohup` a hangup."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def waiting(upstream, *flags):
    """Yield the launcher, in a process group of its own as at a terminal, and what its agent has seen."""
    with subprocess.Popen(
        [*LAUNCH, "codex", "--upstream", upstream.url, *flags],
        env=os.environ | {"STAND_IN": "wait"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=heed_signals,
    ) as launcher:
        try:
            yield launcher, json.loads(launcher.stdout.readline())
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(launcher.pid, signal.SIGKILL)


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def children_of(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def header_only(path, context):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(["a", "b"])
    writer.add_uint32("llama.rope.scaling.original_context_length", 7)
    writer.add_context_length(context)
    scripted_model.finish(writer)
    return path


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_gets_the_address_the_model_its_context_and_its_arguments(agent, upstream, tmp_path):
    given = ["run", "--model", "two words", "--", "--print"]
    done = launch(agent, "--upstream", upstream.url, "--", *given, STAND_IN="7")
    seen = json.loads(done.stdout)
    assert (seen["answer"], seen["model"], seen["context"]) == ("First.", MODEL, 40_000)
    assert seen["arguments"][-len(given) :] == given
    assert done.returncode == 7
    assert ("will compact very often" in done.stderr) == (agent == "claude")
    assert not is_listening(seen["url"])
    assert not list((tmp_path / "home").iterdir())

    assert f"{seen['url'].removesuffix('/v1')}/turns" in done.stderr
    log = Path(re.search(r"the log is (.*)", done.stderr)[1])
    assert "proxying at" in log.read_text()
    assert "proxying at" not in done.stderr
    assert log.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("agent", AGENTS)
def test_each_key_reaches_only_those_who_need_it(agent, upstream):
    keys = ["--api-key", "ours-1", "--upstream-key", "theirs-2"]
    done = launch(agent, "--upstream", upstream.url, *keys, ANTHROPIC_API_KEY="vendor-3")
    seen = json.loads(done.stdout)
    assert (seen["answer"], seen["key"]) == ("First.", "ours-1")
    assert upstream.headers["authorization"] == "Bearer theirs-2"
    assert "theirs-2" not in done.stdout
    assert "ours-1" not in json.dumps(seen["arguments"]) + done.stderr
    assert agent != "claude" or "vendor-3" not in done.stdout


def test_a_gguf_file_is_served_with_the_flags_given(tmp_path):
    scripted_model.make(tmp_path / "tiny.gguf", ["Hello", " there."], "{{ messages[0].content }}:")
    flags = ["--context", "16384", "--threads", "1", "--no-fast-forward", "--api-key", "ours-1"]
    done = launch("codex", "--model", tmp_path / "tiny.gguf", *flags)
    seen = json.loads(done.stdout)
    assert (seen["answer"], seen["model"], seen["context"]) == ("Hello there.", "tiny", 16384)
    assert "1 slots of 16384 tokens" in next(tmp_path.glob("tmp/*.log")).read_text()
    assert not is_listening(seen["url"])


def test_files_of_the_agents_project_are_not_imported(upstream, tmp_path):
    (tmp_path / "home/aiohttp.py").write_text("raise SystemExit('imported')")
    assert json.loads(launch("codex", "--upstream", upstream.url).stdout)["answer"] == "First."


def test_ctrl_c_is_the_agents_and_the_proxy_goes_on(upstream):
    with waiting(upstream) as (launcher, seen):
        assert httpx2.get(seen["url"].removesuffix("/v1") + "/turns", trust_env=False).status_code == 200
        os.killpg(launcher.pid, signal.SIGINT)
        assert launcher.stdout.readline() == "Second.\n"
        assert launcher.wait() == 0
        assert not is_listening(seen["url"])


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_to_end_stops_the_agent_and_the_proxy(name, upstream):
    with waiting(upstream) as (launcher, seen):
        launcher.send_signal(signal.Signals[name])
        assert launcher.wait(timeout=120) == 128 + signal.Signals[name]
        assert not is_listening(seen["url"])
        with pytest.raises(ProcessLookupError):
            os.kill(seen["pid"], 0)


def test_an_agent_that_is_killed_gives_the_status_that_a_shell_would(upstream):
    with waiting(upstream) as (launcher, seen):
        os.kill(seen["pid"], signal.SIGKILL)
        assert launcher.wait() == 137
        assert not is_listening(seen["url"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a child of its parent's end")
def test_the_proxy_has_no_key_on_its_command_line_and_ends_with_a_launcher_that_is_killed(upstream):
    with waiting(upstream, "--api-key=secret-1", "--upstream-key", "secret-2") as (launcher, seen):
        lines = [Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children_of(launcher)]
        assert [b"secret" in line for line in lines] == [False, False]
        assert httpx2.get(seen["url"] + "/models", trust_env=False).status_code == 401
        launcher.kill()
        wait_until(lambda: not is_listening(seen["url"]))


def test_ctrl_c_ends_the_wait_for_a_server(dead_url):
    with processes.Signals() as signals, processes.Server(["--version"], os.environ) as server:
        signals._note(signal.SIGINT, None)
        with pytest.raises(SystemExit, match="130"):
            server.wait_until_ready(dead_url, signals)
    server.log.unlink()


def test_a_process_that_will_not_end_is_killed(monkeypatch):
    monkeypatch.setattr(processes, "STOP_SECONDS", 0.01)
    code = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); signal.pause()"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as stubborn:
        stubborn.stdout.readline()
        processes._stop(stubborn)
    assert stubborn.returncode == -signal.SIGKILL


def test_a_child_that_cannot_start_says_why_and_the_agent_is_not_run(upstream):
    done = launch("claude", "--upstream", upstream.url, "--record", "no/such/folder")
    assert (done.returncode, done.stdout) == (2, "")
    assert "`toolrescue proxy` has ended with the status 2" in done.stderr
    assert "cannot write no/such/folder" in done.stderr


def test_mistakes_get_their_remedy_before_anything_starts(refusal, upstream, dead_url, tmp_path):
    up = ["--upstream", upstream.url]
    assert "give --model" in refusal("claude")
    assert "start it, or correct --upstream" in refusal("claude", "--upstream", dead_url)
    assert "does not take -p; the agent's arguments go after --" in refusal("claude", *up, "-p", "Hi")
    assert "`toolrescue proxy` does not take --threads" in refusal("claude", *up, "--threads", "1")
    assert "does not take --api" in refusal("claude", *up, "--api", "secret")
    assert "127.0.0.1 alone" in refusal("claude", *up, "--host", "localhost")
    assert "change --port" in refusal("claude", *up, "--port", urlsplit(upstream.url).port)
    assert "line break" in refusal("claude", *up, "--upstream-key", "secret\n")
    assert "has no model 'other'; choose with --model" in refusal("claude", *up, "--model", "other")
    assert "has a context of 40000 tokens; lower --context" in refusal("claude", *up, "--context", 50_000)
    assert "give --context 32768 or more" in refusal("claude", *up, "--context", 20_000)
    assert "is no file" in refusal("claude", "--model", "missing.gguf")
    short = header_only(tmp_path / "short.gguf", 8192)
    assert "needs a context of 16384 tokens, and 'short' has 8192; take" in refusal("codex", "--model", short)
    for damaged in short.read_bytes()[:60], b"<html>", b"<html>" * 100:
        short.write_bytes(damaged)
        assert "is no whole GGUF model" in refusal("codex", "--model", short)
    (tmp_path / "bin/codex").unlink()
    assert "`codex` is not on the PATH; install Codex" in refusal("codex", *up)


def test_an_upstream_must_name_one_model_and_enough_context(refusal, upstream):
    words = ["claude", "--upstream", upstream.url]
    upstream.facts["/v1/models"] = {"data": 3}
    assert "lists no model" in refusal(*words)
    upstream.facts["/v1/models"] = {"data": [{"id": "a"}, {"id": "b\x1b"}]}
    assert "choose with --model among 'a', 'b\\x1b'" in refusal(*words)
    assert "give it with --context" in refusal(*words, "--model", "a")
    upstream.facts["/props"] = {"default_generation_settings": {"n_ctx": 4096}}
    assert "has 4096; start llama-server with --ctx-size 32768" in refusal(*words, "--model", "a")


@pytest.mark.parametrize(("status", "remedy"), [(401, "TOOLRESCUE_UPSTREAM_KEY"), (503, "wait until")])
def test_an_upstream_that_refuses_is_explained(status, remedy, refusal, upstream):
    upstream.routes.insert(0, Route("/v1/models", lambda _: JSONResponse({}, status)))
    assert remedy in refusal("codex", "--upstream", upstream.url)


def test_ollama_is_made_to_load_the_model_since_only_then_it_knows_the_context(upstream):
    async def load(request):
        name = (await request.json())["model"]
        upstream.facts["/api/ps"] = {"models": [{"name": name, "context_length": 4096}]}
        return JSONResponse({"done": True})

    upstream.routes.insert(0, Route("/api/generate", load, methods=["POST"]))
    upstream.facts = {"/v1/models": {"data": [{"id": "a:latest"}]}, "/api/version": {"version": "0.24.0"}}
    assert Survey(upstream.url, None, may_load=False).model("a").context is None
    model = Survey(upstream.url, None, may_load=True).model("a")
    assert (model.name, model.context) == ("a:latest", 4096)
    assert "OLLAMA_CONTEXT_LENGTH" in model.remedy


@pytest.mark.parametrize(("name", "context"), [("a", 40_000), ("a:2", 8192), ("b", None)])
def test_the_context_in_lm_studio_is_that_of_the_loaded_instance(upstream, name, context):
    loaded = [
        {"id": "a:2", "config": {"context_length": 8192}},
        {"id": "a", "config": {"context_length": 40_000}},
    ]
    models = [{"key": "a", "loaded_instances": loaded}, {"key": "b", "loaded_instances": []}]
    upstream.facts = {
        "/v1/models": {"data": [{"id": each} for each in ("a", "a:2", "b")]},
        "/api/v1/models": {"models": [{**model, "max_context_length": 262_144} for model in models]},
    }
    assert Survey(upstream.url, None, may_load=True).model(name).context == context


@pytest.mark.parametrize(("trained", "context"), [(32_768, 32_768), (262_144, 65_536)])
def test_the_default_context_is_the_models_own_up_to_a_limit(trained, context, tmp_path, capsys):
    model = header_only(tmp_path / "m.gguf", trained)
    assert (
        main(["launch", "codex", "--model", str(model), "--parallel", "2", "--port", "8123", "--print"]) == 0
    )
    server, agent = capsys.readouterr().out.splitlines()
    assert server.endswith(f"--context {context} --parallel 1 --port 8123 --parallel 2 &")
    assert f"model_context_window={context}" in agent


@pytest.mark.parametrize("agent", AGENTS)
def test_print_needs_no_package_no_agent_and_no_upstream_and_shows_no_secret(agent, dead_url, tmp_path):
    (tmp_path / "bin" / agent).unlink()
    (tmp_path / "alone").mkdir()
    (tmp_path / "alone/toolrescue").symlink_to(Path(toolrescue.__file__).parent)
    secrets = {"TOOLRESCUE_UPSTREAM_KEY": "secret", "OPENCODE_CONFIG_CONTENT": '{"key": "secret"}'}
    for source in ["--model", "org/repo:Q4_K_M"], ["--upstream", dead_url.replace("//", "//me:secret@")]:
        shown = subprocess.check_output(
            [sys.executable, "-S", *LAUNCH[1:], agent, *source, "--api-key", "secret", "--print"],
            env=os.environ | secrets | {"PYTHONPATH": str(tmp_path / "alone")},
            text=True,
        )
        assert "http://127.0.0.1:" in shown
        assert "65536 stands for it" in shown
        assert "secret" not in shown
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.parametrize("agent", AGENTS)
def test_what_is_printed_starts_the_agent_in_a_shell(agent, upstream):
    port = urlsplit(upstream.url).port
    shown = launch(agent, "--upstream", upstream.url, "--port", port, "--print", "--", "it's $HOME").stdout
    server, _, command = shown.partition(" &\n")
    assert "--steer" in server
    seen = json.loads(subprocess.check_output(["/bin/sh", "-c", command]))
    assert (seen["model"], seen["context"], seen["arguments"][-1]) == (MODEL, 40_000, "it's $HOME")


def test_steering_can_be_turned_off(upstream, capsys):
    assert main(["launch", "codex", "--upstream", upstream.url, "--no-steer", "--print"]) == 0
    assert "steer" not in capsys.readouterr().out


def test_codex_gets_the_users_overrides_after_ours_and_before_its_subcommand():
    given = ["exec", "-c", "a=1", "resume", "--config=b=2", "-cc=3", "--color", "never", "--", "-c", "x"]
    ours = AGENTS["codex"].command(ENDPOINT, [], {}).arguments
    theirs = ["-c", "a=1", "--config=b=2", "-cc=3", "exec", "resume", "--color", "never", "--", "-c", "x"]
    assert AGENTS["codex"].command(ENDPOINT, given, {}).arguments == ours + theirs


def test_claude_keeps_the_users_own_limit_of_output():
    inherited = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "500"}
    for environment, limit in (inherited, "500"), ({}, "8192"):
        command = AGENTS["claude"].command(ENDPOINT, [], environment)
        assert command.environment(environment)["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] == limit


def test_opencode_keeps_the_users_inline_config():
    command = AGENTS["opencode"].command(ENDPOINT, [], {})
    own = {"model": "other/x", "permission": {"bash": "deny"}, "provider": {"other": {}}}
    name = "OPENCODE_CONFIG_CONTENT"
    config = json.loads(command.environment({name: json.dumps(own)})[name])
    assert (config["model"], config["permission"]) == ("toolrescue/m", {"bash": "deny"})
    assert list(config["provider"]) == ["other", "toolrescue"]
    with pytest.raises(LaunchError, match="not plain JSON"):
        command.environment({name: "{ // a comment"})


@pytest.mark.parametrize(("version", "added"), [("1.18.9", []), ("opencode v2.6.3", ["--standalone"])])
def test_opencode_2_is_kept_from_its_shared_service(version, added, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_VERSION", version)
    arguments = AGENTS["opencode"].for_version(str(tmp_path / "bin/opencode"), ["run", "--", "Hi"])
    assert arguments == ["run", *added, "--", "Hi"]


def test_requests_for_loopback_go_round_a_web_proxy(dead_url):
    command = AGENTS["codex"].command(ENDPOINT, [], {})
    assert command.environment({}) == {}
    inherited = {"HTTP_PROXY": dead_url, "NO_PROXY": "intranet"}
    for agent in AGENTS.values():
        environment = agent.command(ENDPOINT, [], inherited).environment(inherited)
        assert environment["NO_PROXY"] == environment["no_proxy"] == "intranet,127.0.0.1"


def test_what_is_printed_goes_round_a_web_proxy_too(dead_url, monkeypatch, capsys):
    monkeypatch.setenv("HTTP_PROXY", dead_url)
    assert main(["launch", "codex", "--model", "m.gguf", "--print"]) == 0
    assert "NO_PROXY=127.0.0.1" in capsys.readouterr().out
