"""The server's cache beside that of a real llama-server, each with its defaults and the same context."""

import re

import engines
import generated
import pytest
from toolrescue.serve import Generator, Settings, _model

MISSING = engines.missing("llama-server")
pytestmark = pytest.mark.skipif(bool(MISSING), reason=str(MISSING))


def cache_size(log):
    """Both first load the model without its weights, to fit it."""
    loaded = log.rpartition("loading model tensors")[2]
    return sum(map(float, re.findall(r"(?:KV|RS) buffer size = +([\d.]+) MiB", loaded)))


@pytest.mark.parametrize(
    ("kind", "context"),
    [("experts", 4096), ("window", 4096), ("window", 32_768), ("recurrent", 4096), ("delta", 4096)],
)
def test_our_cache_is_no_larger_than_llama_servers(tmp_path, kind, context):
    model = generated.tiny(tmp_path / "m.gguf", kind, window=1024)
    port = engines.free_port()
    flags = ["--port", str(port), "--ctx-size", str(context), "--threads", "1", "--offline", "--verbose"]
    command = ["llama-server", "--model", str(model), "--log-file", str(tmp_path / "log"), *flags]
    with engines.running(command, f"http://127.0.0.1:{port}/health"):
        pass
    theirs = cache_size((tmp_path / "log").read_text(errors="replace"))
    for reproducible in (None, False):
        with _model.recorded_log() as lines:
            Generator(model, Settings(context=context, reproducible=reproducible)).close()
        assert 0 < cache_size("\n".join(lines)) <= 1.1 * theirs
