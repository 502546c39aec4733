"""Brings columns from wherever they are into one tensor, with as few nodes as may be."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...errors import OptionError
from ...ir.table import Source
from ...onnx_utils.builder import Value
from ...passes.folding.piecewise import EncodedStrings
from ...utils.arrays import I64, DType, group_by


@dataclass(frozen=True, eq=False)
class KeyedTensor:
    """A tensor, and which of its columns holds what. It may have other columns too."""

    value: Value
    position: Mapping[Hashable, int]

    @classmethod
    def of(cls, value: Value, keys: Iterable[Hashable]) -> KeyedTensor:
        return cls(value, {key: i for i, key in enumerate(keys)})

    def take(self, keys: Iterable[Hashable]) -> Value:
        return self.value.take([self.position[key] for key in keys])

    def cast(self, dtype: DType) -> KeyedTensor:
        return KeyedTensor(self.value.cast(dtype), self.position)


def emit_hstack(parts: Sequence[KeyedTensor]) -> KeyedTensor:
    position, offset = {}, 0
    for part in parts:
        position.update({key: offset + i for key, i in part.position.items()})
        offset += part.value.width
    return KeyedTensor(parts[0].value.graph.concat([part.value for part in parts]), position)


def emit_sources(sources: Iterable[Source | EncodedStrings]) -> list[KeyedTensor]:
    """One matrix for each element type among the sources, and one for the codes of each text."""
    distinct = dict.fromkeys(sources)
    by_tensor = group_by((s for s in distinct if isinstance(s, Source)), lambda source: source.tensor)
    parts = [KeyedTensor(tensor, {source: source.index for source in own}) for tensor, own in by_tensor.items()]
    codes = [KeyedTensor(_codes(source), {source: 0}) for source in distinct if isinstance(source, EncodedStrings)]
    return [*(emit_hstack(alike) for alike in group_by(parts, lambda part: part.value.dtype).values()), *codes]


def emit_selection(
    matrices: Sequence[KeyedTensor], sources: Iterable[Source | EncodedStrings], dtype: DType
) -> KeyedTensor:
    """A matrix of `dtype` that holds at least these sources."""
    wanted, parts = dict.fromkeys(sources), []
    for matrix in matrices:
        own = [source for source in wanted if source in matrix.position]
        if len(own) == len(wanted) and matrix.value.dtype == dtype:
            return matrix
        if own:  # copying all columns is cheaper than picking many
            parts.append(KeyedTensor.of(matrix.take(own), own) if 4 * len(own) <= matrix.value.width else matrix)
    return emit_hstack_as(parts, dtype)


def emit_hstack_as(parts: Sequence[KeyedTensor], dtype: DType) -> KeyedTensor:
    """With one Cast for each type among the parts."""
    return emit_hstack(
        [emit_hstack(alike).cast(dtype) for alike in group_by(parts, lambda part: part.value.dtype).values()]
    )


def emit_source_columns(
    matrices: Sequence[KeyedTensor], sources: Sequence[Source | EncodedStrings], dtype: DType
) -> Value:
    return emit_selection(matrices, sources, dtype).take(sources)


def emit_string_codes(levels: Sequence[str], text: Value, first: int = 0) -> Value:
    """`first` for the first level and so on, and 0 for any other text."""
    keys, codes = list(levels) or [""], list(range(first, first + len(levels))) or [0]
    graph = text.graph
    if graph.allows_ml("LabelEncoder", since=2):
        return graph.emit_ml("LabelEncoder", text, I64, keys_strings=keys, values_int64s=codes, default_int64=0)
    if graph.allows_ml("CategoryMapper"):
        return graph.emit_ml("CategoryMapper", text, I64, cats_strings=keys, cats_int64s=codes, default_int64=0)
    raise OptionError(
        "text needs the LabelEncoder operator of ai.onnx.ml, which the options rule out. Allow it (black_op can "
        "rule out the tree operators alone), or refit on columns that hold numbers."
    )


def _codes(coded: EncodedStrings) -> Value:
    return emit_string_codes(coded.levels, coded.source.tensor.take([coded.source.index]), first=1)
