"""`load` and `feeds` pass a value on only if Python would read it as the same value."""

import collections
import enum
import io
import json
import uuid

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from frame_kinds import OTHER_FRAMES, as_other_frames
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder
from support import lgbm, numbers, xgb

from skl2onnx_ext import InputError, feeds, load
from skl2onnx_ext.onnx_utils import metadata
from skl2onnx_ext.serving.feeding import Feeder
from skl2onnx_ext.serving.signature import signature_of

LAYOUTS = ["columns", "flat", "matrix"]
CODE = np.arange(200) % 4
X = pd.DataFrame(
    {
        "id": np.arange(200),
        "postcode": pd.Series(np.array(["10115", "NA", "Früh", np.nan], object)[CODE], dtype=object),
        "note": "any",
        "price ($)": np.linspace(0, 1, 200),
        "visits": np.arange(200) % 7,
    }
)
USED = ["postcode", "price ($)", "visits"]
MODEL = make_pipeline(
    make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", drop="first"), ["postcode"]), ("passthrough", USED[1:])
    ),
    lgbm(),
).fit(X, CODE + X["price ($)"])
EXPECTED = MODEL.predict(X)


@pytest.fixture(scope="module", params=LAYOUTS)
def onx(request):
    return to_onnx(MODEL, X[:1], options={"inputs": request.param})


def with_fields(onx, change):
    copy, fields = onnx.ModelProto(), metadata.read(onx)
    copy.CopyFrom(onx)
    change(fields)
    next(each for each in copy.metadata_props if each.key == metadata.KEY).value = json.dumps(fields)
    return copy


def test_the_contract_lists_kinds_use_and_every_category(onx):
    contract = signature_of(onx).contract

    assert [each.kind.value for each in contract] == ["number", "text", "text", "number", "number"]
    assert [each.used for each in contract] == [False, True, False, True, True]
    assert contract[1].categories == ("10115", "Früh", "NA")


def test_a_wide_array_has_one_entry():
    A, y = numbers()

    assert metadata.read(to_onnx(lgbm().fit(A, y), A[:1]))["contract"] == [{"kind": "number", "count": 5}]


def test_unused_columns_are_neither_required_nor_checked(onx):
    predictor, odd = load(onx), X.assign(id="no number", note=1.5)
    for rows in (X[USED], odd, X[USED].to_dict("records"), odd.to_dict("records"), odd.to_numpy(), pa.table(X[USED])):
        np.testing.assert_allclose(predictor.predict(rows), EXPECTED, atol=1e-6)
    for record in (X[USED].iloc[2].to_dict(), odd.iloc[2].to_dict()):
        np.testing.assert_allclose(predictor.predict(record), EXPECTED[2:3], atol=1e-6)


def test_a_column_that_the_trees_get_but_ignore_is_required(onx):
    with pytest.raises(InputError, match="'visits'"):
        load(onx).predict(X.drop(columns="visits"))


def test_a_member_of_an_enum_is_its_value(onx):
    Code = enum.Enum("Code", {"BERLIN": "10115", "NORTH": "NA", "EARLY": "Früh"}, type=str)
    records = [{**row, "postcode": Code(row["postcode"])} for row in X[:3].to_dict("records")]
    predictor = load(onx)

    for rows in (records, pd.DataFrame(records)):
        np.testing.assert_allclose(predictor.predict(rows), EXPECTED[:3], atol=1e-6)
    np.testing.assert_allclose(predictor.predict(records[1]), EXPECTED[1:2], atol=1e-6)


@pytest.mark.parametrize(
    "value", [10115, 10115.0, b"10115", True, uuid.UUID(int=0), "lone \ud800", "\ufdd1"], ids=ascii
)
def test_what_is_not_text_is_refused_in_a_text_input(onx, value):
    rows = X[:3].assign(postcode=pd.Series(["NA", "NA", value], dtype=object))
    for data, row in ((rows, 2), (rows.to_dict("records"), 2), (rows.to_numpy(), 2), (rows.iloc[2].to_dict(), 0)):
        with pytest.raises(InputError, match=f"{row}: Column 'postcode' holds"):
            load(onx).predict(data)


