"""Replaces each tree operator by a call of the library."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import onnx

from ...onnx_utils.builder import Value
from ...onnx_utils.protos import ML, TREE_OPERATORS
from ...utils.arrays import F32, F64, Array, DType
from ..editor import Editor, attributes_of
from .calls import emit_forest
from .features import emit_features
from .operators import Operator, numbers_in, read_operator
from .outputs import find_outputs
from .trees import Trees


def replace_tree_operators(editor: Editor) -> None:
    exact_sums = dict(filter(None, (_exact_sum(editor, node) for node in editor.nodes))) if editor.file.is_ours else {}
    for node in editor.nodes:
        if node.domain != ML or node.op_type not in TREE_OPERATORS or (x := editor.value(node.input[0])) is None:
            continue
        shape = editor.file.types[x.name].shape
        operator = read_operator(node, F64 if x.dtype == F64 else F32)
        is_matrix = editor.file.is_ours if shape is None else len(shape) == 2  # onnxruntime also takes one row alone
        if operator is None or not is_matrix or _aggregation(node) is None:
            continue
        if node.output[0] in exact_sums:
            name, scales = exact_sums[node.output[0]]
            if total := _emit_sum(editor, x, operator, F64, limb_scales=scales):
                editor.replace(name, total)
        else:
            for name, value in zip(node.output, _emit_outputs(editor, node, x, operator), strict=False):
                editor.replace(name, value)


def _exact_sum(editor: Editor, last: onnx.NodeProto) -> tuple[str, tuple[str, Array]] | None:
    """For the nodes of `emit_exact_sum`: the operator's output, and theirs with the scales of the limbs."""
    nodes = editor.match(last.output[0], "ReduceSum", "Mul", "Reshape", "Cast", "TreeEnsembleRegressor")
    if not nodes or len(numbers_in(nodes[-1], "base_values")):
        return None
    scales, shape = (editor.constant(each.input[1]) for each in nodes[1:3])
    if scales is None or shape is None or scales.ndim != 2 or scales.dtype != F64:
        return None
    return (nodes[-1].output[0], (last.output[0], scales)) if shape.tolist() == [-1, *scales.shape] else None


def _aggregation(node: onnx.NodeProto) -> str | None:
    given = attributes_of(node).get("aggregate_function")
    name = "SUM" if given is None else given.s.decode(errors="replace") or {0: "AVERAGE", 1: "SUM"}.get(given.i)
    return name if name in ("SUM", "AVERAGE") else None


def _emit_outputs(editor: Editor, node: onnx.NodeProto, x: Value, operator: Operator) -> list[Value]:
    """None of them if the node must stay."""
    trees, base, is_version_5 = operator.trees, numbers_in(node, "base_values"), node.op_type == "TreeEnsemble"
    # onnxruntime adds in the type of its input. The exporter does not count on that, and float is faster.
    dtype = F64 if x.dtype == F64 and (is_version_5 or not editor.file.is_ours) else F32
    if len(np.unique(trees.term_node * trees.n_outputs + trees.term_output)) < len(trees.term_node):
        return []  # onnxruntime may read only the first of a leaf's terms for one output
    is_classifier = node.op_type == "TreeEnsembleClassifier"
    shows_absence = not editor.file.is_ours and (is_classifier or base.any())
    if shows_absence and not _has_no_absent_scores(trees, bool(base.any()), is_classifier and trees.n_outputs == 2):
        return []
    transform = attributes_of(node).get("post_transform", onnx.AttributeProto())
    is_plain = not is_classifier and transform.s in (b"", b"NONE") and not transform.i
    if is_plain and _aggregation(node) == "SUM" and len(base) in (0, trees.n_outputs):
        total = _emit_sum(editor, x, operator, dtype, base=base)
        return [total.cast(dtype if is_version_5 else F32)] if total else []
    outputs = None if is_version_5 else find_outputs(editor, node, trees, dtype)
    if outputs is None:
        return []
    if outputs.has_one_sum:
        operator = replace(operator, trees=replace(trees, term_output=0 * trees.term_output, n_outputs=1))
    total = _emit_sum(editor, x, operator, dtype)
    return outputs.emit(total / len(trees.roots) if _aggregation(node) == "AVERAGE" else total, base) if total else []


def _emit_sum(
    editor: Editor,
    x: Value,
    operator: Operator,
    dtype: DType,
    base: Array | None = None,
    limb_scales: Array | None = None,
) -> Value | None:
    inputs = emit_features(editor, x if x.dtype.kind == "f" else replace(x, dtype=F32), operator)
    return inputs and emit_forest(editor, inputs[0], inputs[1], dtype, inputs[2], base, limb_scales)


def _has_no_absent_scores(trees: Trees, has_base: bool, is_binary: bool) -> bool:
    """onnxruntime tells a sum of zero from an output to which no leaf has added. False unless that cannot show."""
    is_leaf = np.zeros(len(trees.left), bool)
    is_leaf[trees.term_node] = True
    children = np.concatenate([trees.roots, trees.left[trees.is_split], trees.right[trees.is_split]])
    if not (is_leaf | trees.is_split)[children].all() or trees.is_split[trees.term_node].any():
        return False
    if not is_binary and not has_base and (trees.term_value > 0).all():
        return True
    tree = np.searchsorted(np.sort(trees.roots), trees.term_node, "right") - 1  # a tree's nodes are consecutive
    n_leaves = np.bincount(tree[np.unique(trees.term_node, return_index=True)[1]], minlength=len(trees.roots))
    keys, counts = np.unique(tree * trees.n_outputs + trees.term_output, return_counts=True)
    always_written = np.unique(keys[counts == n_leaves[keys // trees.n_outputs]] % trees.n_outputs)
    return len(always_written) == (len(np.unique(trees.term_output)) if is_binary else trees.n_outputs)
