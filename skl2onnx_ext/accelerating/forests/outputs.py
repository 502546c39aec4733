"""What another converter's tree operator makes of its sums: base values, `post_transform`, and the label.

ONNX leaves much of that open, above all for two classes, and onnxruntime's releases differ. So the runtime is asked. A
copy of the operator gets one small tree with known sums, and each likely formula is compared with its outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, product

import numpy as np
import onnx
from onnx import helper

from ...onnx_utils.builder import Graph, Value, element_type
from ...onnx_utils.protos import FUNCTIONS_IR_VERSION, ML
from ...onnx_utils.runtime import create_session
from ...utils.arrays import F32, I64, OBJECT, Array, DType
from ..editor import Editor, attributes_of
from .operators import numbers_in
from .trees import Trees

_SUMS = (0, 0.125, 0.25, 0.4375, 0.5, 0.625, 1, 3)
_Margins = Callable[[Value, Array], Value]
_TRANSFORMS: tuple[Callable[[Value], Value], ...] = (
    lambda margins: margins,
    lambda margins: ((-margins).emit("Exp") + 1).emit("Reciprocal"),
    lambda margins: margins.emit("Softmax", axis=1),
)


@dataclass(frozen=True, eq=False)
class Outputs:
    #: Of two classes, the leaves write only one.
    has_one_sum: bool
    margins: _Margins
    transform: Callable[[Value], Value]
    #: The second class wins if its margin exceeds this. With None, the largest margin wins.
    threshold: float | None
    #: None for a regressor.
    labels: Array | None

    def emit(self, sums: Value, base: Array) -> list[Value]:
        margins = self.margins(sums, base)
        scores = self.transform(margins).cast(F32)
        if self.labels is None:
            return [scores]
        winner = margins.argmax() if self.threshold is None else margins.take([1]).exceeds(self.threshold).cast(I64)
        return [winner.ravel().gather_from(self.labels), scores]


def find_outputs(editor: Editor, node: onnx.NodeProto, trees: Trees, dtype: DType) -> Outputs | None:
    """None if no formula gives what the runtime does."""
    written, labels = np.unique(trees.term_output), _labels(node)
    has_one_sum = labels is not None and trees.n_outputs == 2 and len(written) == 1
    values = np.array([*_SUMS, *(-each for each in _SUMS if each and trees.term_value.min() < 0)])
    rng = np.random.default_rng(0)
    sums = np.zeros((8 * len(values), 1 if has_one_sum else trees.n_outputs))
    sums[:, [0] if has_one_sum else written] = np.column_stack([rng.permutation(np.repeat(values, 8)) for _ in written])
    base = (np.arange(len(numbers_in(node, "base_values"))) % 7 + 1) / 64
    numbers = count()
    graph = Graph(editor.graph.target, lambda _: f"v{next(numbers)}")
    candidates = list(_candidates(has_one_sum, len(base), trees.n_outputs, labels))
    results = [each.emit(Value(graph, "sums", dtype, sums.shape[1]), base) for each in candidates]
    names = list(dict.fromkeys(value.name for each in results for value in each))
    nodes, constants = graph.live_nodes(names)
    probe = _probe(node, sums if has_one_sum else sums[:, written], written, base)
    feeds = {"row": np.arange(len(sums), dtype=dtype)[:, None], "sums": sums.astype(dtype)}
    inputs = [helper.make_tensor_value_info(name, element_type(dtype), [None, None]) for name in feeds]
    outputs = [onnx.ValueInfoProto(name=name) for name in (*names, *probe.output)]
    opsets = [helper.make_opsetid("", graph.target.opset), helper.make_opsetid(ML, graph.target.ml_opset)]
    body = helper.make_graph([*nodes, probe], "probe", inputs, outputs, constants)
    try:
        got = create_session(helper.make_model(body, opset_imports=opsets, ir_version=FUNCTIONS_IR_VERSION)).run(
            None, feeds
        )
    except Exception:  # onnxruntime's errors share no base class
        return None
    found, (*label, scores) = dict(zip(names, got, strict=False)), got[len(names) :]
    for candidate, (*own_label, own_scores) in zip(candidates, results, strict=True):
        same_label = all(np.array_equal(found[a.name], b) for a, b in zip(own_label, label, strict=True))
        own = found[own_scores.name]
        if same_label and own.shape == scores.shape and np.allclose(own, scores, rtol=0, atol=1e-6):
            return candidate
    return None


def _labels(node: onnx.NodeProto) -> Array | None:
    attributes = attributes_of(node)
    if "classlabels_strings" in attributes:
        return np.array(attributes["classlabels_strings"].strings[:], OBJECT)
    return np.array(attributes["classlabels_int64s"].ints, I64) if "classlabels_int64s" in attributes else None


def _candidates(has_one_sum: bool, n_base_values: int, n_outputs: int, labels: Array | None) -> Iterator[Outputs]:
    def both_classes(total: float, position: int | None) -> _Margins:
        def margins(sums: Value, base: Array) -> Value:
            second = sums if position is None else sums + base[position]
            return sums.graph.concat([total - second, second])

        return margins

    def as_they_are(sums: Value, base: Array) -> Value:
        return sums + base if len(base) == n_outputs else sums

    positions = [*range(min(n_base_values, 2)), None]
    formulas = [both_classes(*each) for each in product((0, 1), positions)] if has_one_sum else [as_they_are]
    thresholds = (0, 0.5, None) if labels is not None and n_outputs == 2 else (None,)
    return (Outputs(has_one_sum, *each, labels) for each in product(formulas, _TRANSFORMS, thresholds))


def _probe(node: onnx.NodeProto, sums: Array, outputs: Array, base: Array) -> onnx.NodeProto:
    """The operator with a chain of splits, in which the input `i` reaches the leaf that holds `sums[i]`."""
    n_splits, prefix = len(sums) - 1, "target" if node.op_type == "TreeEnsembleRegressor" else "class"
    splits, for_leaves = np.arange(n_splits), [0] * len(sums)
    lists = {
        "nodes_treeids": [0] * n_splits + for_leaves,
        "nodes_nodeids": list(range(n_splits + len(sums))),
        "nodes_featureids": [0] * n_splits + for_leaves,
        "nodes_modes": ["BRANCH_LEQ"] * n_splits + ["LEAF"] * len(sums),
        "nodes_values": (splits + 0.5).tolist() + [0.0] * len(sums),
        "nodes_truenodeids": (splits + n_splits).tolist() + for_leaves,
        "nodes_falsenodeids": [*range(1, n_splits), 2 * n_splits, *for_leaves],
        f"{prefix}_treeids": [0] * sums.size,
        f"{prefix}_nodeids": np.repeat(n_splits + np.arange(len(sums)), len(outputs)).tolist(),
        f"{prefix}_ids": np.tile(outputs, len(sums)).tolist(),
        f"{prefix}_weights": sums.ravel().tolist(),
        **({"base_values": base.tolist()} if len(base) else {}),
    }
    names = ["label", "scores"][-len(node.output) :]
    probe = helper.make_node(node.op_type, ["row"], names, domain=ML, **lists)
    probe.attribute.extend(
        each for each in node.attribute if not each.name.startswith(("nodes_", f"{prefix}_", "base_"))
    )
    return probe
