"""What the accelerator library promises: the same bits everywhere, bounded memory, and no trust in the file."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.tree import DecisionTreeRegressor
from support import INSTRUCTION_SETS, accelerator, needs_accelerator, numbers, operators, session, unguarded_nodes
from test_accelerated_files import ACCELERATED, MODELS, fitted

from skl2onnx_ext import feeds, verify

pytestmark = needs_accelerator


@cache
def export(name, precision="auto"):
    _, rows, _, _ = MODELS[name]
    model = fitted(name)
    options = {**ACCELERATED, "precision": precision, **({"zipmap": False} if hasattr(model, "predict_proba") else {})}
    return model, to_onnx(model, rows, options=options), rows


def repeated(onx, rows, count):
    return {name: np.resize(values, (count, values.shape[1])) for name, values in feeds(onx, rows).items()}


@pytest.mark.parametrize("precision", ["auto", "double"])
@pytest.mark.parametrize(
    "name",
    ["lightgbm", "lightgbm from double", "large trees", "several values in a leaf", "symmetric", "sparse one-hot"],
)
def test_the_bits_depend_on_neither_instruction_set_nor_threads_nor_batch(name, precision):
    _, onx, rows = export(name, precision)
    fed = repeated(onx, rows, 1537)
    want = session(onx, "portable").run(None, fed)[-1]
    for instruction_set in INSTRUCTION_SETS:
        for threads in (1, 3):
            loaded = session(onx, instruction_set, threads)
            for count in (1, 2, 7, 16, 63, 100, 129, 257, 511, 512, 513, 1537):
                got = loaded.run(None, {name: values[-count:] for name, values in fed.items()})[-1]
                assert got.tobytes() == want[-count:].tobytes()


@pytest.mark.parametrize("name", ["lightgbm", "symmetric", "CTRs", "lightgbm categories"])
def test_the_library_takes_the_place_of_the_standard_body(name, tmp_path):
    _, onx, rows = export(name)
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.register_custom_ops_library(accelerator.library_path())
    loaded = onnxruntime.InferenceSession(onx.SerializeToString(), options)
    for count in (1, 5000):
        loaded.run(None, repeated(onx, rows, count))
    ran = {event["args"].get("op_name") for event in json.loads(Path(loaded.end_profiling()).read_text())}
    assert MODELS[name][3] in ran
    assert {"TreeEnsembleRegressor", "Conv"} & set(operators(onx))
    assert not {"TreeEnsembleRegressor", "Conv"} & ran


@pytest.mark.parametrize("name", ["lightgbm", "symmetric", "lightgbm categories"])
def test_concurrent_runs_of_one_session(name):
    _, onx, rows = export(name)
    loaded = session(onx, INSTRUCTION_SETS[0], threads=2)
    batches = [repeated(onx, rows[start:], count) for start, count in enumerate([1, 3, 100, 600, 3000] * 40)]
    want = [loaded.run(None, batch)[0].tobytes() for batch in batches]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda batch: loaded.run(None, batch)[0].tobytes(), batches)) == want


PEAK_MEMORY = """
import re, sys, numpy, onnxruntime, skl2onnx_ext_accelerator
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(skl2onnx_ext_accelerator.library_path())
session, X = onnxruntime.InferenceSession(sys.argv[1], options), numpy.ones((8_000_000, 5), numpy.float32)
before = peak()
(output,) = session.run(None, {"X": X})
print((peak() - before) / output.nbytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["lightgbm", "symmetric", "a tree that is traversed"])
def test_a_batch_needs_no_memory_beyond_its_output(name, tmp_path):
    """Older releases of onnxruntime copy the output once more."""
    if name in MODELS:
        onx = export(name)[1]
    else:
        X, y = numbers(rows=70_000)
        onx = to_onnx(DecisionTreeRegressor().fit(X, y), X[:1], options=ACCELERATED)
    (call,) = unguarded_nodes(onx)  # a guard's If would copy the output too
    alone = onnx.ModelProto.FromString(onx.SerializeToString())
    del alone.graph.node[:]
    alone.graph.node.append(call)
    alone.graph.output[0].name = call.output[0]
    onnx.save(alone, tmp_path / "model.onnx")
    assert float(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, tmp_path / "model.onnx"])) < 2.5


def with_attribute(onx, name, change):
    """A copy in which `change` has replaced an attribute of the call. None removes it."""
    copy = onnx.ModelProto.FromString(onx.SerializeToString())
    (call,) = (node for node in copy.graph.node if node.domain == "skl2onnx_ext")
    (attribute,) = (each for each in call.attribute if each.name == name)
    value = helper.get_attribute_value(attribute)
    is_tensor = isinstance(value, onnx.TensorProto)
    changed = change(numpy_helper.to_array(value) if is_tensor else value)
    call.attribute.remove(attribute)
    if changed is not None:
        call.attribute.append(helper.make_attribute(name, numpy_helper.from_array(changed) if is_tensor else changed))
    return copy