@pytest.mark.parametrize("kind", [pd.DataFrame, *OTHER_FRAMES])
def test_codes_that_were_read_as_floats_are_refused_unless_all_are_missing(onx, kind):
    rows = pd.read_csv(io.StringIO(X[CODE % 3 == 0].to_csv(index=False)))
    with pytest.raises(InputError, match=r"'postcode' holds 10115\.0, but takes text"):
        load(onx).predict(kind(rows))
    np.testing.assert_allclose(load(onx).predict(kind(rows[1:2])), EXPECTED[3:4], atol=1e-6)


def test_a_column_of_other_objects_still_takes_them():
    bands = pd.DataFrame({"band": pd.Categorical(np.array([1, "b", 3, "d"], object)[CODE]), "x": 1.0})
    model = lgbm().fit(bands, CODE)

    np.testing.assert_allclose(load(to_onnx(model, bands[:1])).predict(bands), model.predict(bands), atol=1e-6)


def test_an_array_of_objects_has_numbers_among_its_text():
    rows = X[USED].assign(visits=X.visits > 3).to_numpy()
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [0]), remainder="passthrough")
    model = make_pipeline(encode, lgbm()).fit(rows, CODE + X["price ($)"] + X.visits)
    predictor = load(to_onnx(model, rows[:1]))
    rows[5, 1] = np.nan

    np.testing.assert_allclose(predictor.predict(rows), model.predict(rows), atol=1e-6)
    rows[7, 1] = "1,5"
    with pytest.raises(InputError, match="Row 7: Column 1 holds '1,5'"):
        predictor.predict(rows)


def test_a_file_without_a_contract_takes_anything_as_text(onx):
    old = with_fields(onx, lambda fields: fields.pop("contract"))

    np.testing.assert_allclose(load(old).predict(X[:1].assign(postcode=10115)), EXPECTED[:1], atol=1e-6)


@pytest.mark.parametrize("damage", [[{"kind": "colour"}], [{"kind": "text", "count": 10**12}], [3], {"kind": "text"}])
def test_a_damaged_contract_is_refused(onx, damage):
    with pytest.raises(InputError, match="metadata"):
        load(with_fields(onx, lambda fields: fields.update(contract=damage)))


def test_each_spelling_of_missing_text_travels_as_the_contract_says():
    missing = {"nan": "<nan>", "none": "<none>", "empty": "<empty>", "nan_text": "<text>", "null": "<null>"}
    onx = with_fields(to_onnx(MODEL, X[:1]), lambda fields: fields["contract"][1].update(missing=missing))

    def sent(values, dtype=object, kind=pd.DataFrame):
        return feeds(onx, kind(X[: len(values)].assign(postcode=pd.Series(values, dtype=dtype))))["postcode"][:, 0]

    every, present = [np.nan, None, pd.NA, "", "nan", "a"], ["<empty>", "<text>", "a"]
    assert sent(every).tolist() == ["<nan>", "<none>", "<null>", *present]
    assert sent(every, kind=pd.DataFrame.to_numpy).tolist() == ["<nan>", "<none>", "<null>", *present]
    assert sent(every, kind=lambda rows: rows.to_dict("records")).tolist() == ["<null>"] * 3 + present
    assert sent(every[2:], "category").tolist() == ["<nan>", *present]
    for dtype, kind in (("string", pd.DataFrame), *((object, each) for each in OTHER_FRAMES)):
        assert sent(every[2:], dtype, kind).tolist() == ["<null>", *present]
    alone = [feeds(onx, {**X.iloc[0], "postcode": each})["postcode"].item() for each in every]
    assert alone == ["<null>"] * 3 + present


def test_a_spelling_that_the_file_cannot_read_is_refused():
    onx = with_fields(to_onnx(MODEL, X[:1]), lambda fields: fields["contract"][1].update(missing={"none": None}))

    with pytest.raises(InputError, match="'postcode' holds None"):
        feeds(onx, X[:1].assign(postcode=None))


def test_a_near_name_is_no_column(onx):
    rows = X.rename(columns={"price ($)": "price (€)"})
    for data in (rows, rows.to_dict("records"), rows.iloc[0].to_dict()):
        with pytest.raises(InputError, match=r"'price \(\$\)'"):
            load(onx).predict(data)
    np.testing.assert_allclose(load(onx).predict(X.rename(columns={"price ($)": "price____"})), EXPECTED, atol=1e-6)


