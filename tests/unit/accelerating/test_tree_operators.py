"""Random tree operators, as any converter may write them, against onnxruntime's own kernels."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from support import instruction_sets_for, is_accelerated, needs, session

from skl2onnx_ext.accelerating import accelerate
from skl2onnx_ext.accelerating.forests import calls

WIDTH = 3
THRESHOLDS = np.array([-np.inf, -2, -0.0, 0, 1e-45, 0.1, 1, 2, 3, np.inf], np.float32)
ORDERED = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT"]


def rows(rng, dtype):
    values = np.r_[THRESHOLDS.astype(dtype), np.nan].astype(dtype)
    beside = [np.nextafter(values, dtype(direction)) for direction in (-np.inf, np.inf)]
    return rng.choice(np.concatenate([values, values, *beside]), (600, WIDTH))


def random_lists(rng, prefix, outputs, modes, is_positive=False):
    """Each tree lists its root first, and its other nodes in any order. Sums of eighths are exact."""
    lists = {}

    def append(**entries):
        for name, value in entries.items():
            lists.setdefault(name.replace("leaf_", f"{prefix}_"), []).append(value)

    for tree in range(rng.integers(1, 6)):
        left = [0]
        for node in range(rng.integers(0, 12)):
            if node < len(left) and (node == 0 or rng.random() < 0.8):
                left[node] = len(left)
                left += [0, 0]
        ids = np.r_[0, 1 + rng.permutation(len(left) - 1)].tolist()
        for node in np.argsort(ids).tolist():
            children = (ids[left[node]], ids[left[node] + 1]) if left[node] else (0, 0)
            append(nodes_treeids=tree, nodes_nodeids=ids[node], nodes_featureids=int(rng.integers(WIDTH)))
            append(nodes_modes=str(rng.choice(modes)) if left[node] else "LEAF")
            append(nodes_truenodeids=children[0], nodes_falsenodeids=children[1])
            append(nodes_values=float(rng.choice(THRESHOLDS)), nodes_missing_value_tracks_true=int(rng.integers(2)))
            for output in () if left[node] else outputs:
                weight = rng.integers(0, 4) if is_positive else rng.integers(-99, 99)
                append(leaf_treeids=tree, leaf_nodeids=ids[node], leaf_ids=output, leaf_weights=weight / 8)
    return lists


def as_file(node, dtype, ml_opset=3, opset=15):
    x = helper.make_tensor_value_info("X", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [None, WIDTH])
    graph = helper.make_graph([node], "trees", [x], [onnx.ValueInfoProto(name=name) for name in node.output])
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", ml_opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10 if ml_opset == 5 else 7)


def assert_restated(onx, X):
    want, rewritten = session(onx).run(None, {"X": X}), accelerate(onx)
    assert is_accelerated(rewritten)
    assert not any(node.op_type.startswith("TreeEnsemble") for node in rewritten.graph.node)
    for loaded in (session(rewritten, each) for each in instruction_sets_for(rewritten)):
        for count in (0, 1, len(X)):
            *labels, scores = loaded.run(None, {"X": X[:count]})
            assert scores.dtype == want[-1].dtype
            np.testing.assert_allclose(scores, want[-1][:count], rtol=0, atol=2e-6)
            assert [each.tolist() for each in labels] == [each[:count].tolist() for each in want[:-1]]
    return rewritten


@pytest.mark.parametrize("seed", range(24))
def test_regressors(seed, monkeypatch):
    rng, dtype = np.random.default_rng(seed), [np.float32, np.float64][seed % 2]
    if seed % 3 == 0:
        monkeypatch.setattr(calls, "_MIN_COMPACT_NODES", 0)
    n_outputs, modes = int(rng.choice([1, 2, 5])), ORDERED + ["BRANCH_NEQ", "BRANCH_NEQ"] * (seed % 4 < 2)
    settings = {
        "aggregate_function": str(rng.choice(["SUM", "AVERAGE"])),
        "post_transform": str(rng.choice(["NONE", "NONE", "LOGISTIC", "SOFTMAX"])),
        **({"base_values": rng.normal(size=n_outputs).tolist()} if rng.random() < 0.5 else {}),
        **random_lists(rng, "target", range(n_outputs), modes),
    }
    node = helper.make_node("TreeEnsembleRegressor", ["X"], ["y"], domain="ai.onnx.ml", n_targets=n_outputs, **settings)
    assert_restated(
        as_file(node, dtype, ml_opset=int(rng.choice([1, 3])), opset=int(rng.choice([1, 9, 18]))), rows(rng, dtype)
    )


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
@pytest.mark.parametrize(
    ("labels", "written", "n_base_values", "is_positive"),
    [
        ([0, 1], [0], 0, False),
        ([3, 7], [0], 1, False),
        (["no", "yes"], [0], 0, True),
        ([0, 1], [0, 1], 0, False),
        ([5, 1, 2], [0, 1, 2], 0, True),
        (["a", "b", "c"], [0, 1, 2], 3, False),
    ],
)
def test_classifiers(labels, written, n_base_values, is_positive, transform):
    rng = np.random.default_rng(len(labels) + n_base_values)
    settings = {
        "classlabels_strings" if isinstance(labels[0], str) else "classlabels_int64s": labels,
        **({"base_values": (rng.integers(9, size=n_base_values) / 8).tolist()} if n_base_values else {}),
        **random_lists(rng, "class", written, ORDERED, is_positive),
    }
    node = helper.make_node(
        "TreeEnsembleClassifier", ["X"], ["label", "scores"], domain="ai.onnx.ml", post_transform=transform, **settings
    )
    assert_restated(as_file(node, np.float32), rows(rng, np.float32))


@needs(onnxruntime, "1.23")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("targets", [[0, 0, 0], [0, 1, 1]], ids=str)
def test_the_operator_of_ai_onnx_ml_5_with_a_set_and_a_shared_leaf(dtype, targets):
    tensors = {
        "nodes_modes": np.array([6, 1, 3], np.uint8),
        "nodes_splits": np.array([0, 0.1, 2], dtype),
        "membership_values": np.array([-2, 1, 3, np.nan], dtype),
        "leaf_weights": np.array([0.1, 2, 30], dtype),
    }
    node = helper.make_node(
        "TreeEnsemble",
        ["X"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=max(targets) + 1,
        tree_roots=[0],
        nodes_featureids=[0, 1, 2],
        nodes_truenodeids=[1, 0, 1],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 2],
        nodes_falseleafs=[0, 1, 1],
        nodes_missing_value_tracks_true=[1, 0, 1],
        leaf_targetids=targets,
        **{name: numpy_helper.from_array(each) for name, each in tensors.items()},
    )
    X = rows(np.random.default_rng(0), dtype)
    X[:, 0] = X[:, 0].round()  # onnxruntime cuts the fraction off before it looks a value up in a set
    assert_restated(as_file(node, dtype, ml_opset=5, opset=21), X)


@pytest.mark.parametrize(
    "change",
    [
        {"aggregate_function": "MAX"},
        {"post_transform": "PROBIT"},
        {"nodes_truenodeids": [0, 0, 0]},
        {"nodes_truenodeids": [9, 0, 0]},
        {"nodes_featureids": [WIDTH, 0, 0]},
        {"nodes_featureids": [0, 0]},
        {"nodes_values": [np.nan, 0.0, 0.0]},
        {"nodes_modes": ["BRANCH_NEW", "LEAF", "LEAF"]},
        {"target_weights": [np.inf, 0.25]},
        {"target_nodeids": [1, 1]},
        {"target_ids": [0, 1]},
        {"n_targets": 2, "base_values": [1.0, 1.0]},
    ],
    ids=str,
)
def test_an_odd_operator_stays_with_onnxruntime(change):
    def stump(**changed):
        lists = {
            "n_targets": 1,
            "nodes_treeids": [0, 0, 0],
            "nodes_nodeids": [0, 1, 2],
            "nodes_featureids": [0, 0, 0],
            "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
            "nodes_values": [0.0, 0.0, 0.0],
            "nodes_truenodeids": [1, 0, 0],
            "nodes_falsenodeids": [2, 0, 0],
            "target_treeids": [0, 0],
            "target_nodeids": [1, 2],
            "target_ids": [0, 0],
            "target_weights": [0.5, 0.25],
            **changed,
        }
        node = helper.make_node("TreeEnsembleRegressor", ["X"], ["y"], domain="ai.onnx.ml", **lists)
        return as_file(node, np.float32)

    assert is_accelerated(accelerate(stump()))
    assert accelerate(onx := stump(**change)) is onx
