"""Runs the files that the tests kept on this environment's onnxruntime, with and without the accelerator.

Usage: replay.py FOLDER
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import skl2onnx_ext_accelerator

TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}
RELEASE = tuple(map(int, onnxruntime.__version__.split(".")[:2]))


def flat(output):
    if isinstance(output, list) and output and not np.isscalar(output[0]):
        return np.concatenate([flat(list(each.values()) if isinstance(each, dict) else each) for each in output])
    return np.ravel(output)


def replay(path, record, instruction_set):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if instruction_set:
        os.environ["SKL2ONNX_EXT_INSTRUCTION_SET"] = instruction_set
        options.register_custom_ops_library(skl2onnx_ext_accelerator.library_path())
    session = onnxruntime.InferenceSession(str(path), options)
    fed = {
        each.name: np.array(record["inputs"][each.name], TYPES.get(each.type, each.type[7:-1]))
        for each in session.get_inputs()
    }
    for got, want in zip(map(flat, session.run(None, fed)), map(flat, record["outputs"]), strict=True):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want[np.isfinite(want)]).max(initial=0))
        else:
            np.testing.assert_array_equal(got.astype(str), want.astype(str))


replayed = accelerated = failed = 0
for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
    record = json.loads(path.with_suffix(".json").read_text())
    if "TreeEnsemble" in record["operators"] and RELEASE < (1, 21):
        continue
    replayed += 1
    accelerated += record["is_accelerated"]
    try:
        for instruction_set in [None, *skl2onnx_ext_accelerator.instruction_sets() * record["is_accelerated"]]:
            replay(path, record, instruction_set)
    except Exception as error:
        failed += 1
        print(f"{record['test']}: {' '.join(str(error).split())[:300]}")
print(f"onnxruntime {onnxruntime.__version__} gave the same numbers for {replayed - failed} of {replayed} files.")
print(f"{accelerated} files also ran with the accelerator: {', '.join(skl2onnx_ext_accelerator.instruction_sets())}.")
sys.exit(bool(failed) or not accelerated)
