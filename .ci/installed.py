"""Checks that this environment predicts with the accelerator, or else says why not in the words of the argument."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import skl2onnx_ext

FILE = Path(__file__).parents[1] / "tests" / "released" / "0.2.0" / "booster.onnx"

fast, plain = skl2onnx_ext.load(FILE), skl2onnx_ext.load(FILE, accelerate=False)
rows = np.random.default_rng(0).normal(size=(5000, len(plain.signature.contract)))
np.testing.assert_allclose(fast.predict(rows), plain.predict(rows), atol=1e-5)

command = [sys.executable, "-I", "-m", "skl2onnx_ext", "inspect", str(FILE), "--json"]
inspected = json.loads(subprocess.check_output(command))["accelerator"]
if sys.argv[1:]:
    assert sys.argv[1] in inspected["reason"] == fast.why_not_accelerated, inspected
else:
    assert fast.is_accelerated, fast.why_not_accelerated
    assert Path(inspected["path"]).is_relative_to(sys.prefix), inspected
