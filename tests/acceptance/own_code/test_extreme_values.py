"""Values and processes that are unusual, but that Python handles."""

import locale
import shutil
import subprocess

import numpy as np
import onnx
import pandas as pd
import pytest
from own_code_support import assert_same_features
from skl2onnx import to_onnx
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import INSTRUCTION_SETS, assert_same, exported, feeds, lgbm, numbers, run, session

from skl2onnx_ext import InputError, UnsupportedModelError, load
from skl2onnx_ext.accelerating import accelerate

DOUBLE = {"precision": "double"}


@pytest.fixture
def use_decimal_comma(tmp_path, monkeypatch):
    if (
        not shutil.which("localedef")
        or subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"]).returncode
    ):
        pytest.skip("needs localedef and the sources of the locales")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    yield lambda: locale.setlocale(locale.LC_NUMERIC, "de_DE")
    locale.setlocale(locale.LC_NUMERIC, before)


def test_text_becomes_the_same_number_under_a_decimal_comma(use_decimal_comma):
    amounts = ["1.25", "-.5", "7.", "12", " +3.50E-2\t", "1.5e+03 ", "0.30000000000000004", "-inf", "1e3", "-0.0"]
    X = pd.DataFrame({"amount": amounts, "at": "2024-05-06 07:08:09.250"})

    def parsed(X):
        return X.assign(
            amount=X.amount.astype(float), at=(pd.to_datetime(X["at"]) - pd.Timestamp(0)).dt.total_seconds()
        )

    onx = to_onnx(FunctionTransformer(parsed).fit(X), X[:1], options=DOUBLE)
    loaded_before = session(onx)
    use_decimal_comma()
    for running in (loaded_before, session(onx), *(session(accelerate(onx), each) for each in INSTRUCTION_SETS)):
        assert running.run(None, feeds(onx, X))[0].tolist() == parsed(X).to_numpy().tolist()
    assert len(run(onx, X[:0])[0]) == 0


LARGE = pd.DataFrame(
    {"n": [5, *np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 297) >> np.arange(297) % 50, 2**63 - 1, -(2**63)]}
)


@pytest.mark.parametrize(
    "step",
    [
        FunctionTransformer(np.square),
        FunctionTransformer(np.abs),
        FunctionTransformer(lambda X: X**3),
        FunctionTransformer(lambda X: X * 1000 + 1),
        FunctionTransformer(lambda X: X.astype("int32")),
        ColumnTransformer([("n", "passthrough", ["n"])], transformer_weights={"n": 1000}),
    ],
    ids=["square", "abs", "cube", "product", "cast", "weight"],
)
def test_integers_wrap_around_as_in_numpy(step):
    model = make_pipeline(step, lgbm()).fit(LARGE, np.sign(np.ravel(step.fit_transform(LARGE))))
    assert_same(model, to_onnx(model, LARGE[:1]), LARGE)


@pytest.mark.parametrize(
    ("code", "values", "words"),
    [(lambda n: n * n, [3, 4, 2**40], "outgrows 64 bits"), (lambda s: ord(s[0]), ["a", "Ж", "日"], "`ord`")],
    ids=["Python's integers", "ord"],
)
def test_a_value_that_the_file_cannot_compute_is_rejected(code, values, words):
    X = pd.DataFrame({"given": values})
    step = FunctionTransformer(lambda X: X.given.apply(code).to_frame()).fit(X)
    predictor = load(to_onnx(step, X[:1], options=DOUBLE))
    assert predictor.predict(X[:2]).tolist() == step.transform(X[:2]).to_numpy().tolist()
    with pytest.raises(InputError, match=f"Row 2 .*{words}.*'given'"):
        predictor.predict(X)


def test_the_length_of_a_long_text():
    X = pd.DataFrame({"note": ["é" * each for each in (3, 1, 511, 512, 513, 70_000, 1_100_000, 2)]})
    assert_same_features(lambda X: X.note.str.len(), X)


@pytest.mark.parametrize("dtype", [object, pd.Series(["text"]).dtype], ids=str)
def test_patterns_on_letters_whose_lower_case_is_special(dtype):
    X = pd.DataFrame({"town": ["Oslo", "İzmir", "KADİ", "ΟΔΟΣ", "ΣΑ", "Α.Σ", "izmir", "İ"]}, dtype=dtype)  # noqa: RUF001
    patterns = ["i", "izmir", "di$", r"^\w+$", "^.$", "ς", "σ", "ix?"]  # noqa: RUF001
    assert_same_features(lambda X: [X.town.str.lower().str.contains(each) for each in patterns], X)


def test_a_division_shows_the_sign_of_a_rounded_zero():
    X = pd.DataFrame({"a": 1.0, "b": np.tile([1.5, -0.5, 0.5, 0.0, -0.0, -0.2], 8)})
    assert_same_features(lambda X: [np.sign(X.a / each(X.b)) for each in (np.ceil, np.floor, np.rint)], X)


def day_first_if_any(X):
    return X.assign(a=X.b if (X.a > 1e9).any() else X.a)


def scaled_unless_all(X):
    return X if (X.a.abs() < 1e9).all() else X / 100


def shifted_if_counted(X):
    return X + 1 if len(X[X.a * X.b == 123_456]) > 0 else X


def filled_if_any(X):
    if (X.a < 0).any():
        X = X.assign(a=X.a.apply(lambda each: 0.0 if each < 0 else each))
    return X if X.notna().all().all() else X.fillna(-1)


PAIRS = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])


@pytest.mark.parametrize("code", [day_first_if_any, scaled_unless_all, shifted_if_counted])
def test_a_branch_on_the_batch_that_changes_other_rows_is_refused(code):
    with pytest.raises(UnsupportedModelError, match=r"depends on the rows that are served with it"):
        to_onnx(make_pipeline(FunctionTransformer(code), lgbm()).fit(PAIRS, PAIRS.a), PAIRS[:1])


def test_a_branch_on_the_batch_that_changes_only_its_own_rows_is_exported():
    X = PAIRS.mask(PAIRS.abs() < 0.1)
    exported(make_pipeline(FunctionTransformer(filled_if_any), lgbm()).fit(X, PAIRS.a), X)


def test_a_branch_on_the_batch_that_raises_rejects_only_its_own_rows():
    def validated(X):
        if (X.a > 50).any():
            raise ValueError("too large")
        return X

    predictor = load(
        exported(make_pipeline(FunctionTransformer(validated), lgbm()).fit(PAIRS, PAIRS.a), PAIRS), on_invalid="nan"
    )
    assert np.isnan(predictor.predict(PAIRS[:3].assign(a=[1.0, 51.0, 2.0]))).tolist() == [False, True, False]


def test_a_local_function_imports_the_opset_of_its_file():
    X, y = numbers(rows=600)
    onx = to_onnx(lgbm(n_estimators=520).fit(X, y), X[:1], target_opset=min(onnx.defs.onnx_opset_version(), 23))
    assert onx.functions
    onnx.checker.check_model(onx, full_check=True)
