import numpy as np
import pytest

from skl2onnx_ext.ir.precision import Precision
from skl2onnx_ext.utils.arrays import F32, F64


@pytest.mark.parametrize(
    ("precision", "has_float64_input", "feeds_splits", "output_dtype", "sum_dtype"),
    [
        ("auto", False, False, F32, F32),
        ("auto", True, False, F64, F32),
        ("auto", False, True, F64, F64),
        ("double", False, False, F64, F64),
        ("float", True, False, F32, F32),
        ("float", True, True, F32, F32),
    ],
)
def test_the_dtypes_of_a_tree_model(precision, has_float64_input, feeds_splits, output_dtype, sum_dtype):
    arithmetic = Precision(precision).tree_arithmetic(has_float64_input, feeds_splits, library_sums_in_float32=False)
    assert (arithmetic.output_dtype, arithmetic.sum_dtype) == (output_dtype, sum_dtype)


def test_a_float32_sum_that_later_trees_split_on_keeps_its_order():
    arithmetic = Precision.AUTO.tree_arithmetic(True, feeds_splits=True, library_sums_in_float32=True)
    assert (arithmetic.sum_dtype, arithmetic.keep_tree_order) == (F32, True)


@pytest.mark.parametrize("spelling", ["double", "float64", np.float64, F64], ids=repr)
def test_every_spelling(spelling):
    assert Precision.parse(spelling) is Precision.DOUBLE
