"""These tests need the hosts themselves. `scripts/test-hosts` installs them."""

import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
from helpers import PYTHON, ROOT
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

pytest.register_assert_rewrite("grammar_checks")
# test_live.py says how to get a host that is missing.
collect_ignore = [f"test_{host}.py" for host in ("vllm", "sglang") if not find_spec(host)]


@pytest.fixture(scope="session")
def templates():
    code = "from damage import downloads; print(downloads.llama_models())"
    folder = subprocess.check_output([PYTHON, "-c", code], cwd=ROOT / "tests/kit", text=True)
    return Path(folder.strip(), "templates")


@pytest.fixture(scope="session")
def model_folder():
    return snapshot_download("ibm-granite/granite-4.0-350m", allow_patterns=["*.json", "*.jinja"])


@pytest.fixture(scope="session")
def tokenizer(model_folder):
    return AutoTokenizer.from_pretrained(model_folder)


@pytest.fixture(scope="session")
def reasoning_tokenizer(model_folder):
    """That of a model that may reason, between markers that are special tokens, as Mistral's are."""
    tokenizer = AutoTokenizer.from_pretrained(model_folder)
    tokenizer.add_special_tokens({"extra_special_tokens": ["[THINK]", "[/THINK]"]})
    tokenizer.chat_template += "{# [THINK][/THINK] #}"
    return tokenizer
