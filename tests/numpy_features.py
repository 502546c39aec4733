"""The features of a folded ensemble computed in numpy, as the input of the reference interpreter."""

from collections import namedtuple

import numpy as np

from skl2onnx_ext.ir.table import Table
from skl2onnx_ext.passes.folding.features import RangeAsMissing, RawFeature, SetMembership
from skl2onnx_ext.passes.folding.piecewise import EncodedStrings

Tensor = namedtuple("Tensor", ["dtype", "width"])


def table_of(x):
    """The columns of the matrix `x`, with no graph behind them."""
    return Table.from_tensor(Tensor(x.dtype, x.shape[1]), "x")


def column_matrix(columns, x):
    """What the library sees: each column after all its operations."""
    return np.column_stack([column(x[:, column.source.index]).astype(np.float64) for column in columns])


def feature_matrix(features, x, dtype=np.float64):
    with np.errstate(over="ignore"):
        return np.column_stack([feature_values(feature, x, dtype).astype(dtype) for feature in features])


def feature_values(feature, x, dtype=np.float64):
    if isinstance(feature, SetMembership):
        return np.isin(feature_values(feature.code, x), feature.codes)
    values = _source_values(feature.source, x)
    if isinstance(feature, RawFeature):
        return values
    if isinstance(feature, RangeAsMissing):
        values = values.astype(dtype)
        in_range = ~(values <= feature.low) & (values <= feature.high)
        return np.where(in_range, np.nan, np.where(np.isnan(values), feature.fill, values))
    return np.where(np.isnan(values), feature.missing, feature.values[np.searchsorted(feature.cuts, values)])


def _source_values(source, x):
    if not isinstance(source, EncodedStrings):
        return x[:, source.index]
    codes = {category: code for code, category in enumerate(source.categories, 1)}
    return np.array([codes.get(text, 0) for text in x[:, source.source.index]])
