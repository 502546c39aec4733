"""The texts that a file without an input contract knows in each of its columns."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ...onnx_utils.contract import ColumnContract
from ...onnx_utils.files import read_onnx
from ...serving.signature import Signature
from ...utils.arrays import OBJECT


def with_known_categories(file: Path, signature: Signature) -> list[ColumnContract]:
    """`signature.contract` for a file that records none, with the categories that its nodes or its codes show."""
    known: dict[int, Collection[str]] = {}
    inputs, first = {}, 0
    for spec in signature.specs:
        positions = range(first, first + (spec.width or 1))
        first = positions.stop
        if spec.dtype == OBJECT:
            inputs[spec.name] = positions
            known.update(dict.fromkeys(positions, spec.categories or ()))
    if inputs and not signature.matrix:
        from ...onnx_utils.input_columns import texts_looked_up  # onnx is slow to import, and only text needs it

        graph = read_onnx(file).graph
        known.update(texts_looked_up(graph.node, graph.initializer, inputs))
    return [replace(each, categories=tuple(sorted(known.get(i, ())))) for i, each in enumerate(signature.contract)]
