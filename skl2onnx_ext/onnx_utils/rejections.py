"""How a file rejects a row.

ONNX has no assertion. But a Gather fails on an index that is out of range, and onnxruntime's message has the name of
the node. So each guard ends in a Gather whose index is 1 for a rejected row, from a table of one entry, and whose name
says what is wrong. Without those nodes the run goes on, and every output of such a row holds `no_answer`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..utils.arrays import Array, DType

if TYPE_CHECKING:
    import onnx

#: The values of the option `on_invalid`, with the default first.
ON_INVALID = ("error", "nan")
#: The name of each failing node starts with it.
PREFIX = "Invalid row: "
#: Names the column in a node that serves many. Its index is then not 1, but the column's number.
BY_INDEX = "the column whose number, counted from 1, is idx below"
CANNOT_SHOW = (
    "on_invalid='nan' cannot be used: the function returns only booleans, or text that may be empty, so a rejected row "
    "would look like an answer. Return a number too, such as the probability, or leave the option out."
)
_FAILURE = re.compile(rf"{PREFIX}(.*?)' Status Message.*?idx=(\d+)", re.DOTALL)


def cause_of(error: BaseException) -> str | None:
    """What is wrong with a row, if that is why onnxruntime has raised."""
    found = _FAILURE.search(str(error))
    return found and with_column(found[1], int(found[2]))


def with_column(cause: str, index: int) -> str:
    """`index` is that on which the node with this cause fails."""
    return cause.replace(BY_INDEX, f"column '{index - 1}'")


def may_fail(content: bytes) -> bool:
    return PREFIX.encode() in content


def without_failures(model: onnx.ModelProto) -> onnx.ModelProto:
    """The file as `on_invalid="nan"` would have made it. That is the model itself if it has no failing node."""
    import onnx

    from .protos import nodes_of

    if not any(PREFIX in node.name for node in nodes_of(model)):
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for node in nodes_of(copy):
        if PREFIX in node.name:
            node.CopyFrom(onnx.helper.make_node("Identity", node.input[1:], node.output))
    return copy


def guards_as_outputs(model: onnx.ModelProto) -> tuple[onnx.ModelProto, dict[str, str]]:
    """A file whose outputs are the indices of the failing nodes, each `[rows, 1]`, and the cause of each output.

    Those nodes are in the main graph, or in a branch that runs only for a doubtful batch. That is made to run always.
    """
    import onnx

    from .protos import subgraphs, with_outputs

    copy, nodes = onnx.ModelProto(), []
    copy.CopyFrom(model)
    for node in model.graph.node:
        for branch in subgraphs(node):
            if any(PREFIX in each.name for each in branch.node):
                nodes += branch.node
                copy.graph.initializer.extend(branch.initializer)
        nodes.append(node)
    causes = {node.input[1]: node.name.partition(PREFIX)[2] for node in nodes if PREFIX in node.name}
    del copy.graph.node[:]
    copy.graph.node.extend(nodes)
    copy.graph.output.extend(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, None) for name in causes)
    return with_outputs(copy, causes), causes


def no_answer(dtype: DType, classes: Iterable[Any] = ()) -> Any:
    """What an output of this dtype holds for a rejected row. A label is never one of the `classes`."""
    if dtype.kind == "O":
        labels = {str(each) for each in classes}
        return next(text for text in ("?" * length for length in range(len(labels) + 1)) if text not in labels)
    return np.nan if dtype.kind == "f" else False if dtype.kind == "b" else np.iinfo(dtype).min


def has_no_answer(values: Array, classes: Iterable[Any] = ()) -> Array:
    """`[rows]`, from an output with the rows on its first axis. It cannot tell for booleans and unsigned integers."""
    if values.dtype.kind in "bu" or not values.size:
        return np.zeros(len(values), bool)
    found = np.isnan(values) if values.dtype.kind == "f" else values == no_answer(values.dtype, classes)
    return np.asarray(found.reshape(len(values), -1).all(axis=1))


def have_no_answer(outputs: Sequence[Array], classes: Iterable[Any] = ()) -> Array:
    """`has_no_answer` for all those of the outputs that can tell. One result of a function may be missing by itself."""
    telling = [each for each in outputs if each.dtype.kind not in "bu"] or outputs
    return np.asarray(np.all([has_no_answer(each, classes) for each in telling], axis=0))


def all_labels(classes: Any) -> list[Any]:
    """From the metadata's `classes`, which may be None or have a list for each target."""
    listed = [] if classes is None else list(classes)
    return [label for each in listed for label in (each if isinstance(each, list | np.ndarray) else [each])]
