"""Starts a server on a free port of 127.0.0.1, and talks to it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

_START_SECONDS = 120


def ask(port, path, body=None):
    """The status and the text of the answer."""
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request("GET" if body is None else "POST", path, content, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@contextmanager
def server(variable, words, ready_at, folder, **environment):
    """Runs `python -m words`. The `variable` may name another Python, as CI does for one with few packages."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    python = os.environ.get(variable, sys.executable)
    own = {"PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}", "MLFLOW_DISABLE_TELEMETRY": "true"}
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH" or python == sys.executable}
    command = [python, "-m", *words, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, env=inherited | own | environment, start_new_session=True) as process:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_ready(port, ready_at):
                assert process.poll() is None and time.monotonic() < deadline, "the server did not start"
                time.sleep(0.1)
            yield port
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def _is_ready(port, path):
    with suppress(ConnectionError):
        return ask(port, path)[0] == 200
    return False
