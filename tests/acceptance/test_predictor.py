"""`load`: a file that answers as its model did."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import catboost
import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor, RegressorChain
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import CLASSIFIERS, cat, classes, forest, lgbm, needs_accelerator, numbers, shops, xgb

from skl2onnx_ext import InputError, OptionError, feeds, load, verify


class AsColumn(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_ = lgbm().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X).reshape(-1, 1)


def assert_answers_alike(got, want):
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_answers_alike(*pair)
        return
    assert got.shape == want.shape
    assert got.dtype.kind == want.dtype.kind.replace("U", "O")
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, atol=2e-5)
    else:
        assert got.tolist() == want.tolist()


X, Y = numbers(targets=2)
NAMES = np.array(["no", "maybe", "yes"])
CASES = {
    "regressor": (lgbm(), Y[:, 0]),
    "two targets": (xgb(), Y),
    "one of several targets": (MultiOutputRegressor(lgbm()), Y[:, :1]),
    "chain of one": (RegressorChain(lgbm()), Y[:, :1]),
    "target as a column": (TransformedTargetRegressor(lgbm(), transformer=StandardScaler()), Y[:, :1]),
    "own code": (AsColumn(), Y[:, 0]),
    "text labels": (CLASSIFIERS["lgbm"](), NAMES[classes(Y[:, 0], 3)]),
    "boolean labels": (CLASSIFIERS["hgb"](), Y[:, 0] > 0),
    "float labels": (CLASSIFIERS["forest"](), classes(Y[:, 0]) * 2.0),
    "catboost binary": (CLASSIFIERS["cat"](), classes(Y[:, 0])),
    "catboost's column of labels": (cat(catboost.CatBoostClassifier), NAMES[classes(Y[:, 0], 3)]),
    "multilabel": (OneVsRestClassifier(CLASSIFIERS["xgb"]()), (Y > 0).astype(int)),
    "forest of two targets": (forest(ensemble.RandomForestClassifier), np.c_[Y[:, 0] > 0, classes(Y[:, 1], 3)]),
    "classifier for each target": (
        MultiOutputClassifier(CLASSIFIERS["lgbm"]()),
        np.c_[Y[:, 0] > 0, classes(Y[:, 1], 3)],
    ),
    "hard voting": (ensemble.VotingClassifier([("a", CLASSIFIERS["lgbm"]())]), classes(Y[:, 0])),
    "outliers": (ensemble.IsolationForest(n_estimators=5, random_state=0), None),
    "linear last step": (make_pipeline(ensemble.RandomTreesEmbedding(2, random_state=0), LinearRegression()), Y[:, :1]),
    "file of plain skl2onnx": (LogisticRegression(), NAMES[classes(Y[:, 0], 3)]),
}


@pytest.mark.parametrize("case", CASES)
def test_shapes_and_labels_are_those_of_the_model(case):
    model, y = CASES[case]
    predictor = load(to_onnx(model.fit(X, y), X[:1]))

    assert_answers_alike(predictor.predict(X), model.predict(X))
    if hasattr(model, "predict_proba"):
        assert_answers_alike(predictor.predict_proba(X), model.predict_proba(X))
    else:
        with pytest.raises(InputError, match="no probabilities"):
            predictor.predict_proba(X)


@pytest.fixture(scope="module")
def fitted():
    frame, y = shops(missing=0.1)
    return CLASSIFIERS["lgbm"]().fit(frame, NAMES[classes(y, 3)]), frame


@pytest.mark.parametrize("layout", ["columns", "matrix", "flat"])
def test_every_container_is_read_by_column_name(fitted, layout):
    model, frame = fitted
    predictor, want = load(to_onnx(model, frame, options={"inputs": layout})), model.predict_proba(frame)
    shuffled = frame.iloc[:, ::-1].assign(id=1)
    records = shuffled.astype(object).where(shuffled.notna(), None).to_dict("records")

    for data in (shuffled, records, frame.to_numpy()):
        assert_answers_alike(predictor.predict_proba(data), want)
    assert_answers_alike(np.vstack([predictor.predict_proba(record) for record in records]), want)
    assert predictor.predict([]).shape == (0,)
    with pytest.raises(InputError, match="no key 'staff'"):
        predictor.predict({name: value for name, value in records[0].items() if name != "staff"})
    polars, pyarrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    for data in (polars.from_pandas(shuffled), pyarrow.Table.from_pandas(shuffled)):
        assert_answers_alike(predictor.predict_proba(data), want)


@pytest.mark.parametrize("zipmap", [True, False, "columns"])
def test_any_layout_of_the_probabilities_and_every_output(fitted, zipmap):
    model, frame = fitted
    onx = to_onnx(model, frame, options={"zipmap": zipmap, "decision_leaf": True})

    assert_answers_alike(load(onx).predict_proba(frame), model.predict_proba(frame))
    assert list(load(onx).run(frame)) == [each.name for each in onx.graph.output]


def test_a_path_bytes_a_pickle_and_threads(fitted, tmp_path):
    model, frame = fitted
    content, path = to_onnx(model, frame).SerializeToString(), tmp_path / "model.onnx"
    path.write_bytes(content)
    predictors = [load(content), load(path, threads=1), load(str(path))]
    path.unlink()
    shared = pickle.loads(pickle.dumps(predictors[1]))

    with ThreadPoolExecutor(4) as pool:
        labels = np.concatenate(list(pool.map(shared.predict, frame.to_dict("records"))))
    assert_answers_alike(labels, model.predict(frame))
    assert all(each.classes_.tolist() == model.classes_.tolist() for each in predictors)


def test_unpickled_predictors_share_a_session_unless_they_differ(fitted):
    onx = to_onnx(*fitted)
    first, same, other = (pickle.loads(pickle.dumps(load(onx, threads=threads))) for threads in (1, 1, 2))
    assert first is same is not other


@pytest.mark.parametrize(("limit", "threads", "used"), [("3", None, 3), ("3", 2, 2), ("", None, None)])
def test_the_default_number_of_threads_follows_the_environment(fitted, monkeypatch, limit, threads, used):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    predictor = load(to_onnx(*fitted), threads=threads, accelerate=False)
    assert predictor.threads == used
    assert predictor._session.runtime.get_session_options().intra_op_num_threads == (used or 0)


@needs_accelerator
def test_the_accelerator_is_used_when_it_is_installed(fitted, monkeypatch):
    model, frame = fitted
    onx = to_onnx(model, frame, options={"trees": "accelerated"})

    assert_answers_alike(load(onx).predict_proba(frame), model.predict_proba(frame))
    monkeypatch.setenv("SKL2ONNX_EXT_INSTRUCTION_SET", "unknown")
    with pytest.raises(InputError, match="SKL2ONNX_EXT_INSTRUCTION_SET"):
        load(onx)


def test_bad_arguments(fitted):
    model, frame = fitted

    with pytest.raises(InputError):
        load(b"not a model")
    with pytest.raises(OptionError, match="threads"):
        load(to_onnx(model, frame), threads=0)
    with pytest.raises(InputError, match="'staff' holds 'many'"):
        feeds(to_onnx(model, frame), {**frame.iloc[0], "staff": "many"})


@pytest.mark.parametrize("spelling", [None, ""])
def test_verify_names_the_spellings_of_missing_text(spelling):
    frame, y = shops(text=object, missing=0.2)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["town"]))
    model = make_pipeline(encoder, lgbm()).fit(frame, y + 9 * frame.town.isna())
    respelled = frame.assign(town=pd.Series([spelling if pd.isna(each) else each for each in frame.town], dtype=object))
    onx = to_onnx(model, frame)
    assert verify(model, onx, respelled).ok

    (entry,) = onx.metadata_props  # as an earlier release wrote it
    entry.value = json.dumps({name: each for name, each in json.loads(entry.value).items() if name != "contract"})
    cause = f"column 'town' holds {spelling!r}, which the model tells from nan. To the file, None, NaN and '' are all"
    assert verify(model, onx, respelled).examples[0].cause.startswith(cause)
