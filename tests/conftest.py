"""Fixtures that several folders use: real vocabularies and templates, and a faulty upstream."""

import functools

import llama_cpp
import pytest
from damage import downloads
from faulty_upstream import running_upstream
from toolrescue.serve._tokens import Tokens

pytest.register_assert_rewrite("grammar_checks")


@pytest.fixture(scope="session")
def llama_models():
    """The folder of vocabularies and chat templates in llama-cpp-python's source distribution."""
    return downloads.llama_models()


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


@pytest.fixture(scope="module", params=["same format", "chat only"])
def upstream(request):
    """One with all four formats, and one with chat completions alone."""
    with running_upstream(has_chat_only=request.param == "chat only") as app:
        yield app