def first(value):
    return lambda values: [value, *values[1:]]


def shorter(values):
    return values[:-1]


DAMAGE = [
    ("lightgbm", "format_version", lambda _: 2, "format version 2, and this library reads 1. Upgrade"),
    ("lightgbm", "format_version", lambda _: None, "format_version is missing"),
    ("lightgbm", "nodes_truenodeids", first(10_000), "nodes_truenodeids holds 10000, which is out of the range"),
    ("lightgbm", "nodes_falsenodeids", first(-1), "nodes_falsenodeids holds -1"),
    ("lightgbm", "nodes_truenodeids", lambda left: [left[0], 1, *left[2:]], "a cycle or a shared node"),
    ("lightgbm", "nodes_falsenodeids", first(0), "a cycle or a shared node"),
    ("lightgbm", "nodes_featureids", first(5), "nodes_featureids holds 5, which is out of the range from 0 to 4"),
    ("lightgbm", "nodes_featureids", shorter, "differ in length: nodes_featureids"),
    ("lightgbm", "nodes_values", shorter, "differ in length: nodes_values"),
    ("lightgbm", "nodes_values", first(float("nan")), "a threshold is NaN"),
    ("lightgbm", "nodes_treeids", first(7), "does not count the trees"),
    ("lightgbm", "target_ids", first(1), "target_ids holds 1"),
    ("lightgbm", "target_nodeids", first(0), "belongs to an inner node"),
    ("lightgbm", "target_weights", shorter, "differ in length: target_"),
    ("lightgbm", "n_targets", lambda _: 2**40, "n_targets holds 1099511627776"),
    ("lightgbm from double", "nodes_values_as_tensor", lambda values: values.astype(int), "neither float nor double"),
    ("lightgbm categories", "set_table_steps", first(2**40), "set_table_steps holds"),
    ("lightgbm categories", "set_group_columns", first(9), "set_group_columns holds 9"),
    ("lightgbm categories", "set_table_shape", first(2**40), "set_table_shape holds"),
    ("CTRs", "hash_counts", lambda counts: counts + np.int32(1), "hash_counts holds"),
    ("CTRs", "key_rows", first(10**6), "key_rows holds 1000000"),
    ("CTRs", "ctr_projections", lambda numbers: numbers + np.int32(1), "ctr_projections holds"),
    ("symmetric", "format_version", lambda _: 2, "format version 2"),
    ("symmetric", "split_features", first(5), "split_features holds 5"),
    ("symmetric", "tree_splits", first(10**6), "tree_splits holds 1000000"),
    ("symmetric", "depth", lambda depth: depth + 1, "does not match the depth"),
    ("symmetric", "leaf_values", shorter, "differ in length: tree_splits"),
]


@pytest.mark.parametrize(("name", "attribute", "change", "message"), DAMAGE)
def test_a_damaged_file_fails_at_load(name, attribute, change, message):
    with pytest.raises(Exception, match=f"skl2onnx-ext-accelerator: .*{message}"):
        session(with_attribute(export(name)[1], attribute, change), INSTRUCTION_SETS[0])


def test_an_input_of_another_width_is_refused():
    _, onx, rows = export("lightgbm")
    loaded = session(with_attribute(onx, "n_features", lambda _: 500), INSTRUCTION_SETS[0])
    with pytest.raises(Exception, match="need a matrix of 500 columns"):
        loaded.run(None, feeds(onx, rows))


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(Exception, match=f"is 'sse9'. On this CPU, unset it or use one of: {INSTRUCTION_SETS[0]}"):
        session(export("lightgbm")[1], "sse9")


def test_verify_reports_a_file_that_the_library_refuses():
    model, onx, rows = export("lightgbm")
    problem = verify(model, with_attribute(onx, "format_version", lambda _: 2), rows).problem
    assert "does not load with the accelerator" in problem
    assert "Upgrade skl2onnx-ext-accelerator" in problem


def test_verify_finds_a_file_that_is_right_only_without_the_library():
    """The library does not read `nodes_modes`, so only the standard body sees that the children are swapped."""
    model, onx, rows = export("large trees")
    (call,) = (node for node in onx.graph.node if node.domain == "skl2onnx_ext")
    children = {each.name: list(each.ints) for each in call.attribute}
    onx = with_attribute(onx, "nodes_modes", lambda modes: [each.replace(b"LEQ", b"GT") for each in modes])
    onx = with_attribute(onx, "nodes_truenodeids", lambda _: children["nodes_falsenodeids"])
    onx = with_attribute(onx, "nodes_falsenodeids", lambda _: children["nodes_truenodeids"])
    report = verify(model, onx, rows[:20], made_up_rows=False)
    assert not report.ok
    assert "right without the accelerator" in report.examples[0].cause
