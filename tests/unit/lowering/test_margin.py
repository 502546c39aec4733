"""Forces each strategy on random forests, whatever the planner would choose, and runs the file in onnxruntime.

Each file also runs as it is rewritten for the accelerator: with its standard bodies, and under every instruction set.
"""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interpreter import sum_leaves
from onnx import helper
from random_forests import WIDTH, forests, rows, symmetric_forests
from support import default_target, instruction_sets_for, is_accelerated, needs, operators, session

from skl2onnx_ext.accelerating import accelerate
from skl2onnx_ext.ir.ensemble import Ensemble
from skl2onnx_ext.ir.plan import LargeBatch, Plan, Strategy
from skl2onnx_ext.ir.precision import Precision
from skl2onnx_ext.ir.table import Table
from skl2onnx_ext.lowering.folded_ensemble import fold_ensemble
from skl2onnx_ext.lowering.margin import emit_margin
from skl2onnx_ext.lowering.options import LoweringOptions
from skl2onnx_ext.onnx_utils import metadata
from skl2onnx_ext.onnx_utils.builder import Graph, Value, value_info
from skl2onnx_ext.onnx_utils.opsets import opsets_needed

OPERATOR = Plan(Strategy.TREE_OPERATOR, "forced")
ANY_FOREST, SCALAR_LEAVES = forests(with_sets=True), forests(with_sets=True, max_values_per_leaf=1)
SYMMETRIC = symmetric_forests(uniform_depth=True)
#: The plan, the forests that it can take, and an operator that shows that it was followed.
CASES = {
    "tree operator": (OPERATOR, ANY_FOREST, "TreeEnsembleRegressor"),
    "in chunks": (replace(OPERATOR, chunk_rows=7), ANY_FOREST, "Loop"),
    "reordered, with lookup trees": (
        replace(OPERATOR, reorder_trees=True, tree_lookups=True),
        ANY_FOREST,
        "TreeEnsembleRegressor",
    ),
    "hot path": (replace(OPERATOR, hot_path=True), ANY_FOREST, "TreeEnsembleRegressor"),
    "sorted batches": (
        replace(OPERATOR, large_batch=LargeBatch(Strategy.TREE_OPERATOR, 3, 16, sort_rows=True), as_function=True),
        forests().filter(lambda drawn: (drawn[1].threshold[drawn[0].split_id] < np.inf)[:1].any()),
        "TopK",
    ),
    "traversal": (Plan(Strategy.TRAVERSAL, "forced", chunk_rows=16), ANY_FOREST, "Loop"),
    "tables": (Plan(Strategy.TABLES, "forced", chunk_rows=16), forests(), "Loop"),
    "quickscorer": (Plan(Strategy.QUICKSCORER, "forced"), SCALAR_LEAVES, "Mod"),
    "symmetric row-major": (Plan(Strategy.SYMMETRIC_ROW_MAJOR, "forced"), SYMMETRIC, "GatherElements"),
    "symmetric column-major": (Plan(Strategy.SYMMETRIC_COLUMN_MAJOR, "forced"), SYMMETRIC, "Transpose"),
    "symmetric as the tree operator": (OPERATOR, symmetric_forests(), "TreeEnsembleRegressor"),
}
dtypes, precisions = st.sampled_from([np.float32, np.float64]), st.sampled_from([Precision.AUTO, Precision.DOUBLE])


def lower(plan, x, precision, ml_opset=3, **ensemble):
    target = replace(default_target(), ml_opset=ml_opset)
    graph = Graph(target, unique_name=str)
    tensor = Value(graph, "X", x.dtype, WIDTH)
    arithmetic = precision.tree_arithmetic(x.dtype == np.float64, feeds_splits=False, library_sums_in_float32=False)
    columns = Table.from_tensor(tensor, "X").columns
    margin = emit_margin(graph, fold_ensemble(Ensemble(columns, **ensemble), arithmetic, LoweringOptions(target)), plan)
    nodes, constants = graph.live_nodes([margin.name])
    inputs, outputs = ([value_info(value, [None, value.width])] for value in (tensor, margin))
    opsets = [helper.make_opsetid(*each) for each in opsets_needed(graph, nodes).items()]
    body = helper.make_graph(nodes, "margin", inputs, outputs, constants)
    onx = helper.make_model(body, opset_imports=opsets, functions=graph.functions, ir_version=10)
    metadata.write(onx, versions={}, options={}, inputs=[], classes=None)
    return onx


def assert_matches_interpreter(plan, drawn, dtype, precision, ml_opset=3):
    (trees, splits), x = drawn, rows(dtype, count=600)
    base_score = 0.5 + np.arange(trees.n_outputs)
    onx = lower(plan, x, precision, ml_opset, splits=splits, trees=trees, base_score=base_score)
    want, tolerance = sum_leaves(trees, splits, x) + base_score, 1e-13 if precision.requires_float64 else 1e-5
    rewritten = accelerate(onx)
    if plan.strategy in (Strategy.TREE_OPERATOR, Strategy.SYMMETRIC_ROW_MAJOR):
        assert is_accelerated(rewritten)
    sessions = [session(rewritten, each) for each in instruction_sets_for(rewritten) if rewritten is not onx]
    for loaded in [session(onx), *sessions]:
        for count in (0, 1, 40, len(x)):
            (got,) = loaded.run(None, {"X": x[:count]})
            np.testing.assert_allclose(got, want[:count], rtol=0, atol=tolerance)
    return operators(onx)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data(), dtype=dtypes, precision=precisions)
def test_a_forced_plan_matches_the_interpreter(name, data, dtype, precision):
    plan, strategy_of_forests, operator = CASES[name]
    assert operator in assert_matches_interpreter(plan, data.draw(strategy_of_forests), dtype, precision)


@needs(onnxruntime, "1.21")
@given(SCALAR_LEAVES, dtypes, precisions)
def test_the_operator_of_ai_onnx_ml_5_matches_the_interpreter(drawn, dtype, precision):
    assert "TreeEnsemble" in assert_matches_interpreter(OPERATOR, drawn, dtype, precision, ml_opset=5)


@settings(max_examples=3)
@given(forests())
def test_the_linear_strategy_reads_nan_as_zero(drawn):
    (trees, splits), x = drawn, np.array([[1, np.nan, 3], [0, 2, -1]], np.float32)
    linear = {"base_score": np.array([0.5]), "linear_coef": np.array([[1.0], [10], [100]])}
    onx = lower(Plan(Strategy.LINEAR, "forced"), x, Precision.AUTO, splits=splits, trees=trees, **linear)
    assert session(onx).run(None, {"X": x})[0].tolist() == [[301.5], [-79.5]]


def test_every_strategy_is_forced():
    assert {plan.strategy for plan, _, _ in CASES.values()} | {Strategy.LINEAR} == set(Strategy)
