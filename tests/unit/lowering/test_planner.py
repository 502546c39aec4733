import json
import pickle
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy_features import table_of
from random_forests import forests, rows, symmetric_forests
from support import default_target

from skl2onnx_ext.ir.ensemble import Ensemble
from skl2onnx_ext.ir.plan import Strategy, to_json
from skl2onnx_ext.ir.precision import Arithmetic
from skl2onnx_ext.lowering.folded_ensemble import fold_ensemble
from skl2onnx_ext.lowering.options import LoweringOptions
from skl2onnx_ext.lowering.planner import choose_plan
from skl2onnx_ext.utils.arrays import F32

any_forest = st.one_of(forests(with_sets=True), symmetric_forests(uniform_depth=True))


def plan_for(drawn, trees="auto", **target):
    """There is no graph here, so planning cannot emit anything."""
    forest, splits = drawn
    ensemble = Ensemble(table_of(rows()).columns, splits, forest, np.zeros(forest.n_outputs))
    options = LoweringOptions(replace(default_target(), **target), trees)
    return choose_plan(fold_ensemble(ensemble, Arithmetic(F32, F32), options), options)


@given(any_forest, st.sampled_from(["auto", "operator", "tensor"]))
def test_a_plan_is_repeatable_plain_data_with_a_reason(drawn, trees):
    plan = plan_for(drawn, trees)
    assert pickle.loads(pickle.dumps(plan)) == plan_for(drawn, trees)
    assert json.loads(json.dumps(to_json(plan)))["reason"] == plan.reason != ""


@given(any_forest)
def test_the_option_operator_gets_the_operator_alone(drawn):
    fields = to_json(plan_for(drawn, "operator"))
    assert fields == {"strategy": "tree_operator", "reason": "helper operators are ruled out"}


@given(any_forest)
def test_the_option_tensor_and_black_op_rule_the_operator_out(drawn):
    for plan in (plan_for(drawn, "tensor"), plan_for(drawn, allows=lambda op_type: "Tree" not in op_type)):
        assert plan.strategy in (Strategy.TRAVERSAL, Strategy.SYMMETRIC_ROW_MAJOR)
        assert not plan.tree_lookups


@given(any_forest, st.sampled_from(["auto", "tensor"]))
def test_no_loop_or_branch_is_planned_where_subgraphs_are_ruled_out(drawn, trees):
    plan = plan_for(drawn, trees, subgraphs=False)
    assert (plan.chunk_rows, plan.large_batch) == (None, None)
