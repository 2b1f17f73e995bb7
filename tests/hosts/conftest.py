"""These tests need the hosts themselves. `scripts/test-hosts` installs them."""

import pytest
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

pytest.register_assert_rewrite("grammar_checks")


@pytest.fixture(scope="session")
def model_folder():
    return snapshot_download("ibm-granite/granite-4.0-350m", allow_patterns=["*.json", "*.jinja"])


@pytest.fixture(scope="session")
def tokenizer(model_folder):
    return AutoTokenizer.from_pretrained(model_folder)
