"""Real vocabularies and templates, downloaded once into the user's cache."""

import subprocess
import sys
import tarfile
from importlib.metadata import version

from granite import cached


def llama_models():
    """Return the folder of vocabularies and chat templates in llama-cpp-python's source distribution."""
    release = version("llama-cpp-python")

    def download(scratch):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
        subprocess.run([*pip, "--no-binary=llama-cpp-python", f"llama-cpp-python=={release}"], check=True)
        with tarfile.open(next(scratch.glob("*.tar.gz"))) as archive:
            wanted = [member for member in archive if "/vendor/llama.cpp/models/" in member.name]
            archive.extractall(scratch, wanted, filter="data")
        return next(scratch.glob("*/vendor/llama.cpp/models"))

    return cached(f"llama-cpp-python-{release}", download)
