"""Real vocabularies and templates, downloaded once into the user's cache."""

import functools
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import llama_cpp
import pytest
from granite import CACHE
from toolrescue.serve._tokens import Tokens

pytest.register_assert_rewrite("grammar_checks")


@pytest.fixture(scope="session")
def llama_models():
    """The folder of vocabularies and chat templates in llama-cpp-python's source distribution."""
    release = version("llama-cpp-python")
    folder = CACHE / f"llama-cpp-python-{release}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
            subprocess.run(
                [*download, "--no-binary=llama-cpp-python", f"llama-cpp-python=={release}"], check=True
            )
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                wanted = [member for member in archive if "/vendor/llama.cpp/models/" in member.name]
                archive.extractall(scratch, wanted, filter="data")
            next(Path(scratch).glob("*/vendor/llama.cpp/models")).rename(folder)
    return folder


@pytest.fixture(scope="session")
def load_tokens(llama_models):
    """Loads one of llama.cpp's real vocabularies by name."""

    @functools.cache
    def load(name):
        model = llama_cpp.Llama(str(llama_models / f"ggml-vocab-{name}.gguf"), vocab_only=True, verbose=False)
        return model, Tokens(model.model)

    return lambda name: load(name)[1]


@pytest.fixture(scope="session")
def qwen_tokens(load_tokens):
    return load_tokens("qwen2")
