"""Computes from the matrix what the model's nodes read, in few nodes: those decide the latency of a single row.

    Concat(a, b, c)                                   ->  Gather(X, [0, 1, 2])
    Concat(Equal(lookup(d), 7), Equal(lookup(e), 2))  ->  Equal(Gather(X, [3, 4]), their codes)
    any other lookup                                  ->  a table over the codes

A value that only a branch of an If reads is computed in that branch.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import onnx
from onnx import numpy_helper

from ...onnx_utils.builder import Value
from ...onnx_utils.protos import names_read_by, subgraphs
from ...utils.arrays import BOOL, I32, I64, Array, DType, group_by, offsets
from .text_lookups import TextLookup

#: Takes the place of NaN where codes are compared. No category has it.
_MISSING_CODE = -0.5


class _Kind(Enum):
    NUMBERS = auto()
    LOOKUPS = auto()
    INDICATORS = auto()


@dataclass(frozen=True)
class _Slice:
    kind: _Kind
    dtype: DType
    #: Columns of the matrix, or for `LOOKUPS` the numbers of those.
    columns: Sequence[int]
    #: For `INDICATORS`: the code with which each column is compared.
    codes: Sequence[float] = ()
    is_vector: bool = False


class MatrixReader:
    def __init__(self, matrix: Value, lookups: Sequence[TextLookup], categories: Mapping[int, Sequence[str]]) -> None:
        """`categories` has the text of each code, by column."""
        self._matrix, self._lookups, self._categories = matrix, lookups, categories
        self._constants = {tensor.name: tensor for tensor in matrix.graph.initializers}
        self._slices = {each.output: _Slice(_Kind.LOOKUPS, I64, [i]) for i, each in enumerate(lookups)}

    def add_input(self, value: Value, columns: Sequence[int], is_vector: bool) -> None:
        self._slices[value.name] = _Slice(_Kind.NUMBERS, value.dtype, columns, is_vector=is_vector)

    def rewrite(
        self, nodes: Sequence[onnx.NodeProto], outputs: Collection[str] = (), known: Collection[str] = ()
    ) -> list[onnx.NodeProto]:
        """The nodes of a graph with these `outputs`. A graph around it has computed the names that are `known`."""
        kept = []
        for node in nodes:
            if node.output[0] not in outputs and (found := self._as_slice(node)):
                self._slices[node.output[0]] = found
            else:
                kept.append(node)
        read = {name for node in kept for name in (node.input if node.op_type == "If" else names_read_by(node))}
        needed = [name for name in self._slices if (name in read or name in outputs) and name not in known]
        with self._matrix.graph.isolated_scope() as ahead:
            for name in needed:
                self._matrix.graph.alias(self._emit(self._slices[name]), name)
        return [*ahead, *(self._rewrite_if(node, {*known, *needed}) if node.op_type == "If" else node for node in kept)]

    def _rewrite_if(self, node: onnx.NodeProto, known: Collection[str]) -> onnx.NodeProto:
        node = copy.deepcopy(node)
        for branch in subgraphs(node):
            nodes = self.rewrite(copy.deepcopy(list(branch.node)), {each.name for each in branch.output}, known)
            del branch.node[:]
            branch.node.extend(nodes)
        return node

    def _as_slice(self, node: onnx.NodeProto) -> _Slice | None:
        parts = [self._slices[name] for name in node.input if name in self._slices]
        if node.op_type == "Concat" and node.attribute[0].i == 1 and len(parts) == len(node.input):
            columns, codes = [i for each in parts for i in each.columns], [c for each in parts for c in each.codes]
            return replace(parts[0], columns=columns, codes=codes) if len({each.kind for each in parts}) == 1 else None
        if node.op_type == "Equal" and parts and node.input[1] in self._constants:
            return self._as_indicators(parts[0], numpy_helper.to_array(self._constants[node.input[1]]))
        return None

    def _as_indicators(self, part: _Slice, wanted: Array) -> _Slice | None:
        """None unless `part` is one lookup, which gives each wanted value for exactly one text."""
        if part.kind is not _Kind.LOOKUPS or len(part.columns) > 1 or wanted.ndim > 1:
            return None
        lookup, values = self._lookups[part.columns[0]], wanted.ravel().tolist()
        texts = group_by(lookup.values, lookup.values.__getitem__)
        if any(value == lookup.default or len(texts.get(value, ())) != 1 for value in values):
            return None
        code = {"": _MISSING_CODE, **{text: i for i, text in enumerate(self._categories[lookup.column])}}
        return _Slice(_Kind.INDICATORS, BOOL, [lookup.column] * len(values), [code[texts[each][0]] for each in values])

    def _emit(self, part: _Slice) -> Value:
        x = self._emit_lookups() if part.kind is _Kind.LOOKUPS else self._matrix
        if part.kind is _Kind.INDICATORS:
            x = x.graph.where(x.emit("IsNaN"), _MISSING_CODE, x) if _MISSING_CODE in part.codes else x
            return x.take(part.columns).equal(np.array(part.codes))
        x = x.take(part.columns).cast(part.dtype)
        return x.reshape(-1) if part.is_vector else x

    def _emit_lookups(self) -> Value:
        """`[rows, lookups]`. Each has entries for a code below its range, for each code, for one above, and for NaN."""
        graph, codes = self._matrix.graph, self._matrix.take([each.column for each in self._lookups])
        counts, entries = np.array([len(self._categories[each.column]) for each in self._lookups]), []
        for each in self._lookups:
            known = [each.values.get(text, each.default) for text in self._categories[each.column]]
            entries += [each.default, *known, each.default, each.values.get("", each.default)]
        clipped = graph.emit("Min", graph.emit("Max", codes, -1), counts)
        index = graph.where(codes.emit("IsNaN"), counts + 1, clipped).cast(I32) + (offsets(counts + 3) + 1)
        is_small = min(entries) >= 0 and max(entries) < 2**31
        table = graph.indices(entries).cast(I64) if is_small else graph.constant(entries, I64)
        return graph.emit("Gather", table, index, width=len(self._lookups))
