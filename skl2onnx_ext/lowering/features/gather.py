"""Brings columns from wherever they are into one tensor, with as few nodes as may be."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...errors import OptionError
from ...ir.table import Source
from ...onnx_utils.builder import Value
from ...passes.folding.piecewise import Coded
from ...utils.arrays import I64, DType, grouped


@dataclass(frozen=True, eq=False)
class Matrix:
    """A tensor, and which of its columns holds what. It may have other columns too."""

    value: Value
    position: Mapping[Hashable, int]

    @classmethod
    def of(cls, value: Value, keys: Iterable[Hashable]) -> Matrix:
        return cls(value, {key: i for i, key in enumerate(keys)})

    def take(self, keys: Iterable[Hashable]) -> Value:
        return self.value.take([self.position[key] for key in keys])

    def cast(self, dtype: DType) -> Matrix:
        return Matrix(self.value.cast(dtype), self.position)


def side_by_side(parts: Sequence[Matrix]) -> Matrix:
    position, offset = {}, 0
    for part in parts:
        position.update({key: offset + i for key, i in part.position.items()})
        offset += part.value.width
    return Matrix(parts[0].value.graph.concat([part.value for part in parts]), position)


def gathered(sources: Iterable[Source | Coded]) -> list[Matrix]:
    """One matrix for each element type among the sources, and one for the codes of each text."""
    distinct = dict.fromkeys(sources)
    by_tensor = grouped((s for s in distinct if isinstance(s, Source)), lambda source: source.tensor)
    parts = [Matrix(tensor, {source: source.index for source in own}) for tensor, own in by_tensor.items()]
    codes = [Matrix(_codes(source), {source: 0}) for source in distinct if isinstance(source, Coded)]
    return [*(side_by_side(alike) for alike in grouped(parts, lambda part: part.value.dtype).values()), *codes]


def selected(matrices: Sequence[Matrix], sources: Iterable[Source | Coded], dtype: DType) -> Matrix:
    """A matrix of `dtype` that holds at least these sources."""
    wanted, parts = dict.fromkeys(sources), []
    for matrix in matrices:
        own = [source for source in wanted if source in matrix.position]
        if len(own) == len(wanted) and matrix.value.dtype == dtype:
            return matrix
        if own:  # copying all columns is cheaper than picking many
            parts.append(Matrix.of(matrix.take(own), own) if 4 * len(own) <= matrix.value.width else matrix)
    return joined_as(parts, dtype)


def joined_as(parts: Sequence[Matrix], dtype: DType) -> Matrix:
    """With one Cast for each type among the parts."""
    return side_by_side(
        [side_by_side(alike).cast(dtype) for alike in grouped(parts, lambda part: part.value.dtype).values()]
    )


def in_order(matrices: Sequence[Matrix], sources: Sequence[Source | Coded], dtype: DType) -> Value:
    return selected(matrices, sources, dtype).take(sources)


def positions_in(levels: Sequence[str], text: Value, first: int = 0) -> Value:
    """`first` for the first level and so on, and 0 for any other text."""
    keys, codes = list(levels) or [""], list(range(first, first + len(levels))) or [0]
    graph = text.graph
    if graph.allows_ml("LabelEncoder", since=2):
        return graph.ml_op("LabelEncoder", text, I64, keys_strings=keys, values_int64s=codes, default_int64=0)
    if graph.allows_ml("CategoryMapper"):
        return graph.ml_op("CategoryMapper", text, I64, cats_strings=keys, cats_int64s=codes, default_int64=0)
    raise OptionError(
        "text needs the LabelEncoder operator of ai.onnx.ml, which the options rule out. Allow it (black_op can "
        "rule out the tree operators alone), or refit on columns that hold numbers."
    )


def _codes(coded: Coded) -> Value:
    return positions_in(coded.levels, coded.source.tensor.take([coded.source.index]), first=1)
