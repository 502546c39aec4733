import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy_features import table_of
from random_columns import operation_chains, with_operations
from random_forests import THRESHOLDS

from skl2onnx_ext.passes.folding.bisection import preimage_thresholds
from skl2onnx_ext.utils.arrays import F32, F64

SORTED = np.sort(THRESHOLDS)


def ranks(column, x):
    values = column(x)
    return np.where(np.isnan(values), -1, np.searchsorted(SORTED, values))


@given(operation_chains, st.sampled_from([np.float16, np.int16, np.uint16]))
def test_the_cuts_are_those_of_an_exhaustive_search(operations, dtype):
    every_value = np.arange(2**16, dtype=np.uint16).view(dtype)
    every_value = np.unique(every_value[every_value == every_value])
    column = with_operations(table_of(every_value[:, None]).columns[0].cast(F32), operations)
    cuts, one_per_bin = preimage_thresholds(column, SORTED)
    rank = ranks(column, every_value)
    np.testing.assert_array_equal(cuts, every_value[:-1][rank[:-1] != rank[1:]])
    np.testing.assert_array_equal(ranks(column, one_per_bin)[np.searchsorted(cuts, every_value)], rank)


@given(st.floats(1e-3, 1e3), st.sampled_from([F32, F64]), st.sampled_from([1, 3000]))
def test_a_float64_cut_is_the_last_value_on_its_side(factor, dtype, count):
    column = with_operations(table_of(np.zeros((1, 1))).columns[0], [lambda x: x * factor]).cast(dtype)
    thresholds = np.union1d(SORTED[:-1], np.linspace(-9, 9, count))
    cuts, _ = preimage_thresholds(column, thresholds)
    assert (column(cuts) <= thresholds).all()
    assert (column(np.nextafter(cuts, np.inf)) > thresholds).all()
