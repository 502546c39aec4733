"""Our files against the baseline's, in sessions that get their tensors ready."""

from functools import partial

import baselines
import models
import skl2onnx_ext_accelerator
import timing
from sizes import size
from skl2onnx import to_onnx

BATCHES = {"one": 1, "hundred": 100, "all": size(10_000)}
INSTRUCTION_SETS = skl2onnx_ext_accelerator.instruction_sets()


def main_models():
    return {name: _measure_main_model(name) for name in models.MAIN}


def other_models():
    return {
        name: _measure(name, baselines.baseline_export(*models.fitted(name)), INSTRUCTION_SETS[:1], ["one", "all"])
        for name in models.OTHERS
    }


def _measure(name, baseline, instruction_sets, batches):
    """For each batch, microseconds per row. The accelerated file stands under the name of each instruction set."""
    (model, X), accelerated = models.fitted(name), models.exported(name, trees="accelerated")
    files = {"baseline": baseline, "default": models.exported(name)}
    differ = {each: models.rows_that_differ(model, onx, X) for each, onx in files.items()}
    differ["accelerated"] = models.rows_that_differ(model, accelerated, X, instruction_sets[0])
    files |= dict.fromkeys(instruction_sets, accelerated)
    times = timing.of_files_by_batch(files, X, [BATCHES[each] for each in batches], threads=1)
    return {"differ": differ} | {each: times[BATCHES[each]] for each in batches}


def _measure_main_model(name):
    model, X = models.fitted(name)
    exports = {"baseline": partial(baselines.baseline_export, model, X), "default": partial(to_onnx, model, X[:1])}
    files = {"baseline": exports["baseline"](), "default": models.exported(name)}
    result = _measure(name, files["baseline"], INSTRUCTION_SETS, BATCHES)
    result["export_seconds"] = timing.best_seconds(exports, rounds=2)
    result["bytes"] = {each: onx.ByteSize() for each, onx in files.items()}
    result["two_threads"] = timing.of_files(files, X, BATCHES["all"], threads=2)
    return result
