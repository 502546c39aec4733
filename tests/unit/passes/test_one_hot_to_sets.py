from itertools import product

import numpy as np
import pytest

from skl2onnx_ext.ir.forest import Splits
from skl2onnx_ext.passes.folding.features import RawFeature
from skl2onnx_ext.passes.folding.piecewise import PiecewiseConstant
from skl2onnx_ext.passes.one_hot_to_sets import one_hot_to_sets

X = np.arange(6)
THRESHOLD, MISSING_LEFT = map(np.array, zip(*product([-3, -1, 0.5, 2, np.inf], [False, True]), strict=True))


def value_of(function, x):
    return function.values[np.searchsorted(function.cuts, x)]


@pytest.mark.parametrize(("outside", "inside"), [(0, 1), (1, 0), (-1, 2), (np.nan, 1), (0, np.nan)])
def test_every_row_keeps_its_side_of_every_split(outside, inside):
    values = np.array([outside, inside, outside], float)
    one_hot = [PiecewiseConstant("town", np.array(cuts), values, outside) for cuts in ([0, 1], [2, 4])]
    splits = Splits(np.repeat([0, 1], len(THRESHOLD)), np.tile(THRESHOLD, 2), np.tile(MISSING_LEFT, 2))

    sets, new, flip = one_hot_to_sets(one_hot, splits)

    assert sets[0].code is sets[1].code
    assert ((new.threshold == 0.5) | new.always_left).all()
    before = np.column_stack([value_of(each, X) for each in one_hot])[:, splits.feature]
    after = np.column_stack([np.isin(value_of(each.code, X), each.codes) for each in sets])[:, new.feature]
    went_left = np.where(np.isnan(before), splits.missing_left, before <= splits.threshold)
    np.testing.assert_array_equal((after <= new.threshold) ^ flip, went_left)


def test_other_features_and_their_splits_stay():
    features, splits = [RawFeature("price")], Splits(np.zeros(len(THRESHOLD), int), THRESHOLD, MISSING_LEFT)
    new_features, new, flip = one_hot_to_sets(features, splits)
    assert new_features == features
    assert (new.threshold.tolist(), new.missing_left.tolist()) == (THRESHOLD.tolist(), MISSING_LEFT.tolist())
    assert not flip.any()
