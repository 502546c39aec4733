"""Brings columns from wherever they are into one tensor, with as few nodes as possible."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from ...ir.table import Source
from ...onnx_utils.builder import Graph, Value
from ...onnx_utils.control_flow import emit_chunked
from ...passes.folding.piecewise import EncodedStrings
from ...utils.arrays import DType, group_by
from ..cost_model import COLUMNS_COPIED_PER_COLUMN_GATHERED, MIN_WIDE_COLUMNS, WIDE_CELLS_PER_CHUNK


@dataclass(frozen=True, eq=False)
class KeyedTensor:
    """A tensor, and the position of the column that holds each key (a source or a feature). It may have others too."""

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


class DeferredText(ABC):
    """The tensor of a column of computed text. It gets its nodes on demand, because a lookup needs far fewer."""

    @abstractmethod
    def emit_text(self) -> Value: ...

    @abstractmethod
    def emit_codes(self, keys: Sequence[str]) -> Value:
        """1 for the first key and so on, and 0 for any other text."""


class Stackable(Value, ABC):
    """A computed column of numbers. Where several are needed together, shared nodes may compute them instead."""

    @staticmethod
    @abstractmethod
    def emit_stacks(sources: Sequence[Source]) -> list[KeyedTensor]:
        """Matrices that hold some of the sources."""


@dataclass(frozen=True, eq=False, kw_only=True)
class WideMatrix(Value):
    """A matrix with far more columns than its input, such as the counts of a vocabulary.

    Where only trees read it, it is computed for a few rows at a time, and only the columns that they test are kept.
    """

    input: Value
    compute: Callable[[Value], Value]
    _selections: list[KeyedTensor] = field(default_factory=list)

    @classmethod
    def of(cls, input: Value, compute: Callable[[Value], Value]) -> WideMatrix:
        whole = compute(input)
        return cls(whole.graph, whole.name, whole.dtype, whole.width, input=input, compute=compute)

    def then(self, function: Callable[[Value], Value]) -> WideMatrix:
        """`function` works row by row."""
        whole = function(self)
        return WideMatrix(
            self.graph,
            whole.name,
            whole.dtype,
            whole.width,
            input=self.input,
            compute=lambda x: function(self.compute(x)),
        )

    def select(self, sources: Sequence[Source]) -> None:
        """From now on `emit_sources` takes these from a narrow matrix."""
        positions, rows = sorted({each.index for each in sources}), max(WIDE_CELLS_PER_CHUNK // self.width, 1)
        narrow = emit_chunked([self.input], rows, lambda chunk: self.compute(chunk[0]).take(positions))
        column = {index: i for i, index in enumerate(positions)}
        self._selections.append(KeyedTensor(narrow, {each: column[each.index] for each in sources}))

    def selection_of(self, sources: Sequence[Source]) -> KeyedTensor | None:
        return next((each for each in self._selections if each.position.keys() >= set(sources)), None)


def select_from_wide_matrices(graph: Graph, sources: Iterable[Source | EncodedStrings]) -> None:
    """`sources` are all that the trees of a model read, so that they share the work."""
    wide = [each for each in sources if isinstance(each, Source) and isinstance(each.tensor, WideMatrix)]
    for tensor, group in group_by(dict.fromkeys(wide), lambda each: cast(WideMatrix, each.tensor)).items():
        if tensor.width >= MIN_WIDE_COLUMNS and graph.target.subgraphs and not graph.is_read(tensor):
            tensor.select(group)


def tensor_of(source: Source) -> Value:
    """The IR knows a source's tensor only by a protocol, so that it need not import ONNX."""
    return source.tensor.emit_text() if isinstance(source.tensor, DeferredText) else cast(Value, source.tensor)


def emit_sources(sources: Iterable[Source | EncodedStrings]) -> list[KeyedTensor]:
    """One matrix for each dtype among the numeric sources, and one column of codes for each text source."""
    distinct = dict.fromkeys(sources)
    numeric = [source for source in distinct if isinstance(source, Source)]
    computed = {source: source.tensor for source in numeric if isinstance(source.tensor, Stackable)}
    parts = next(iter(computed.values())).emit_stacks(list(computed)) if computed else []
    stacked = {source for part in parts for source in part.position}
    by_tensor = group_by((source for source in numeric if source not in stacked), tensor_of)
    parts += [_holding(tensor, group) for tensor, group in by_tensor.items()]
    text = [source for source in distinct if isinstance(source, EncodedStrings)]
    codes = [KeyedTensor(emit_source_codes(source), {source: 0}) for source in text]
    return [*(emit_hstack(group) for group in group_by(parts, lambda part: part.value.dtype).values()), *codes]


def _holding(tensor: Value, sources: Sequence[Source]) -> KeyedTensor:
    selection = tensor.selection_of(sources) if isinstance(tensor, WideMatrix) else None
    return selection or KeyedTensor(tensor, {source: source.index for source in sources})


def source_width(sources: Iterable[Source | EncodedStrings]) -> int:
    """The total width of the tensors that `emit_sources` returns."""
    distinct = set(sources)
    by_tensor = group_by((source for source in distinct if isinstance(source, Source)), tensor_of)
    return sum(_holding(*each).value.width for each in by_tensor.items()) + sum(
        isinstance(source, EncodedStrings) for source in distinct
    )


def is_small_selection(n_selected: int, width: int) -> bool:
    """Whether gathering that many columns is cheaper than copying all."""
    return COLUMNS_COPIED_PER_COLUMN_GATHERED * n_selected <= width


def emit_selection(
    tensors: Sequence[KeyedTensor], sources: Iterable[Source | EncodedStrings], dtype: DType
) -> KeyedTensor:
    """A tensor of `dtype` that holds at least these sources."""
    wanted, parts = dict.fromkeys(sources), []
    for tensor in tensors:
        held = [source for source in wanted if source in tensor.position]
        if len(held) == len(wanted) and tensor.value.dtype == dtype:
            return tensor
        if held:
            is_small = is_small_selection(len(held), tensor.value.width)
            parts.append(KeyedTensor.of(tensor.take(held), held) if is_small else tensor)
    return emit_hstack_as(parts, dtype)


def emit_hstack_as(parts: Sequence[KeyedTensor], dtype: DType) -> KeyedTensor:
    """Concatenates parts of the same dtype first, so that each dtype needs only one Cast."""
    by_dtype = group_by(parts, lambda part: part.value.dtype)
    return emit_hstack([emit_hstack(group).cast(dtype) for group in by_dtype.values()])


def emit_source_columns(
    tensors: Sequence[KeyedTensor], sources: Sequence[Source | EncodedStrings], dtype: DType
) -> Value:
    """Exactly these sources, in this order."""
    return emit_selection(tensors, sources, dtype).take(sources)


def emit_source_codes(encoded: EncodedStrings) -> Value:
    if isinstance(encoded.source.tensor, DeferredText):
        return encoded.source.tensor.emit_codes(encoded.categories)
    text = tensor_of(encoded.source).take([encoded.source.index])
    codes = {**{each: i for i, each in enumerate(encoded.categories, 1)}, **encoded.aliases} or {"": 0}
    return text.graph.emit_string_lookup(text, list(codes), list(codes.values()), default=0)
