"""What each column of a feature matrix is, in terms of earlier tensors.

For onnxruntime's sake the exporter gives the trees negated copies of columns, fills NaN, and spreads a category over a
0/1 column for each set. The library is faster without all that. So these nodes are read backwards, one rule for each.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import onnx

from ...onnx_utils.builder import Value
from ...utils.arrays import F32, U8, Array, DType, astype_quiet, group_by
from ..editor import Editor, attributes_of

#: Up to this, a double tells all integers apart.
_MAX_EXACT_INTEGER = 2**53


class Source(NamedTuple):
    tensor: str
    position: int


@dataclass(frozen=True, eq=False)
class Signed:
    """The source itself or its negative, with `if_nan` in place of NaN."""

    source: Source
    is_negated: bool = False
    if_nan: float = np.nan

    @property
    def is_plain(self) -> bool:
        return not self.is_negated and np.isnan(self.if_nan)


@dataclass(frozen=True, eq=False)
class Indicator:
    """`inside` where the source is in a set, and else `outside`."""

    source: Source
    #: The set is `low < x <= high`, where a `low` of NaN is no limit. Or else the source is a position in this mask.
    test: tuple[float, float] | Array
    outside: float = 0
    inside: float = 1


@dataclass(frozen=True, eq=False)
class Lookup:
    """`table[source]`"""

    source: Source
    table: Array


Column = Signed | Indicator | Lookup
Columns = Sequence[Column]
Rule = Callable[["ColumnReader", onnx.NodeProto], Columns | None]


@dataclass(eq=False)
class ColumnReader:
    editor: Editor
    rules: Sequence[tuple[str, Rule]]
    _known: dict[str, Columns | None] = field(default_factory=dict)

    def columns(self, name: str) -> Columns | None:
        """None if the tensor's width is not known."""
        if name not in self._known:
            node = self.editor.producer(name)
            rules = (rule for op_type, rule in self.rules if self.editor.match(name, op_type))
            found = next(filter(None, (rule(self, node) for rule in rules)), None) if node else None
            width = self.editor.file.types[name].width if name in self.editor.file.types else None
            if found and width and len(found) != width:  # the node broadcasts
                found = None
            self._known[name] = found or (_own_columns(name, width) if width else None)
        return self._known[name]

    def sources(self, name: str, count: int = 1) -> list[Source] | None:
        """Of columns that are unchanged. A single one is repeated `count` times, as in broadcasting."""
        columns = self.columns(name) or ()
        if not columns or not all(isinstance(each, Signed) and each.is_plain for each in columns):
            return None
        return [each.source for each in columns] * (count if len(columns) == 1 else 1)

    def row(self, name: str, count: int = 1) -> list[float] | None:
        """A constant that is the same for every row."""
        values = self.editor.constant(name)
        if values is None or values.ndim > 1:
            return None
        if values.dtype.kind in "iu" and (abs(values.astype(float)) >= _MAX_EXACT_INTEGER).any():
            return None
        return list(values.ravel().tolist() * (count if values.size == 1 else 1))


def emit_sources(editor: Editor, sources: Sequence[Source], dtype: DType) -> tuple[Value, dict[Source, int]]:
    """A matrix with each of the sources once, and their positions in it."""
    parts, ordered = [], []
    for name, own in group_by(sorted(set(sources)), lambda each: each.tensor).items():
        tensor = editor.value(name)
        assert tensor is not None
        parts.append(tensor.take([each.position for each in own]).cast(dtype))
        ordered += own
    return editor.graph.concat(parts), {each: i for i, each in enumerate(ordered)}


def selection(editor: Editor, name: str) -> tuple[str, Array | None]:
    """The matrix and the positions if the tensor is the result of `Value.take`. Else itself and None."""
    for steps in (["Gather"], ["GatherElements:1", "Expand"]):
        nodes = editor.match(name, *steps)
        if nodes and "axis" in (attributes := attributes_of(nodes[0])) and attributes["axis"].i == 1:
            positions = editor.constant(nodes[-1].input[len(nodes) == 1])
            if positions is not None and positions.ndim == 1 and (positions >= 0).all():
                return nodes[0].input[0], positions
    return name, None


def _own_columns(name: str, width: int) -> list[Signed]:
    return [Signed(Source(name, i)) for i in range(width)]


