"""Trees as dense tables: a binary search finds each feature's bin, and the bins index each tree's table."""

from functools import reduce

from ...ir.forest import Forest, Splits
from ...onnx_utils.builder import Value
from ...passes.dense_tables import TableGroup, table_groups, table_values
from ...utils.arrays import DType, offsets
from ..features.binary_search import emit_bin_index
from .subnormals import emit_subnormal_workaround
from .traversal import emit_sum_by_output


def emit_tables(x: Value, forest: Forest, splits: Splits, dtype: DType) -> Value:
    """The sum of a pruned forest, `[rows, outputs]`."""
    x, splits = emit_subnormal_workaround(x, splits)
    groups = table_groups(forest, splits, max_features=x.width) or []
    return reduce(Value.__add__, [_emit_group(x, group, forest, splits, dtype) for group in groups])


def _emit_group(x: Value, group: TableGroup, forest: Forest, splits: Splits, dtype: DType) -> Value:
    bins = emit_bin_index(x.take(group.features), group.cuts)
    cell = bins.take(group.axes[:, -1]) + offsets(group.sizes)
    for axes, strides in zip(group.axes.T[:-1], group.strides.T[:-1], strict=True):
        cell = cell + bins.take(axes) * strides
    values = table_values(group, forest, splits)
    if values.shape[1] > 1:
        return cell.gather_from(values, dtype).sum(keep=False, width=forest.n_outputs)
    found = x.graph.constant(values, dtype).gather_elements(cell.reshape(-1, 1), axis=0)
    return emit_sum_by_output(found.reshape(-1, len(group.trees)), forest.output_index[group.trees], forest.n_outputs)
