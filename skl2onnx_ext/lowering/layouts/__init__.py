"""The option `inputs`.

A model is always converted with the inputs of the layout "columns". Another layout then computes those from its own
inputs, in nodes that go ahead of the model's.
"""

from .layout import Layout, column_inputs, flat_inputs, with_offset
from .matrix import matrix_input

#: Each takes the program and the names of the values that are its outputs.
LAYOUTS = {"columns": column_inputs, "flat": flat_inputs, "matrix": matrix_input}

__all__ = ["LAYOUTS", "Layout", "with_offset"]
