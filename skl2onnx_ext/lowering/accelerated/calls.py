"""The nodes that call the accelerated functions. Each holds its trees, and returns their sum as `[rows, outputs]`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...ir.forest import Forest, Splits, SymmetricForest
from ...onnx_utils.accelerator import DOMAIN, FORMAT_VERSION
from ...onnx_utils.builder import Value, element_type
from ...passes.exact_sum import split_into_limbs
from ...passes.folding.features import SetMembership
from ...passes.partial_sums import MAX_BOOSTED_TREES
from ...utils.arrays import F32, F64, I32, Array, DType, astype_quiet
from ..features.feature_matrix import SetTable, emit_feature_matrix
from ..features.gather import KeyedTensor
from ..features.lookups import TreeEmitter, emit_lookup_operator, emit_lookups
from ..folded_ensemble import FoldedEnsemble
from ..strategies.symmetric import pad_depth
from ..tree_operator import regressor_node
from . import functions


@dataclass(frozen=True, eq=False)
class CategorySets:
    """The features of a categorical forest that follow the columns of `x`."""

    table: SetTable
    #: `[rows, code columns]`, and the column that each group of sets tests.
    codes: Value
    group_columns: Sequence[int]
    chunk_rows: int


def emit_categorical_inputs(
    sources: Sequence[KeyedTensor], folded: FoldedEnsemble, emit_trees: TreeEmitter | None, chunk_rows: int
) -> tuple[Value, CategorySets, Splits]:
    """The numerical features, the sets, and the splits renumbered to both. `folded` has no one-hot features left."""
    table = folded.set_table
    codes = emit_lookups(sources, table.codes, I32, emit_trees)
    if numerical := [each for each in folded.features if not isinstance(each, SetMembership)]:
        x = emit_feature_matrix(sources, numerical, folded.dtype, emit_trees)
    else:  # the function needs at least one column
        x = KeyedTensor(codes.value.cast(folded.dtype), {})
    position: dict[Hashable, int] = {each: x.value.width + i for each, i in table.position.items()}
    position.update(x.position)
    column = np.array([position[each] for each in folded.features])
    sets = CategorySets(table, codes.value, [codes.position[each] for each in table.codes], chunk_rows)
    return x.value, sets, replace(folded.splits, feature=column[folded.splits.feature])


def emit_forest(
    x: Value, forest: Forest, splits: Splits, base_score: Array | None = None, sets: CategorySets | None = None
) -> Value:
    """Returns float32."""
    return _emit_operator_call(x, regressor_node(x, forest, splits, base_score), sets, F32, forest.n_outputs, {})


def emit_double_forest(x: Value, forest: Forest, splits: Splits, sets: CategorySets | None = None) -> Value:
    """Returns float64."""
    limbs, scales = split_into_limbs(forest)
    node, attributes = regressor_node(x, limbs, splits), {"limb_scales": numpy_helper.from_array(scales)}
    return _emit_operator_call(x, node, sets, F64, forest.n_outputs, attributes)


def emit_lookup_forest(x: Value, columns: Sequence[int], forest: Forest, splits: Splits) -> Value:
    """Reads the columns in place, because onnxruntime takes longer to gather them than the library to look them up."""
    if not np.isfinite(forest.values).all():  # the library refuses such leaves
        return emit_lookup_operator(x, columns, forest, splits)
    return emit_forest(x, forest, replace(splits, feature=np.array(columns)[splits.feature]))


def emit_symmetric_forest(x: Value, forest: SymmetricForest, splits: Splits, dtype: DType, chunk_rows: int) -> Value:
    """Every split must send NaN left. The library adds the trees one by one, so very many are added in float64."""
    split_ids, leaves = pad_depth(forest)
    leaves = astype_quiet(leaves.reshape(forest.n_trees, -1, forest.n_outputs), dtype)
    x.graph.reserve(leaves.nbytes)
    attributes = {
        "split_features": splits.feature.tolist(),
        "split_thresholds": numpy_helper.from_array(astype_quiet(splits.threshold, x.dtype)),
        "tree_splits": split_ids.ravel().tolist(),
        "depth": len(split_ids),
        "leaf_values": numpy_helper.from_array(leaves),
        "chunk_rows": chunk_rows,
    }
    sum_dtype = F64 if forest.n_trees > MAX_BOOSTED_TREES else dtype
    function = functions.symmetric_forest(x.graph.target, sum_dtype == F64)
    node = _as_call(onnx.NodeProto(output=[x.graph.name()]), function, [x], attributes)
    return x.graph.append(node, sum_dtype, forest.n_outputs)


def _emit_operator_call(
    x: Value, node: onnx.NodeProto, sets: CategorySets | None, dtype: DType, width: int, attributes: Mapping[str, Any]
) -> Value:
    """`node` is the tree operator that the function's body will run."""
    graph = x.graph
    if sets is None:
        return graph.append(_as_call(node, functions.forest(graph.target, dtype == F64), [x], attributes), dtype, width)
    attributes = {
        **attributes,
        "input_type": element_type(x.dtype),
        "n_code_columns": sets.codes.width,
        "set_table_shape": [sets.table.height, sets.table.width],
        "set_table_steps": np.diff(sets.table.ones, prepend=-1).tolist(),
        "set_group_columns": sets.group_columns,
        "set_group_rows": sets.table.first_rows.tolist(),
        "chunk_rows": sets.chunk_rows,
    }
    function = functions.categorical_forest(graph.target, dtype == F64)
    return graph.append(_as_call(node, function, [x, sets.codes], attributes), dtype, width)


def _as_call(
    node: onnx.NodeProto, function: onnx.FunctionProto, inputs: Sequence[Value], attributes: Mapping[str, Any]
) -> onnx.NodeProto:
    """Changes the node in place, because copying its attributes takes long. Adds the function to the graph."""
    graph = inputs[0].graph
    if function not in graph.functions:
        graph.functions.append(function)
    graph.other_domains[DOMAIN] = 1
    node.op_type, node.domain, node.input[:] = function.name, DOMAIN, [each.name for each in inputs]
    attributes = {"format_version": FORMAT_VERSION, "n_features": inputs[0].width, **attributes}
    node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
    return node