def _concat(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    parts = [reader.columns(name) for name in node.input] if attributes_of(node)["axis"].i == 1 else [None]
    return [column for each in parts for column in each or ()] if all(parts) else None


def _take(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    name, positions = selection(reader.editor, node.output[0])
    columns = None if positions is None else reader.columns(name)
    return columns and [columns[i] for i in positions.tolist()] if positions is not None else None


def _cast(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(attributes_of(node)["to"].i)

    def cast(position: int, column: Column) -> Column:
        if isinstance(column, Indicator) and (column.outside, column.inside) == (0, 1):
            return column
        if isinstance(column, Indicator):
            outside, inside = astype_quiet([column.outside, column.inside], dtype).tolist()
            return replace(column, outside=outside, inside=inside)
        return Signed(Source(node.output[0], position))

    columns = reader.columns(node.input[0])
    return columns and [cast(*each) for each in enumerate(columns)]


def _negate(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    columns = reader.columns(node.input[0])
    return columns and [
        replace(each, outside=-each.outside, inside=-each.inside)
        if isinstance(each, Indicator)
        else Signed(each.source, not each.is_negated, -each.if_nan)
        for each in columns
        if not isinstance(each, Lookup)
    ]


def _filled(columns: Columns | None, values: Sequence[float] | None) -> Columns | None:
    def fill(column: Column, value: float) -> Column:
        if isinstance(column, Indicator):
            outside, inside = (value if np.isnan(each) else each for each in (column.outside, column.inside))
            return replace(column, outside=outside, inside=inside)
        return replace(column, if_nan=value) if isinstance(column, Signed) and np.isnan(column.if_nan) else column

    return (
        list(map(fill, columns, values if len(values) > 1 else [*values] * len(columns)))
        if columns and values
        else None
    )


def _imputer(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    attributes, found = attributes_of(node), reader.editor.file.types.get(node.input[0])
    replaced = attributes.get("replaced_value_float")
    if replaced is None or not np.isnan(replaced.f) or found is None or found.dtype != F32:
        return None
    return _filled(reader.columns(node.input[0]), attributes["imputed_value_floats"].floats[:])


def _where_nan(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    test = reader.editor.match(node.input[0], "IsNaN")
    is_fill = test and test[0].input[0] == node.input[2]
    return _filled(reader.columns(node.input[2]), reader.row(node.input[1])) if is_fill else None


def _where_inside(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    columns = reader.columns(node.input[0]) or ()
    inside, outside = (reader.row(name, len(columns)) or () for name in node.input[1:])
    indicators = [each for each in columns if isinstance(each, Indicator) and (each.outside, each.inside) == (0, 1)]
    if not len(columns) == len(indicators) == len(inside) == len(outside):
        return None
    return [
        Indicator(each.source, each.test, *values) for each, *values in zip(indicators, outside, inside, strict=True)
    ]


def _intervals(reader: ColumnReader, name: str, low: list[float] | None, high: list[float] | None) -> Columns | None:
    sources = reader.sources(name, len(low)) if low and high and len(low) == len(high) else None
    if not (sources and low and high and len(sources) == len(low)):
        return None
    return [Indicator(source, (a, b)) for source, a, b in zip(sources, low, high, strict=True)]


def _in_range(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    low, high = (
        reader.editor.match(node.input[0], "Not", "LessOrEqual"),
        reader.editor.match(node.input[1], "LessOrEqual"),
    )
    if not (low and high and low[1].input[0] == high[0].input[0]):
        return None
    return _intervals(reader, high[0].input[0], reader.row(low[1].input[1]), reader.row(high[0].input[1]))


def _equal(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    found = reader.editor.file.types.get(node.input[0])
    codes = reader.row(node.input[1]) if found and found.dtype.kind == "i" else None
    return _intervals(reader, node.input[0], codes and [each - 1 for each in codes], codes)


def _exceeds(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    x, cuts = node.input if node.op_type == "Greater" else node.input[::-1]
    low = reader.row(cuts)
    return _intervals(reader, x, low, low and [np.inf] * len(low))


def _table_parts(reader: ColumnReader, gather: onnx.NodeProto) -> list[tuple[Source, Array]] | None:
    """For a Gather from stacked tables, by codes to which the start of each table is added: each code and its table."""
    stacked, added = reader.editor.constant(gather.input[0]), reader.editor.match(gather.input[1], "Add")
    starts = (reader.row(added[0].input[1]) if added else None) or [0]
    sources = reader.sources(added[0].input[0] if added and len(starts) > 1 else gather.input[1])
    if stacked is None or not sources or "axis" in attributes_of(gather) or len(sources) != len(starts):
        return None
    is_stacked = starts[0] == 0 and (np.diff([*starts, len(stacked)]) > 0).all()
    return list(zip(sources, np.split(stacked, np.array(starts[1:], int)), strict=True)) if is_stacked else None


def _memberships(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    gather, shape = reader.editor.match(node.input[0], "Gather"), reader.row(node.input[1])
    parts = _table_parts(reader, gather[0]) if gather else None
    if not parts or (table := parts[0][1]).dtype != U8 or table.ndim != 2 or shape != [-1, len(parts) * table.shape[1]]:
        return None
    if any(table.max() > 1 for _, table in parts):
        return None
    earlier, indicators = ColumnReader(reader.editor, LOOKUPS), list[Column]()
    for source, masks in parts:
        code = (earlier.columns(source.tensor) or ())[source.position]
        if isinstance(code, Lookup) and 0 <= code.table.min() <= code.table.max() < len(masks):
            source, masks = code.source, masks[code.table]  # which saves the nodes of that lookup
        indicators += [Indicator(source, mask) for mask in masks.T]
    return indicators


def _lookups(reader: ColumnReader, node: onnx.NodeProto) -> Columns | None:
    parts = _table_parts(reader, node)
    return [Lookup(*each) for each in parts] if parts and parts[0][1].ndim == 1 else None


#: The rules that only join columns, and those that also select some.
JOINS: list[tuple[str, Rule]] = [("Identity", lambda reader, node: reader.columns(node.input[0])), ("Concat", _concat)]
MOVES: list[tuple[str, Rule]] = [*JOINS, ("Gather", _take), ("GatherElements", _take)]
_TESTS: list[tuple[str, Rule]] = [("Cast", _cast), ("And", _in_range), ("Equal", _equal), ("Where", _where_inside)]
#: The rules that find `Signed` columns; those and indicators; and indicators and lookups.
SIGNS: list[tuple[str, Rule]] = [*MOVES, ("Neg", _negate), ("Imputer", _imputer), ("Where", _where_nan)]
SETS: list[tuple[str, Rule]] = [*SIGNS, *_TESTS, ("Reshape", _memberships)]
LOOKUPS: list[tuple[str, Rule]] = [*MOVES, *_TESTS, ("Less", _exceeds), ("Greater", _exceeds), ("Gather", _lookups)]
