"""Runs the JavaScript client and the example page in headless Chromium, for clients.py."""

import json
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from shared_cases import ORDER, order_model, order_results, variants, without
from shared_records import is_same

#: A page that hangs would otherwise never end.
TIMEOUT_SECONDS = 300


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def in_chromium(folder, task, text):
    """What chromium.js prints for a task, with `folder` as the site."""
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH. Install it.")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = ["node", folder / "tests/chromium.js", chromium, f"http://127.0.0.1:{server.server_port}", task]
        try:
            return subprocess.check_output(command, input=text, encoding="utf-8", timeout=TIMEOUT_SECONDS)
        finally:
            server.shutdown()


def shown_for(folder, name, rows):
    return json.loads(in_chromium(folder, "fill", json.dumps({"file": f"{name}.onnx", "rows": rows})))


def check_form(folder):
    """The form takes the time in New York. One label would lose its tags if the page took it for HTML."""
    changes = [("town", None), ("town", "007"), ("unit price", None), ("gift", True), ("items", 8), ("placed", None)]
    records = variants(without(ORDER, "id"), *changes)
    typed = [each | {"placed": each["placed"] and "2024-07-01T03:30"} for each in records]
    *answers, rejection = shown_for(folder, "orders", [*typed, typed[0] | {"plan": "gold"}])
    for shown, want in zip(answers, order_results(order_model()[0], records), strict=True):
        values = dict(shown["values"])
        del values["probabilities"]
        assert values.pop("label") == want["label"], shown
        assert is_same({key: float(value) for key, value in values.items()}, want["probabilities"], 1e-5), shown
    assert rejection["offered"] == {"plan": ["basic", "plus", "新"], "town": ["007", "Oslo", "Zürich"]}, rejection
    assert "'plan'" in rejection["status"] and not rejection["values"], rejection
    print(f"The example page: {len(records)} rows right, and one rejected")


def check_chart(folder, name, request):
    """Each bar starts at the axis, and is as long as its value."""
    shown = shown_for(folder, name, request.records)
    for bars, result in zip((each["reasons"] for each in shown), request.results, strict=True):
        assert [each["column"] for each in bars] == [each["column"] for each in result["reasons"]], bars
        values = np.array([each["value"] for each in result["reasons"]])
        ends = np.array([[each["left"], each["right"]] for each in bars])
        ends = np.where(values[:, None] < 0, ends[:, ::-1], ends) - ends[0, int(values[0] < 0)]
        np.testing.assert_allclose(ends / abs(ends[0, 1]), np.outer(values / abs(values[0]), [0, 1]), atol=0.01)
    print(f"The example page: the reasons of {len(shown)} rows drawn right")
