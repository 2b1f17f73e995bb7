"""What the plug-ins' entry points do before a host selects them. tests/hosts has the hosts themselves."""

import subprocess
import sys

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
