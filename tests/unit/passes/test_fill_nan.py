import numpy as np
from hypothesis import given
from interpreter import goes_left
from random_forests import THRESHOLDS, WIDTH, splits

from skl2onnx_ext.passes.fill_nan import nan_fill_values


def acts_as_nan(splits, feature, value):
    ids = np.flatnonzero(splits.feature == feature)
    return all(goes_left(splits, i, np.full(WIDTH, value)) == splits.missing_left[i] for i in ids)


@given(splits())
def test_a_fill_value_goes_where_nan_does_and_is_found_if_one_exists(splits):
    fill = nan_fill_values(splits, WIDTH)
    exists = all(any(acts_as_nan(splits, feature, value) for value in THRESHOLDS) for feature in range(WIDTH))
    assert (fill is not None) == exists
    assert fill is None or all(acts_as_nan(splits, feature, value) for feature, value in enumerate(fill))
