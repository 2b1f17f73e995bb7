"""Servers on a free loopback port."""

import contextlib
import subprocess
import sys
import threading
import time

from toolrescue._http.app import listen, server_for, url_of


@contextlib.contextmanager
def serving(app):
    """Run an ASGI app on a free loopback port, and yield its base URL."""
    with listen("127.0.0.1", 0) as listener:
        server = server_for(app)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url_of(listener)
        finally:
            server.should_exit = True
            thread.join()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def serve_command(model, port):
    return [sys.executable, "-m", "toolrescue", "serve", "--model", model, "--port", str(port)]


@contextlib.contextmanager
def proxy_command(upstream_url, *flags):
    """Run `toolrescue proxy`, and yield its process, its base URL and what it says of the upstream."""
    line = [sys.executable, "-m", "toolrescue", "proxy", "--upstream", upstream_url, "--port", "0", *flags]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().partition(" at ")[2].partition(": ")[0]
            assert url.startswith("http://127.0.0.1:"), process.stderr.read()
            found = process.stderr.readline()
            # A full pipe would stop it.
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield process, url, found
        finally:
            process.kill()
