"""The precision rule: every dtype that depends on the `precision` option is decided here.

| precision | comparisons in the trees     | sum of the leaves | outputs                               |
|-----------|------------------------------|-------------------|---------------------------------------|
| auto      | same outcome as in Python    | float32           | float64 if an input is, else float32  |
| double    | same outcome as in Python    | float64           | float64                               |
| float     | on inputs rounded to float32 | float32           | float32                               |

One exception: a value that later trees split on is computed as Python computes it, because a rounding error there
would change the leaf.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from ..errors import OptionError
from ..utils.arrays import F32, F64, DType


class Precision(str, Enum):
    AUTO = "auto"
    FLOAT = "float"
    DOUBLE = "double"

    @classmethod
    def parse(cls, value: Any) -> Precision:
        """Also accepts "float32", "float64" and the numpy types."""
        if isinstance(value, str) and value in list(cls):
            return cls(value)
        for precision, dtype in ((cls.FLOAT, np.float32), (cls.DOUBLE, np.float64)):
            if value is dtype or (isinstance(value, str | np.dtype) and str(value) == dtype.__name__):
                return precision
        raise OptionError(f"precision {value!r} is unknown. Use 'auto', 'float' or 'double'.")

    @property
    def float32_only(self) -> bool:
        """Whether float64 inputs are rounded to float32, and no float64 tensor follows them."""
        return self is Precision.FLOAT

    @property
    def requires_float64(self) -> bool:
        """Whether the outputs must be as accurate as float64."""
        return self is Precision.DOUBLE

    def working_dtype(self, python_dtype: DType) -> DType:
        """The dtype in which to compute a step that Python computes in `python_dtype`."""
        return F32 if self.float32_only or python_dtype == F32 else F64

    def output_dtype(self, has_float64_input: bool, feeds_splits: bool) -> DType:
        """The dtype of an estimator's result. `feeds_splits` says that later trees split on it."""
        if self is Precision.AUTO:
            return F64 if has_float64_input or feeds_splits else F32
        return F32 if self.float32_only else F64

    def tree_arithmetic(self, has_float64_input: bool, feeds_splits: bool, library_sums_in_float32: bool) -> Arithmetic:
        if feeds_splits and library_sums_in_float32:
            return Arithmetic(F32, F32, self.float32_only, keep_tree_order=True, library_sums_in_float32=True)
        sums_in_float64 = self.requires_float64 or (feeds_splits and not self.float32_only)
        output_dtype = self.output_dtype(has_float64_input, feeds_splits)
        sum_dtype = F64 if sums_in_float64 else F32
        return Arithmetic(output_dtype, sum_dtype, self.float32_only, library_sums_in_float32=library_sums_in_float32)


@dataclass(frozen=True)
class Arithmetic:
    """How one tree model is computed."""

    output_dtype: DType
    #: The sum of the leaves is as accurate as this dtype.
    sum_dtype: DType
    float32_only: bool = False
    #: Adds the trees in the library's order, so that a float32 sum mostly rounds as the library's does.
    keep_tree_order: bool = False
    library_sums_in_float32: bool = False

    @property
    def sums_in_float64(self) -> bool:
        return self.sum_dtype == F64

    def for_leaf_numbers(self) -> Arithmetic:
        """For a forest whose leaves hold small integers, which float32 represents exactly."""
        return Arithmetic(F32, F32, self.float32_only, self.keep_tree_order)

    def comparison_dtypes(self, can_compare_float64: bool, sums_in_comparison_dtype: bool) -> tuple[DType, DType]:
        """The dtype in which to compare features with thresholds, and the one for when that would change a leaf.

        Both arguments describe the ONNX operators that will evaluate the trees.
        """
        preferred = self.sum_dtype if sums_in_comparison_dtype else F32
        return preferred, F64 if can_compare_float64 and not self.float32_only else F32
