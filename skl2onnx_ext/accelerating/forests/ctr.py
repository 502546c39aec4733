"""Reads the nodes that compute CatBoost's CTR features, so that the forest's own call can look them up.

`ir.ctr.CtrTables` describes the lookup. Each element of a key is the hash of a category, which a table gives for the
category's code, or the bit `x > threshold`. The library gets the codes, and computes the bits itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from onnx import numpy_helper

from ...onnx_utils.builder import Value
from ...onnx_utils.protos import packed
from ...utils.arrays import I32, I64, Array, DType
from ..editor import Editor, attributes_of
from .calls import ExtraFeatures
from .columns import LOOKUPS, ColumnReader, Indicator, Lookup, Source, emit_sources, selection


@dataclass(frozen=True, eq=False)
class _Ctrs:
    #: The tensor of the elements, and as `[projections, terms]` the columns and the weights that make each key.
    elements: str
    columns: Array
    weights: Array
    keys: Array
    rows: Array
    projections: Array
    offsets: Array
    bins: Array


def emit_ctr_features(
    editor: Editor, sources: Sequence[Source], dtype: DType
) -> tuple[Value, dict[Source, int], ExtraFeatures] | None:
    """A matrix of the sources that are no CTRs, the feature of each source, and the CTRs. None if there are none."""
    read = ((name, _read(editor, name)) for name in dict.fromkeys(each.tensor for each in sources))
    name, ctrs = next((each for each in read if each[1]), ("", None))
    elements = ColumnReader(editor, LOOKUPS).columns(ctrs.elements) if ctrs else None
    if ctrs is None or elements is None:
        return None
    bits, lookups = dict[int, Indicator](), dict[int, Lookup]()
    for i in np.unique(ctrs.columns).tolist():
        each, own = elements[i], Source(ctrs.elements, i)
        if isinstance(each, Lookup):
            lookups[i] = each
        elif not isinstance(each, Indicator) or (each.outside, each.inside) != (0, 1):
            return None
        elif (
            each.test[1] == np.inf
            and not np.isnan(each.test[0])
            and editor.file.types[each.source.tensor].dtype == dtype
        ):
            bits[i] = each
        else:
            lookups[i] = Lookup(own, np.arange(2))
    if not lookups:
        return None
    codes, code_column = emit_sources(editor, [each.source for each in lookups.values()], I32)
    numerical = [*(each for each in sources if each.tensor != name), *(each.source for each in bits.values())]
    matrix, column = emit_sources(editor, numerical, dtype) if numerical else (codes.cast(dtype), {})
    column |= {each: matrix.width + each.position for each in sources if each.tensor == name}
    element = np.zeros(len(elements), I64)
    element[[*lookups, *bits]] = np.arange(len(lookups) + len(bits))
    attributes = {
        "n_code_columns": codes.width,
        "hash_columns": packed(np.array([code_column[each.source] for each in lookups.values()])),
        "hash_counts": packed(np.array([len(each.table) for each in lookups.values()])),
        "hash_values": numpy_helper.from_array(np.concatenate([each.table for each in lookups.values()]).astype(I64)),
        "bit_features": packed(np.array([column[each.source] for each in bits.values()], I64)),
        "bit_thresholds": numpy_helper.from_array(np.array([each.test[0] for each in bits.values()], dtype)),
        "n_terms": ctrs.weights.shape[1],
        "term_elements": packed(element[ctrs.columns]),
        "term_weights": numpy_helper.from_array(ctrs.weights),
        "keys": ctrs.keys,
        "key_rows": ctrs.rows,
        "ctr_projections": packed(ctrs.projections),
        "ctr_offsets": packed(ctrs.offsets),
        "ctr_bins": packed(ctrs.bins),
    }
    return matrix, column, ExtraFeatures("Ctr", codes, attributes, len(ctrs.offsets))


def _read(editor: Editor, name: str) -> _Ctrs | None:
    """The nodes of `feature_matrix._emit_ctr_bins`."""
    last = editor.match(name, "Cast", "Reshape", "GatherElements:1", "Reshape", "Add")
    rows, projections = selection(editor, last[-1].input[0]) if last else ("", None)
    first = editor.match(rows, "LabelEncoder", "Add", "Reshape", "MatMul", "Reshape", "Mul")
    if not last or not first:
        return None
    elements, columns = selection(editor, first[-1].input[0])
    bins, offsets, numbers, weights = (
        editor.constant(each) for each in (last[2].input[0], last[-1].input[1], first[1].input[1], first[-1].input[1])
    )
    if bins is None or offsets is None or numbers is None or weights is None:
        return None
    keys, key_rows = (np.array(attributes_of(first[0])[f"{each}_int64s"].ints, I64) for each in ("keys", "values"))
    columns = np.arange(weights.size) if columns is None else columns
    projections = np.arange(len(offsets)) if projections is None else projections
    terms = columns.reshape(len(numbers), -1), weights.reshape(len(numbers), -1)
    return _Ctrs(elements, *terms, keys, key_rows, projections, offsets, bins)
