"""Files with a fault, for the checks to find."""

import copy

import numpy as np
import onnx


def with_last_node(onx, operator, operand, position=-1):
    """A copy in which one output goes through one more operator."""
    changed, name = copy.deepcopy(onx), onx.graph.output[position].name
    for node in changed.graph.node:
        for names in (node.input, node.output):
            names[:] = ["before" if each == name else each for each in names]
    changed.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(operand), "operand"))
    changed.graph.node.append(onnx.helper.make_node(operator, ["before", "operand"], [name]))
    return changed
