import lightgbm
from sklearn.base import BaseEstimator
from sklearn.ensemble import StackingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import forest, lgbm, numbers

from skl2onnx_ext.registry.entry import Rounding
from skl2onnx_ext.registry.lookup import entry_of
from skl2onnx_ext.registry.structure import descendants, holds_trees, sub_estimators
from skl2onnx_ext.registry.table import entries

X, Y = numbers(targets=2)


def test_every_entry_has_a_converter_or_informs_the_checks():
    idle = [
        name
        for name, each in entries().items()
        if not (each.transform or each.predict or each.outputs or each.unwrap or each.rounding != Rounding())
    ]
    assert idle == []


def test_a_subclass_gets_the_entry_of_its_base():
    class Tuned(lightgbm.LGBMRegressor):
        pass

    assert entry_of(Tuned()).trees.package == "lightgbm"


def test_descendants_are_the_fitted_estimators_and_not_their_templates():
    model = make_pipeline(StandardScaler(), MultiOutputRegressor(lgbm())).fit(X, Y)
    assert list(descendants(model)) == [model, model[0], model[1], *model[1].estimators_]


def test_sub_estimators_have_the_names_of_their_parameters():
    model = StackingRegressor([("trees", lgbm()), ("gone", "drop")], Ridge(), cv=2).fit(X, Y[:, 0])
    assert sub_estimators(model) == [
        ("trees", model.estimators_[0]),
        ("final_estimator", model.final_estimator_),
    ]


def test_the_forest_inside_a_selector_takes_no_part_in_predicting():
    assert not holds_trees(make_pipeline(SelectFromModel(forest()), Ridge()).fit(X, Y))


def test_an_unknown_class_is_searched_by_scikit_learns_conventions():
    model = BaseEstimator()
    model.template, model.members_, model.weights_ = lgbm(), [Ridge(), Ridge()], [1, 2]
    assert sub_estimators(model) == [("members", each) for each in model.members_]
