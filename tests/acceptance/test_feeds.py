import json

import numpy as np
import onnx
import pandas as pd
import pytest
from skl2onnx import to_onnx
from support import lgbm, numbers, session, shops

from skl2onnx_ext import InputError, feeds
from skl2onnx_ext.onnx_utils import metadata

X, Y = shops(missing=0.2)
MODEL = lgbm().fit(X, Y)
ONX = to_onnx(MODEL, X[:1])


def test_columns_are_found_by_their_original_names(tmp_path):
    onnx.save(ONX, tmp_path / "model.onnx")
    shuffled = X[X.columns[::-1]].assign(extra=1).convert_dtypes()
    for source in (ONX, ONX.SerializeToString(), tmp_path / "model.onnx", session(ONX)):
        fed = feeds(source, shuffled)
        np.testing.assert_allclose(session(ONX).run(None, fed)[0][:, 0], MODEL.predict(X), rtol=1e-5)
    assert set(fed["town"][X.town.isna()].ravel()) == {""}


def test_a_file_with_one_input_also_knows_its_columns():
    array, y = numbers()
    frame = pd.DataFrame(array, columns=list("abcde"))
    onx = to_onnx(lgbm().fit(frame, y), array[:1])
    np.testing.assert_array_equal(feeds(onx, frame[list("edcba")])["X"], array)
    np.testing.assert_array_equal(feeds(onx, array.astype(np.float64))["X"], array)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (X.drop(columns="unit price"), "'unit price'"),
        (X.assign(staff=X.staff / 7), r"'staff'.*int64"),
        (X.assign(staff=X.staff.mask(X.staff > 9)), r"'staff' holds nan"),
        (X.assign(staff="many"), r"'staff' holds 'many'"),
        (np.zeros((2, 3)), "5 columns"),
        (np.zeros(5), "one axis"),
        ("rows.csv", "not str"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_that_does_not_fit_is_named(data, words):
    with pytest.raises(InputError, match=words):
        feeds(ONX, data)


def test_metadata_of_format_1_still_reads():
    stored = {
        "format": 1,
        "versions": {},
        "options": {},
        "inputs": [{"name": "a_b", "columns": ["a b"]}],
        "classes": None,
    }
    assert metadata.parse(json.dumps(stored)) == stored
    assert metadata.read(ONX).keys() == {*stored, "contract", "outputs", "plans", "widest_row_bytes"}


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 2}', "[" * 100_000], ids=len)
def test_damaged_or_newer_metadata_is_refused(text):
    with pytest.raises(InputError, match="metadata"):
        metadata.parse(text)