def test_named_tuples_series_and_structured_arrays_are_read_by_name():
    A, y = numbers(np.float64)
    frame = pd.DataFrame(A, columns=list("abcde"))
    model = xgb().fit(frame, y)
    predictor, turned = load(to_onnx(model, frame[:1])), frame[list("edcba")]

    for rows in (list(turned.itertuples()), [row for _, row in turned.iterrows()], turned.to_records()):
        np.testing.assert_allclose(predictor.predict(rows), model.predict(frame), atol=1e-5)
    np.testing.assert_allclose(predictor.predict(next(turned.itertuples())), model.predict(frame[:1]), atol=1e-5)
    with pytest.raises(InputError, match="'a'"):
        predictor.predict([collections.namedtuple("Row", "v w x y z")(*A[0])])


def test_a_named_tuple_may_number_a_column_whose_name_is_no_identifier(onx):
    np.testing.assert_allclose(load(onx).predict(list(X.itertuples(index=False))), EXPECTED, atol=1e-6)


@pytest.mark.parametrize("value", [10**400, "7", pd.Timestamp(0), 1j], ids=["huge", "text", "date", "complex"])
@pytest.mark.parametrize("column", ["visits", "price ($)"])
def test_what_is_no_number_is_refused(onx, column, value):
    with pytest.raises(InputError, match=f"Column '{column[:5]}"):
        load(onx).predict({**X.iloc[0], column: value})


@pytest.mark.parametrize("value", [10**20, -(10**20), 2**63])
def test_an_integer_beyond_its_input_is_refused(value):
    with pytest.raises(InputError, match="'visits' holds"):
        feeds(to_onnx(MODEL, X[:1]), {**X.iloc[0], "visits": value})


def test_the_values_of_a_row_are_found_in_any_container(onx):
    feeder = Feeder(signature_of(onx))
    for rows in (X, X.to_dict("records"), X.to_numpy(), X.to_numpy().tolist(), *as_other_frames(X)):
        assert feeder.values_in_row(rows, 2) == X[USED].iloc[2].to_dict()


def with_stored_zeros(dtype):
    A, y = numbers(np.float64)
    A = np.where(np.random.default_rng(0).random(A.shape) < 0.4, 0, np.ceil(A)).astype(dtype)
    rows = sparse.csr_matrix(A)
    rows.data[12::3] = 0
    return rows, y + 3 * (A[:, 0] == 0)


@pytest.mark.parametrize("settings", [{}, {"missing": 0}], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_sample_sparse", [True, False])
def test_xgboost_tells_a_stored_zero_from_an_absent_entry(is_sample_sparse, dtype, settings):
    rows, y = with_stored_zeros(dtype)
    model = xgb(**settings).fit(rows, y)
    predictor = load(to_onnx(model, rows if is_sample_sparse else rows.toarray()))

    for data in (rows, rows.tocsc(), rows.tocoo()):
        np.testing.assert_allclose(predictor.predict(data), model.predict(rows), atol=1e-5)


@pytest.mark.parametrize(("dtype", "steps"), [(np.int64, []), (np.float64, [MaxAbsScaler()])], ids=["int", "scaled"])
def test_a_sparse_matrix_that_the_file_would_misread_is_refused(dtype, steps):
    rows, y = with_stored_zeros(dtype)
    model, plain = make_pipeline(*steps, xgb()).fit(rows, y), sparse.csr_matrix(rows.toarray())
    predictor = load(to_onnx(model, rows[:1]))

    np.testing.assert_allclose(predictor.predict(plain), model.predict(plain), atol=1e-5)
    with pytest.raises(InputError, match="stores a zero"):
        predictor.predict(rows)
    with pytest.raises(InputError, match="sparse sample"):
        load(to_onnx(model, rows[:1].toarray())).predict(plain)


def test_other_libraries_read_both_as_zero():
    rows, y = with_stored_zeros(np.float64)
    model = lgbm().fit(rows, y)

    for sample in (rows[:1], rows[:1].toarray()):
        np.testing.assert_allclose(load(to_onnx(model, sample)).predict(rows), model.predict(rows), atol=1e-6)


def test_an_empty_batch_gives_no_rows(onx):
    for rows in (X[:0], [], X[:0].to_numpy(), *(each[:0] for each in as_other_frames(X))):
        assert load(onx).predict(rows).shape == (0,)
