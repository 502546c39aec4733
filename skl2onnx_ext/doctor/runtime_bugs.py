"""Nodes that load, but that mislead a client or that some release of onnxruntime computes wrongly."""

from collections.abc import Iterator

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, numpy_helper

from ..onnx_utils.protos import ML, TREE_OPERATORS
from .findings import Finding, Severity, error, warning
from .runtime_versions import Release
from .types import Attributes, elem_type

_EXPORT_AGAIN = "Export the model with skl2onnx_ext, which avoids this."
_EQ, _MEMBER = 4, 6


def runtime_bugs(where: str, node: NodeProto, x: TypeProto | None, release: Release | None) -> Iterator[Finding]:
    """A bug of particular releases is an error only if `release` is one of them. `x` is the first input's type."""
    if node.domain != ML:
        return
    attributes = {attribute.name: attribute for attribute in node.attribute}
    if node.op_type == "ZipMap":
        problem = "ZipMap gives a list of maps, which JavaScript cannot read at all and C++ cannot read as a tensor."
        yield warning("zipmap", where, problem, "Export with options={'zipmap': False}.")
    elif node.op_type in TREE_OPERATORS:
        is_old = node.op_type != "TreeEnsemble"
        try:
            found = list(_old_operator_bugs(node, attributes, x) if is_old else _tree_ensemble_bugs(attributes))
        except (LookupError, ValueError, TypeError):
            problem = "Its lists of nodes are incomplete, or do not fit each other."
            yield error("tree", where, problem, "Export it again.")
            return
        for problem, affected in found:
            is_hit = affected == _ALL_RELEASES or (affected and release and affected[0] <= release <= affected[1])
            yield Finding(Severity.ERROR if is_hit else Severity.WARNING, "tree-kernel", where, problem, _EXPORT_AGAIN)


#: The problem, and the first and last release that surely has it. None makes it a warning for every release.
_Bug = tuple[str, tuple[Release, Release] | None]
_ALL_RELEASES = ((0, 0), (99, 0))
_MERGED = (
    "It has consecutive equality or set splits. onnxruntime from 1.21 merges those whose children look alike, "
    "and then gives wrong numbers; 1.22 and 1.23 may also take minutes to load them."
)
_ONLY_SETS = "All its splits are equalities or sets, which onnxruntime 1.21 and 1.22 compute wrongly."


def _old_operator_bugs(node: NodeProto, attributes: Attributes, x: TypeProto | None) -> Iterator[_Bug]:
    modes = np.array(attributes["nodes_modes"].strings, "S")
    if (is_equality := modes == b"BRANCH_EQ").any():
        tree, node_id, false = (
            np.array(attributes[f"nodes_{name}"].ints) for name in ("treeids", "nodeids", "falsenodeids")
        )
        if np.isin((tree * 2**32 + false)[is_equality], (tree * 2**32 + node_id)[is_equality]).any():
            yield _MERGED, None
            if (is_equality | (modes == b"LEAF")).all():
                yield _ONLY_SETS, ((1, 21), (1, 22))
    is_logistic = "post_transform" in attributes and attributes["post_transform"].s == b"LOGISTIC"
    if is_logistic and node.op_type == "TreeEnsembleRegressor" and attributes["n_targets"].i == 1:
        yield "onnxruntime ignores post_transform=LOGISTIC for one target, and gives the raw sum.", _ALL_RELEASES
    if elem_type(x) == TensorProto.DOUBLE and "nodes_values" in attributes and attributes["nodes_values"].floats:
        yield "It compares doubles with thresholds rounded to float, so a row near one can take the wrong branch.", None


def _tree_ensemble_bugs(attributes: Attributes) -> Iterator[_Bug]:
    modes = numpy_helper.to_array(attributes["nodes_modes"].t)
    roots, true, false, true_leaf, false_leaf = (
        np.array(attributes[name].ints, np.int64)
        for name in ("tree_roots", "nodes_truenodeids", "nodes_falsenodeids", "nodes_trueleafs", "nodes_falseleafs")
    )
    same_number = true[roots] == false[roots]
    if (same_number & (true_leaf[roots] != false_leaf[roots])).any():
        yield "A root's leaf and branch share a number, which onnxruntime 1.21 and 1.22 misread.", ((1, 21), (1, 22))
    if (same_number & (true_leaf[roots] == 1) & (false_leaf[roots] == 1))[1:].any():
        yield "A tree is a single leaf, which onnxruntime 1.21 to 1.26 misreads.", ((1, 21), (1, 26))
    is_set = np.isin(modes, (_EQ, _MEMBER))
    if is_set[false[is_set & (false_leaf == 0)]].any():
        yield _MERGED, None
    if is_set.all():
        yield _ONLY_SETS, ((1, 21), (1, 22))
    elif (modes == _MEMBER).any():
        problem = "It has BRANCH_MEMBER splits, which onnxruntime 1.22 loads very slowly and computes wrongly."
        yield problem, ((1, 22), (1, 22))
    if "post_transform" in attributes and attributes["post_transform"].i in (1, 2):
        yield "onnxruntime swaps SOFTMAX and LOGISTIC in TreeEnsemble, and ignores both for one target.", None
