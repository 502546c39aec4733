import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from support import lgbm, numbers, operators, run

from skl2onnx_ext import register_encoder
from skl2onnx_ext.frontend.describe import describe_for_checks
from skl2onnx_ext.frontend.sample import as_source_values
from skl2onnx_ext.ir.expressions.expr import evaluate, inputs_of
from skl2onnx_ext.lowering.lower import lower

X, Y = numbers()
TRAINING = pd.DataFrame({"plan": ["basic", "gold"] * 20, "age": np.arange(40.0)})
HOSTILE = pd.DataFrame({"plan": ["gold", "trial", np.nan, "basic"], "age": [3, 4, 5, np.nan]})


class StrictEncoder:
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X.assign(plan=[{"basic": 0, "gold": 1}[each] for each in X["plan"]])


register_encoder(StrictEncoder, lambda step: {"plan": ["basic", "gold"]})


def on_plan(encoder):
    return make_column_transformer((encoder, ["plan"]), remainder="passthrough")


def checked_age(row):
    if row["age"] > 3.5 and row["plan"] == "trial":
        raise ValueError("too old for a trial")
    return row["age"]


def raises(model, row):
    try:
        model.predict(row)
    except (ValueError, KeyError):
        return True
    return False


def holds(condition, frame):
    sources = {leaf: leaf.parameter.source for leaf in inputs_of([condition])}
    values = {leaf: leaf.parameter(as_source_values(frame[each.name], each.dtype)) for leaf, each in sources.items()}
    return evaluate([condition], values)[0]


@pytest.mark.parametrize(
    ("step", "n_rejected"),
    [
        (on_plan(OneHotEncoder()), 2),
        (on_plan(OrdinalEncoder()), 2),
        (on_plan(OneHotEncoder(handle_unknown="ignore")), 0),
        (StrictEncoder(), 2),
        (FunctionTransformer(lambda X: X[["age"]].astype(int)), 1),
        (FunctionTransformer(lambda X: X.apply(checked_age, axis=1).to_frame()), 1),
    ],
    ids=["one-hot", "ordinal", "lenient", "registered", "astype", "raise"],
)
def test_the_rejections_are_the_rows_on_which_python_raises(step, n_rejected):
    model = make_pipeline(step, lgbm()).fit(TRAINING, TRAINING["age"])
    rejections = describe_for_checks(model, TRAINING, {}).rejections
    rejected = np.any([np.zeros(len(HOSTILE), bool), *(holds(each.condition, HOSTILE) for each in rejections)], axis=0)
    assert rejected.tolist() == [raises(model, HOSTILE[i : i + 1]) for i in range(len(HOSTILE))]
    assert rejected.sum() == n_rejected
    for each in rejections:
        assert each.step.startswith("step ")
        assert all(repr(leaf.parameter.name) in each.message for leaf in inputs_of([each.condition]))


def test_the_trees_are_read_but_not_emitted():
    model = make_pipeline(StandardScaler(), lgbm()).fit(X, Y)
    program = describe_for_checks(model, X, {})
    assert [step.node.model for step in program.steps] == [model[0], model[1]]
    assert [call.ensemble.trees.n_trees for call in program.trees] == [model[1].booster_.num_trees()]
    assert [output.name for output in program.outputs] == ["variable"]
    assert program.graph.live_nodes([program.outputs[0].value.name])[0] == []


def test_a_program_can_be_lowered_twice():
    model = make_pipeline(StandardScaler(), lgbm()).fit(X, Y)
    program = describe_for_checks(model, X, {"contributions": True, "decision_leaf": True})
    first, second = lower(program, "model"), lower(program, "model")
    assert first == second
    assert "TreeEnsembleRegressor" in operators(first)
    np.testing.assert_allclose(run(first, X)[0][:, 0], model.predict(X), rtol=1e-5, atol=1e-5)
