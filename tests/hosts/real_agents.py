"""Claude Code and Codex, as their makers ship them, started by `toolrescue launch` apart from all else."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from helpers import PYTHON, ROOT
from sealed_launch import UNSHARE

SECONDS = 300


class Usage(NamedTuple):
    prompt: int
    cached: int


class Run(NamedTuple):
    status: int
    said: str
    """The agent's last words to its user."""
    errors: str
    log: str
    """That of the server or the proxy."""
    requests: list
    """What a mock upstream was asked."""
    records: list
    """The agent's own record of the session."""

    def __str__(self):
        return f"status {self.status}\n{self.said}\n{self.errors[-3000:]}\n{self.log[-3000:]}"


class Agent:
    """It has a fresh home and a scratch folder, and none of the caller's environment."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.work = folder / "work"
        for each in (self.home / self.settings_file).parent, self.work, folder / "bin", folder / "tmp":
            each.mkdir(parents=True)
        (self.home / self.settings_file).write_text(self.settings)
        package = Path(find_spec(self.package).origin).parent
        (folder / "bin" / self.name).symlink_to(package / self.program)
        if engine := shutil.which("llama-server"):
            (folder / "bin/llama-server").symlink_to(engine)

    def launch(self, prompt, *flags, **job):
        requests = self.folder / "requests.json"
        environment = {
            "HOME": str(self.home),
            "TMPDIR": str(self.folder / "tmp"),
            "PATH": f"{self.folder / 'bin'}:/usr/bin:/bin",
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(ROOT / "tests/kit"), os.environ.get("PYTHONPATH")])
            ),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        sealed = [sys.executable, Path(__file__).with_name("sealed_launch.py")]
        sealed.append(json.dumps({**job, "requests": requests}, default=str))
        launch = [PYTHON, "-m", "toolrescue", "launch", self.name, *flags, "--", *self.arguments(prompt)]
        done = subprocess.run(
            [*UNSHARE, *sealed, *launch],
            cwd=self.work,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
            check=False,
        )
        assert (self.home / self.settings_file).read_text() == self.settings
        sessions = sorted(self.home.glob(self.sessions))
        return Run(
            done.returncode,
            done.stdout.strip(),
            done.stderr,
            "".join(log.read_text() for log in self.folder.glob("tmp/toolrescue-*.log")),
            json.loads(requests.read_text()) if requests.exists() else [],
            [json.loads(line) for session in sessions for line in session.read_text().splitlines()],
        )


class Claude(Agent):
    name = "claude"
    package = "claude_agent_sdk"
    program = "_bundled/claude"
    context = 40_960
    shell = ("Bash", "command")
    viewer = ("Read", "file_path")
    compaction_words = "Your task is to create a detailed summary"
    sessions = ".claude/projects/*/*.jsonl"
    settings_file = ".claude/settings.json"
    # A user's own settings, which must give way. Nothing listens there.
    settings = json.dumps(
        {"model": "other", "env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "CLAUDE_CODE_USE_VERTEX": "1"}}
    )

    def arguments(self, prompt):
        return ["-p", prompt, "--allowedTools", "Bash(cat:*)", "Read", "--max-turns", "20"]

    def usages(self, run):
        messages = [record["message"] for record in run.records if record["type"] == "assistant"]
        counts = {message["id"]: message["usage"] for message in messages}.values()
        return [
            Usage(each["input_tokens"] + each["cache_read_input_tokens"], each["cache_read_input_tokens"])
            for each in counts
        ]

    def compactions(self, run):
        return sum(record.get("subtype") == "compact_boundary" for record in run.records)


class Codex(Agent):
    name = "codex"
    package = "codex_cli_bin"
    program = "bin/codex"
    context = 16_384
    shell = ("exec_command", "cmd")
    viewer = ("view_image", "path")
    compaction_words = "CONTEXT CHECKPOINT COMPACTION"
    sessions = ".codex/sessions/**/*.jsonl"
    settings_file = ".codex/config.toml"
    settings = """
model = "other"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { apps = false, plugins = false, remote_plugin = false, daemon_auto_start = false }
"""

    def arguments(self, prompt):
        # An override after the subcommand must not displace those of the launcher.
        return ["exec", "--skip-git-repo-check", "-s", "read-only", "-c", "hide_agent_reasoning=true", prompt]

    def usages(self, run):
        events = [record["payload"] for record in run.records if record["type"] == "event_msg"]
        counts = [event["info"]["last_token_usage"] for event in events if event["type"] == "token_count"]
        return [Usage(each["input_tokens"], each["cached_input_tokens"]) for each in counts]

    def compactions(self, run):
        return sum(record["type"] == "compacted" for record in run.records)
