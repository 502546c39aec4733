"""Runs the example page in headless Chromium, and compares what it shows with the Python model.

Usage: browser.py NODE_MODULES, a folder that holds onnxruntime-web and playwright-core
"""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from lightgbm import LGBMClassifier
from skl2onnx import to_onnx

import skl2onnx_ext  # noqa: F401

HERE = Path(__file__).parent


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def fitted_model():
    """Missing values matter in both columns, and a label would lose its tags if the page took it for HTML."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "price": rng.choice([np.nan, -1.5, 0, 2.25, 7], 600),
            "town": pd.Categorical(rng.choice(np.array(["Oslo", "Zürich", "007", None]), 600)),
            "staff": rng.integers(1, 9, 600),
        }
    )
    score = X.price.isna() + 2 * X.town.isna() + (X.town == "Zürich") + (X.staff > 4) + (X.price > 1)
    y = np.array(["<b>low</b>", "mid", "höch"])[score % 3]
    model = LGBMClassifier(n_estimators=20, min_data_per_group=5, verbose=-1).fit(X, y)
    return model, X.groupby([X.price.isna(), "town"], dropna=False, observed=True).head(1)


def shown_for(rows, folder, modules):
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH. Install it.")
    typed = [{name: "" if pd.isna(value) else str(value) for name, value in row.items()} for _, row in rows.iterrows()]
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = ["node", HERE / "browser.mjs", modules, chromium, f"http://127.0.0.1:{server.server_port}/"]
        done = subprocess.run(command, input=json.dumps(typed), stdout=subprocess.PIPE, encoding="utf-8", check=True)
        server.shutdown()
    return json.loads(done.stdout)


if __name__ == "__main__":
    modules = Path(sys.argv[1]).resolve()
    model, rows = fitted_model()
    with tempfile.TemporaryDirectory() as folder:
        ignored = shutil.ignore_patterns("node_modules")
        shutil.copytree(HERE.parent / "examples/web", folder, ignore=ignored, dirs_exist_ok=True)
        Path(folder, "node_modules").symlink_to(modules)
        onnx.save(to_onnx(model, rows, options={"zipmap": False}), Path(folder, "model.onnx"))
        labels, probabilities = zip(*shown_for(rows, folder, modules), strict=True)
    np.testing.assert_array_equal(labels, model.predict(rows))
    got, want = np.array([each.split(", ") for each in probabilities], float), model.predict_proba(rows)
    np.testing.assert_allclose(got, want, atol=1e-6)
    print(f"Chromium: {len(rows)} rows, largest error {np.abs(got - want).max():.1e}")
