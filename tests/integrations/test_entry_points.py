"""What the plug-ins' entry points do before a host selects them. tests/hosts has the hosts themselves."""

import subprocess
import sys

import pytest

LOAD = """
import sys
from importlib.metadata import entry_points
for group in ("vllm.general_plugins", "sglang.srt.plugins"):
    entry_points(group=group)["toolrescue"].load()()
"""


def run(code, folder=None):
    return subprocess.run(
        [sys.executable, "-c", LOAD + code], capture_output=True, text=True, check=True, cwd=folder
    )


def test_they_import_no_host_and_no_engine():
    heavy = "{'vllm', 'sglang', 'torch', 'llama_cpp', 'numpy', 'pydantic', 'starlette'}"
    assert run(f"print({heavy} & sys.modules.keys())").stdout == "set()\n"


def test_a_host_without_the_expected_registries_gets_one_warning(tmp_path):
    (tmp_path / "vllm").mkdir()
    for module in ("__init__", "tool_parsers", "reasoning"):
        (tmp_path / "vllm" / f"{module}.py").touch()
    (warning,) = run("import vllm.tool_parsers, vllm.reasoning", tmp_path).stderr.splitlines()
    assert "does not support this version of vllm" in warning


VLLM_REGISTRY = """
import importlib
class ToolParserManager:
    names = {}
    @classmethod
    def register_lazy_module(cls, name, module, attribute):
        cls.names[name] = module, attribute
    @classmethod
    def load(cls, name):
        try:
            return getattr(importlib.import_module(cls.names[name][0]), cls.names[name][1])
        except Exception as error:
            raise TypeError("has not been registered") from error
"""
SGLANG_ARGUMENTS = """
class ServerArgs:
    def __init__(self, tool_call_parser=None, reasoning_parser=None):
        self.tool_call_parser, self.reasoning_parser = tool_call_parser, reasoning_parser
    def check_server_args(self):
        print("started")
"""


def install(folder, host, version):
    """Write as much of a host as the entry points touch."""
    modules = {
        "vllm": {"tool_parsers": VLLM_REGISTRY},
        "sglang": {
            "srt/server_args": SGLANG_ARGUMENTS,
            "srt/function_call/function_call_parser": "class FunctionCallParser: ToolCallParserEnum = {}",
        },
    }[host]
    for name, text in {"__init__": f"__version__ = {version!r}", **modules}.items():
        (path := folder / host / f"{name}.py").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def refusal(code, folder):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run(code, folder)
    (message,) = failure.value.stderr.splitlines()
    return message


@pytest.mark.parametrize("version", ["0.32.1", "0.28.0+cpu", "0.9.2"])
def test_an_unsafe_vllm_stops_only_when_a_parser_of_ours_is_chosen(tmp_path, version):
    install(tmp_path, "vllm", version)
    start = "from vllm.tool_parsers import ToolParserManager\n"
    assert run(start, tmp_path).stderr == ""
    message = refusal(start + "ToolParserManager.load('toolrescue_hermes')", tmp_path)
    assert f"supports vllm 0.33 to 0.36, and this is {version}" in message


@pytest.mark.parametrize("chosen", ["'toolrescue'", "'qwen', 'toolrescue_qwen3'"])
def test_an_unsafe_sglang_stops_only_when_a_parser_of_ours_is_chosen(tmp_path, chosen):
    install(tmp_path, "sglang", "0.5.23.post1")
    start = (
        "from sglang.srt.server_args import ServerArgs\n"
        "from sglang.srt.function_call.function_call_parser import FunctionCallParser\n"
    )
    other = run(start + "ServerArgs('qwen').check_server_args()", tmp_path)
    assert (other.stdout, other.stderr) == ("started\n", "")
    for code in (
        f"ServerArgs({chosen}).check_server_args()",
        "FunctionCallParser.ToolCallParserEnum['toolrescue']()",
    ):
        assert "supports sglang 1.0, and this is 0.5.23.post1" in refusal(start + code, tmp_path)


@pytest.mark.parametrize(
    ("host", "version", "warnings"),
    [
        ("vllm", "0.33.0", 0),
        ("vllm", "0.34.2+cu130", 0),
        ("vllm", "0.36.0", 0),
        ("vllm", "0.37.0rc1", 1),
        ("vllm", "1.0.0", 1),
        ("vllm", "0.1.dev1+g1234567", 1),
        ("sglang", "1.0.1", 0),
        ("sglang", "1.1.0", 1),
        ("sglang", "0.0.0.dev0", 1),
    ],
)
def test_other_versions_start_and_the_untested_get_one_warning(tmp_path, host, version, warnings):
    install(tmp_path, host, version)
    code = f"import {host}\nfrom toolrescue.integrations._versions import check_version\n"
    lines = run(code + f"check_version({host!r})\n" * 2, tmp_path).stderr.splitlines()
    assert [version in line for line in lines] == [True] * warnings
