"""The example service beside the same service on the pickled model, each with one worker, under 16 clients."""

import asyncio
import json
import os
import pickle
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import models
import numpy as np
import onnx
from sizes import size

HERE = Path(__file__).resolve().parent
#: The folder of each, its name, and the number of requests. The pickled model would take minutes for as many.
APPS = {"file": (HERE.parent / "examples", "service:app", 10_000), "pickle": (HERE, "pickled_service:app", 1500)}
CLIENTS = 16
#: Each takes the place of one value.
MALFORMED = ("NaN", "1e999", "9" * 5000, '"\\ud800"', "[1, 2]", "{}", "[" * 5000, "}")


def measure():
    model, X = models.fitted(models.PIPELINE)
    records = json.loads(X[:1000].to_json(orient="records", double_precision=15))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(models.exported(models.PIPELINE), Path(folder, "model.onnx"))
        Path(folder, "model.pkl").write_bytes(pickle.dumps(model))
        return {
            name: _measure(app_folder, app, folder, _bodies(records, size(count)), model.predict(X[:1])[0])
            for name, (app_folder, app, count) in APPS.items()
        }


def _bodies(records, count):
    """Of one record each. Every tenth is malformed."""
    faults = cycle([(name, text) for name in records[0] for text in MALFORMED])
    bodies = []
    for i, record in enumerate(islice(cycle(records), count), 1):
        name, text = next(faults) if i % 10 == 0 else (None, None)
        bodies.append((json.dumps({**record, name: "?"}).replace('"?"', text) if name else json.dumps(record)).encode())
    return bodies


def _measure(app_folder, app, folder, bodies, first_prediction):
    """The socket listens before the server starts, so the first answer comes as soon as it can."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port, fd, start = listener.getsockname()[1], listener.fileno(), time.perf_counter()
        command = [
            sys.executable,
            "-m",
            "uvicorn",
            app,
            "--app-dir",
            app_folder,
            "--fd",
            str(fd),
            "--log-level",
            "error",
        ]
        with subprocess.Popen(command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, pass_fds=[fd]) as server:
            listener.close()
            try:
                ((_, _, answer),) = asyncio.run(_ask_all(port, bodies[:1], 1))
                started = time.perf_counter() - start
                np.testing.assert_allclose(json.loads(answer)[0]["prediction"], first_prediction, rtol=1e-4)
                asyncio.run(_ask_all(port, bodies, CLIENTS))
                before, start = _megabytes(server.pid), time.perf_counter()
                statuses, latencies, _ = zip(*asyncio.run(_ask_all(port, bodies, CLIENTS)), strict=True)
                seconds, after = time.perf_counter() - start, _megabytes(server.pid)
            finally:
                server.terminate()
    return {
        "requests_a_second": len(bodies) / seconds,
        "p99_milliseconds": 1000 * np.quantile(latencies, 0.99),
        "start_seconds": started,
        "megabytes": {"before": before, "after": after},
        "statuses": dict(sorted(Counter(statuses).items())),
    }


async def _ask_all(port, bodies, n_clients):
    """Each client keeps its connection. A library's client would take more time than the server does."""
    remaining, answers = iter(bodies), []

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in remaining:
            start = time.perf_counter()
            writer.write(
                b"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            content = await reader.readexactly(int(re.search(r"(?i)content-length: (\d+)", head)[1]))
            answers.append((head.split()[1], time.perf_counter() - start, content))
        writer.close()

    await asyncio.gather(*(client() for _ in range(n_clients)))
    return answers


def _megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
