"""How much memory a row takes inside a file, so that a server can size its batches."""

from __future__ import annotations

from ..onnx_utils.protos import names_read_by
from ..program.program import Program


def widest_row_bytes(program: Program) -> int:
    """Of the tensors that depend on the inputs. Loops and the trees bound their own memory, and do not count.

    The widths in another converter's nodes are not known. Those are as wide as a constant is long, as in a search
    among training rows.
    """
    graph, widest = program.graph, 0
    nodes, constants = graph.live_nodes([each.value.name for each in program.outputs])
    lengths = {each.name: max(each.dims, default=1) * 8 for each in constants if len(each.dims) > 1}
    varying = {each.name for each in program.inputs.declared}
    for node in nodes:
        if varying.intersection(read := list(names_read_by(node))):
            varying.update(node.output)
            widest = max(widest, graph.row_bytes.get(node.output[0]) or max(lengths.get(name, 0) for name in read))
    return widest
