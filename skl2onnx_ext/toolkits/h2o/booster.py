"""Parses the booster in a MOJO. It is in XGBoost's old binary format, which current releases cannot load."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir.forest import Forest, Splits, unreadable_model_error
from ...utils.arrays import F32, F64, I64, Array, astype_quiet, next_after
from ..unknown import require_known

_MODEL = np.dtype(
    [("base_score", "<f4"), ("n_features", "<u4"), ("n_classes", "<i4"), ("", "V8"), ("major", "<u4"), ("", "V112")]
)
_LINEAR, _FOREST = np.dtype("V136"), np.dtype([("n_trees", "<u4"), ("", "V156")])
_TREE = np.dtype([("n_roots", "<i4"), ("n_nodes", "<u4"), ("", "V12"), ("leaf_width", "<i4"), ("", "V124")])
_NODE = np.dtype([("parent", "<i4"), ("left", "<i4"), ("right", "<i4"), ("feature", "<u4"), ("value", "<f4")])
_STATISTICS = np.dtype([("gain", "<f4"), ("cover", "<f4"), ("", "V8")])
_MISSING_LEFT = 1 << 31


@dataclass(frozen=True, eq=False)
class Booster:
    objective: str
    base_score: float
    #: From XGBoost 1.0 on, the base score is stored as a prediction.
    base_is_margin: bool
    trees: tuple[Forest, Splits] | None = None
    #: `[features + 1, outputs]`, with the bias last, for a linear booster.
    weights: Array | None = None


def read_booster(data: bytes, n_features: int, n_outputs: int, is_scored_in_java: bool) -> Booster:
    stream = _Stream(data.removeprefix(b"binf"))
    (model,) = stream.take(_MODEL)
    objective, kind = (stream.take_counted("u1").tobytes().decode() for _ in range(2))
    require_known({kind}, {"gbtree", "dart", "gblinear"}, "booster", "H2O")
    if max(model["n_classes"], 1) != n_outputs or model["n_features"] > n_features:
        raise unreadable_model_error("its booster has other features or classes than the model")
    start = objective, float(model["base_score"]), not model["major"]
    if kind != "gblinear":
        return Booster(*start, trees=_read_trees(stream, n_outputs, kind == "dart", is_scored_in_java))
    stream.take(_LINEAR)
    stored = stream.take_counted("<f4").astype(F64).reshape(model["n_features"] + 1, n_outputs)
    return Booster(*start, weights=np.insert(stored, [-1] * (n_features - len(stored) + 1), 0, axis=0))


def _read_trees(stream: "_Stream", n_outputs: int, is_weighted: bool, is_scored_in_java: bool) -> tuple[Forest, Splits]:
    """A pruned node stays in the list as a leaf that no node leads to."""
    parts, statistics = [], []
    for _ in range(stream.take(_FOREST)["n_trees"][0]):
        (tree,) = stream.take(_TREE)
        if tree["n_roots"] != 1 or tree["leaf_width"] > 1:
            raise unreadable_model_error("a tree has several roots, or vectors in its leaves")
        parts.append(stream.take(_NODE, tree["n_nodes"]))
        statistics.append(stream.take(_STATISTICS, tree["n_nodes"]))
    outputs, nodes, sizes = stream.take("<i4", len(parts)), np.concatenate(parts), np.array([*map(len, parts)])
    weights = stream.take_counted("<f4") if is_weighted else np.ones(len(parts), F32)
    if (
        is_scored_in_java
    ):  # that takes a tree's weight by its round, and not by its place among the trees of all classes
        weights = weights[np.arange(len(parts)) // n_outputs]
    is_leaf, covers = nodes["left"] < 0, np.concatenate(statistics)["cover"].astype(F64)
    values = (nodes["value"].astype(F64) * np.repeat(weights, sizes))[is_leaf, None]
    left, right, inner = nodes["left"].astype(I64), nodes["right"].astype(I64), nodes[~is_leaf]
    forest = Forest.from_nodes(sizes, left, right, values, outputs.astype(I64), n_outputs, covers, covers)
    thresholds = astype_quiet(next_after(inner["value"], -1), F64)  # a row goes left if it is below the value
    return forest, Splits((inner["feature"] % _MISSING_LEFT).astype(I64), thresholds, inner["feature"] >= _MISSING_LEFT)


@dataclass
class _Stream:
    data: bytes
    at: int = 0

    def take(self, dtype: Any, count: int = 1) -> Array:
        start, self.at = self.at, self.at + np.dtype(dtype).itemsize * int(count)
        if self.at > len(self.data):
            raise unreadable_model_error("its booster is truncated")
        return np.frombuffer(self.data, dtype, int(count), start)

    def take_counted(self, dtype: Any) -> Array:
        return self.take(dtype, self.take("<u8")[0])
