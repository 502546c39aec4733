"""No predictor or transformer of scikit-learn gets a wrong file, and the manual says which are refused."""

import re
from pathlib import Path

import pytest
import sklearn
from sweep import ESTIMATORS, PREDICTORS, outcome

from skl2onnx_ext.onnx_utils.skl2onnx_api import registered_converter

MANUAL = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
RELEASE, TABLE = re.search(r"\| in scikit-learn (\S+) .*\n((?:\|.*\n)+)", MANUAL).groups()
ROWS = dict(re.findall(r"\| (.+?) \| (.+) \|", TABLE))
IS_THAT_RELEASE = sklearn.__version__.startswith(RELEASE + ".")


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_setting_is_right_or_refused(name):
    row, entry = outcome(name)
    assert not IS_THAT_RELEASE or entry in ROWS.get(row, ""), "run docs/fill_estimators.py"


@pytest.mark.skipif(not IS_THAT_RELEASE, reason="the table is of another release")
def test_nearly_all_predictors_that_skl2onnx_lists_are_exported_in_every_setting():
    listed = [name for name, cls in ESTIMATORS.items() if hasattr(cls, "predict") and registered_converter(cls)]
    assert sum(f"`{name}`" in ROWS[PREDICTORS] for name in listed) >= 0.95 * len(listed)
