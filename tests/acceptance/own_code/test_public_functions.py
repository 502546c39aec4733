"""Each function of `public/` gives its rows Python's answers, or is refused."""

import copy
import logging

import pandas as pd
import pytest
from function_support import called
from public import CASES
from skl2onnx import to_onnx

from skl2onnx_ext import ExportError, InputError, load
from skl2onnx_ext.registry.results import frame_of_records, frame_of_table

pytestmark = pytest.mark.slow
#: Its record is a list of any length, which a file cannot take.
REFUSED = {"recipe_list_of_ingredients"}


@pytest.mark.parametrize("name", CASES)
def test_a_public_function(name, tmp_path, caplog):
    caplog.set_level(logging.CRITICAL)
    build, is_refused = CASES[name]
    function, rows = build(tmp_path)
    is_table = not isinstance(rows, list)
    rows = [rows[i : i + 1] for i in range(len(rows))] if is_table else rows
    if is_refused or name in REFUSED:
        with pytest.raises(ExportError, match=r"line \d+"):
            to_onnx(function, copy.deepcopy(rows[0]))
        return

    predictor = load(to_onnx(function, copy.deepcopy(rows[0])))
    answered = 0
    for row in rows:
        try:
            got = predictor.predict(copy.deepcopy(row))
        except InputError:
            continue
        result = called(function, row, predictor.metadata["function"]["takes"])
        want, answered = frame_of_table(result, 1) if is_table else frame_of_records([result]), answered + 1
        for result_name, values in (got if isinstance(got, dict) else {"variable": got}).items():
            for i, value in enumerate(values.ravel().tolist()):
                expected = want[result_name, i].iloc[0] if (result_name, i) in want else None
                if isinstance(value, str):
                    assert value == ("" if pd.isna(expected) else str(expected))
                else:
                    number = float("nan") if pd.isna(expected) else float(expected)
                    assert value == pytest.approx(number, rel=2e-5, abs=1e-6, nan_ok=True)
    assert answered >= 0.75 * len(rows)  # some rows lack a key, or are meant to fail
