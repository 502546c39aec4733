"""Each reader alone: the interpreter, run on what it reads, must agree with the library."""

import catboost
import numpy as np
import pytest
import xgboost
from interpreter import find_leaves, sum_leaves
from numpy_features import column_matrix, table_of
from support import CLASSIFIERS, cat, classes, forest, gb, hgb, lgbm, numbers, xgb

from skl2onnx_ext.frontend.reading import parse, parse_once, read
from skl2onnx_ext.ir.forest import SymmetricForest
from skl2onnx_ext.registry.lookup import tree_toolkit_of

X, Y = numbers(rows=120)


def lightgbm_leaves(model):
    return model.predict(X, pred_leaf=True)


def xgboost_leaves(model):
    return model.get_booster().predict(xgboost.DMatrix(X), pred_leaf=True)


def catboost_leaves(model):
    return model.calc_leaf_indexes(catboost.Pool(X))


def sklearn_leaves(model):
    return model.apply(X)


def histogram_leaves(model):
    """It has no `apply`, so each tree predicts with node numbers in place of its values."""
    columns = []
    for (predictor,) in model._predictors:
        numbered = type(predictor)(
            predictor.nodes.copy(), predictor.binned_left_cat_bitsets, predictor.raw_left_cat_bitsets
        )
        numbered.nodes["value"] = np.arange(len(numbered.nodes))
        columns.append(numbered.predict(X.astype(np.float64), *model._bin_mapper.make_known_categories_bitsets(), 1))
    return np.column_stack(columns)


#: Without sampling and with the squared error, a node's cover is the number of training rows that reach it.
REGRESSORS = {
    "lightgbm": (lgbm(), lightgbm_leaves),
    "xgboost": (xgb(), xgboost_leaves),
    "xgboost pruned": (xgb(tree_method="exact", gamma=3), xgboost_leaves),
    "catboost": (cat(bootstrap_type="No"), catboost_leaves),
    "catboost depthwise": (cat(bootstrap_type="No", grow_policy="Depthwise"), catboost_leaves),
    "catboost lossguide": (cat(bootstrap_type="No", grow_policy="Lossguide", depth=6), catboost_leaves),
    "random forest": (forest(bootstrap=False, max_features=2), sklearn_leaves),
    "gradient boosting": (gb(), sklearn_leaves),
    "histogram": (hgb(), histogram_leaves),
}


def read_model(model):
    ensemble = read(tree_toolkit_of(model), model, table_of(X))
    trees = ensemble.trees.to_forest() if isinstance(ensemble.trees, SymmetricForest) else ensemble.trees
    return ensemble, trees, column_matrix(ensemble.columns, X)


@pytest.mark.parametrize("name", REGRESSORS)
def test_predictions_leaf_ids_and_cover_are_the_librarys(name):
    model, library_leaves = REGRESSORS[name]
    ensemble, trees, x = read_model(model.fit(X, Y))
    margin = ensemble.base_score + sum_leaves(trees, ensemble.splits, x)[:, 0]
    np.testing.assert_allclose(margin * ensemble.scale / ensemble.divisor, model.predict(X), atol=1e-5)

    leaves = find_leaves(trees, ensemble.splits, x)
    np.testing.assert_array_equal(trees.leaf_id[leaves], library_leaves(model))

    leaf_cover = np.bincount(leaves.ravel(), minlength=len(trees.values))
    cover = np.concatenate([trees.cover[trees.left] + trees.cover[trees.right], leaf_cover])
    np.testing.assert_array_equal(trees.cover[trees.tree_of_node >= 0], cover[trees.tree_of_node >= 0])


@pytest.mark.parametrize(
    ("library", "library_leaves"),
    [("lgbm", lightgbm_leaves), ("xgb", xgboost_leaves), ("cat", catboost_leaves), ("gb", sklearn_leaves)],
)
def test_the_trees_of_several_classes_keep_the_librarys_order(library, library_leaves):
    model = CLASSIFIERS[library]().fit(X, classes(Y, 3))
    ensemble, trees, x = read_model(model)
    leaves = find_leaves(trees, ensemble.splits, x)
    np.testing.assert_array_equal(trees.leaf_id[leaves], library_leaves(model).reshape(len(X), -1))


def test_a_parsed_model_is_kept_only_within_the_block():
    model = lgbm().fit(X, Y)
    with parse_once():
        first = parse(tree_toolkit_of(model), model)
        with parse_once():
            assert parse(tree_toolkit_of(model), model) is first
    assert parse(tree_toolkit_of(model), model) is not first
