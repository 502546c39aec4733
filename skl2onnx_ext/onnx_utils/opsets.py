"""Which opsets a file may use, and which it needs."""

from collections.abc import Iterable, Mapping
from typing import Any

import onnx

from ..errors import OptionError
from .builder import Graph
from .protos import ML, OLD_TREE_OPERATORS, all_nodes

MIN_OPSET = 12
#: The highest that onnxruntime 1.18 loads. No operator that we emit has changed since.
_MAX_OPSET = 21


def requested_opset(target_opset: Any) -> int:
    """Of the main domain."""
    named = target_opset if isinstance(target_opset, Mapping) else {"": target_opset}
    return next(each for each in (named.get(""), named.get("ai.onnx"), _MAX_OPSET) if each is not None)


def opset_limits(target_opset: Any) -> tuple[int, int]:
    """The highest main and ai.onnx.ml opsets to use.

    ai.onnx.ml 5 must be asked for, as few deployed runtimes load it.
    """
    opset, named = requested_opset(target_opset), target_opset if isinstance(target_opset, Mapping) else {}
    if opset < 1:
        raise opset_too_low_error(opset)
    if opset > onnx.defs.onnx_opset_version():
        raise OptionError(
            f"target_opset {opset} is higher than the number of the installed onnx package, "
            f"{onnx.defs.onnx_opset_version()}. Use a lower one."
        )
    ml_opset = named.get(ML, 3 if opset >= 16 else 2 if opset >= 11 else 1)
    return min(opset, _MAX_OPSET), 5 if ml_opset >= 5 else min(ml_opset, 3)


def opset_too_low_error(opset: int) -> OptionError:
    return OptionError(f"target_opset {opset} is too low. Use opset {MIN_OPSET} or later.")


def opsets_needed(graph: Graph, nodes: Iterable[onnx.NodeProto]) -> dict[str, int]:
    """The opset of each domain that these nodes, their subgraphs or the graph's functions use."""
    opsets = {"": max(graph.target.opset, graph.other_domains.get("", 0))}
    inner = [*all_nodes(nodes), *(node for function in graph.functions for node in all_nodes(function.node))]
    for domain in sorted({node.domain for node in inner} - {"", ML}):
        opsets[domain] = graph.other_domains[domain]
    if used := {node.op_type for node in inner if node.domain == ML}:
        is_version_5 = "TreeEnsemble" in used and not used.intersection(OLD_TREE_OPERATORS)
        opsets[ML] = 5 if is_version_5 else max(min(graph.target.ml_opset, 3), 1)
    return opsets


def declare_requested_opset(model: onnx.ModelProto, target_opset: Any) -> None:
    """`to_onnx` raises the model's opset to the one that was asked for, but not that of its functions."""
    requested = target_opset.get("") if isinstance(target_opset, Mapping) else target_opset
    if model.functions and requested is not None:
        for each in (each for owner in (model, *model.functions) for each in owner.opset_import if not each.domain):
            each.version = requested
