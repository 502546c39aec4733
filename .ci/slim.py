"""Checks the slim install: its size, that it serves the stored files, and that the rest says what to install.

Usage: run it with the Python of a fresh environment into which `./slim` was installed.
"""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import skl2onnx_ext

MAX_BYTES = 220_000_000
ADVICE = "Install skl2onnx-ext in its place"

prefix = Path(sys.prefix)
assert prefix in Path(skl2onnx_ext.__file__).parents, f"{skl2onnx_ext.__file__} is not the installed package"
for name in ("pyarrow", "pandas", "scipy", "sklearn", "skl2onnx"):
    assert importlib.util.find_spec(name) is None, f"{name} is installed"
size = sum(path.stat().st_size for path in (prefix / "lib").rglob("*") if path.is_file())
assert size < MAX_BYTES, f"the install has {size:,} bytes"

release = Path(__file__).parents[1] / "tests" / "released" / "0.2.0"
files = sorted(release.glob("*.onnx"))
assert {file.stem for file in files} == json.loads((release / "expected.json").read_text())["outputs"].keys()
for file in files:
    predictor = skl2onnx_ext.load(file)
    assert "not installed" not in (predictor.why_not_accelerated or "")
    specs, names = predictor.signature.specs, predictor.signature.column_names
    row = ["" if spec.dtype == object else 1 for spec in specs for _ in range(spec.width)]
    offset = None if predictor.signature.offset is None else 0
    alone = predictor.predict(dict(zip(names, row, strict=True)) if names else [row], offset=offset)
    np.testing.assert_array_equal(predictor.predict([row, row], offset=offset).shape, (2, *alone.shape[1:]))

for command in ([sys.executable, "-c", "from skl2onnx_ext import verify"], [prefix / "bin" / "skl2onnx-ext", "--help"]):
    done = subprocess.run(command, cwd=prefix, capture_output=True, text=True, check=False)
    assert done.returncode and ADVICE in done.stderr.splitlines()[-1], done.stderr
print(f"The slim install has {size / 1e6:.0f} MB, and served {len(files)} files.")
