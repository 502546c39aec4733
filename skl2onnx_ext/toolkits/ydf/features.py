"""The input features of a YDF model, and how its `predict` converts each from a column."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import ColumnTypeError, UnsupportedModelError
from ...ir.categories import map_categories, read_categories
from ...ir.conditions import holds_no_value, input_of, is_infinite, is_whole
from ...ir.expressions.expr import Expr, where
from ...ir.forest import unreadable_model_error
from ...ir.missing_text import EMPTY_TEXT, MISSING
from ...ir.table import Column, Table
from ...lowering.features.materialize import emit_columns
from ...passes.folding.formulas import with_formula
from ...utils.arrays import BOOL, F32, F64, I32, OBJECT, Array
from .storage import StoredModel, messages

NUMERICAL, DISCRETIZED, BOOLEAN, CATEGORICAL = _KINDS = "NUMERICAL", "DISCRETIZED_NUMERICAL", "BOOLEAN", "CATEGORICAL"
#: The code of a category that is unseen or was too rare, and that of a missing one in a column of codes.
_UNSEEN, _MISSING_CODE = 0, -1
_MAX_CODES = 2**20
#: How far the value that stands for the first or the last bin lies from its boundary.
_BIN_MARGIN = np.float32(1)
_BOOLEANS = {"false": False, "true": True}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")

#: The position of each term's feature, and its weight.
Projection = tuple[tuple[int, float], ...]


@dataclass(frozen=True, eq=False)
class Feature:
    name: str
    kind: str
    #: What replaces a missing number, and a missing category.
    mean: float
    most_frequent: int
    n_categories: int
    #: The code of each category. None if the column holds the codes themselves.
    codes: Mapping[str, int] | None
    boundaries: Array
    #: Whether training got text or other objects.
    was_text: bool

    @property
    def _takes_codes(self) -> bool:
        return self.kind == CATEGORICAL and self.codes is None

    @property
    def _takes_booleans(self) -> bool:
        return bool(self.codes) and all(each in _BOOLEANS for each in self.codes or ())

    @property
    def takes_numbers(self) -> bool:
        """Whether each of its categories is an integer or a boolean."""
        return self._takes_booleans or all(map(_INTEGER.fullmatch, self.codes or ()))

    def convert(self, column: Column) -> Column:
        if self.kind == BOOLEAN and column.dtype != BOOL and not column.is_extension_dtype:
            raise self._type_error(column, "booleans")
        if self.kind != CATEGORICAL:
            return column.cast(F32)
        if self.codes is not None:
            return self._encode(column, self.codes)
        return map_categories(column.cast(F64), range(self.n_categories), range(self.n_categories), math.nan)

    def rejected_values(self, column: Column) -> Iterator[tuple[Column, Expr, str]]:
        """For `Ensemble.rejected_values`."""
        if self.kind == BOOLEAN:
            yield column, holds_no_value(column), "is missing"
        elif self._takes_codes:
            x = input_of(column.cast(F64))
            is_no_code = (x < _MISSING_CODE) | (x >= self.n_categories) | ~is_whole(x)
            yield column, is_no_code, f"is no code from {_MISSING_CODE} to {self.n_categories - 1}"
        elif self.kind == CATEGORICAL and (x := input_of(column)).dtype.kind == "f":
            yield column, ~x.is_nan() & (~is_whole(x) | is_infinite(x)), "is no whole number"

    def restored(self, values: Any) -> Any:
        """A CSV or a column with gaps holds integers and booleans as floats, which YDF does not take for categories."""
        if self._takes_codes:
            if not np.isin(values, np.arange(_MISSING_CODE, self.n_categories)).all():  # YDF would read past its tables
                raise ValueError(f"column {self.name!r} holds a value that is not one of its codes")
            return np.asarray(values).astype(I32)

        booleans = {0: False, 1: True} if self._takes_booleans else {}

        def exact(value: Any) -> Any:
            is_whole_float = isinstance(value, float) and value.is_integer()
            return booleans.get(value, int(value) if is_whole_float else value)

        return np.array([exact(each) for each in np.asarray(values).tolist()], OBJECT)

    def lowest_in_bins_from(self, first: int) -> float:
        """The threshold on the values that equals `bin >= first`.

        `predict` compares the middle of a value's bin with the boundary, and in float32 the two can be equal.
        """
        edges = self.boundaries
        if not 1 <= first <= len(edges):
            raise unreadable_model_error(f"a split tests a bin that column {self.name!r} does not have")
        with np.errstate(all="ignore"):
            below = edges[0] - _BIN_MARGIN if first == 1 else (edges[first - 2] + edges[first - 1]) / 2
        lowest = first - 1 if below >= edges[first - 1] else first
        return float(edges[lowest - 1]) if lowest else -math.inf

    def _encode(self, column: Column, codes: Mapping[str, int]) -> Column:
        """YDF looks up every value as text. Empty text is missing."""
        if column.is_text:
            column, keys = read_categories(column, list(codes), model_saw_missing=True)
            values = {**dict(zip(keys, codes.values(), strict=True)), **dict.fromkeys((*MISSING, EMPTY_TEXT), math.nan)}
            return map_categories(column, values, values.values(), _UNSEEN)
        if self._takes_booleans and column.dtype.kind in "iu":
            raise self._type_error(column, "booleans")
        is_plain_float = column.dtype.kind == "f" and column.categories is None and not column.is_extension_dtype
        if not self.takes_numbers or (is_plain_float and self.was_text and not self._takes_booleans):
            raise self._type_error(column, "categories", needs_text=True)
        column, keys = read_categories(column, [_BOOLEANS[each] if each in _BOOLEANS else int(each) for each in codes])
        return map_categories(column, [*keys, math.nan], [*codes.values(), math.nan], _UNSEEN)

    def _type_error(self, column: Column, fitted_on: str, needs_text: bool = False) -> ColumnTypeError:
        return ColumnTypeError(
            f"column {column.name!r} was fitted with {fitted_on}, but is given as {column.dtype}. "
            "Give the sample the dtypes of the training data.",
            column.name,
            needs_text=needs_text,
        )


def features_of(stored: StoredModel) -> dict[int, Feature]:
    """By their position in the data spec, which also lists the label and the weights."""
    positions, columns = stored.header.input_features, stored.data_spec.columns
    are_distinct = len(set(positions)) == len(positions) and len({each.name for each in columns}) == len(columns)
    if not (positions and are_distinct and all(0 <= i < len(columns) for i in positions)):
        raise unreadable_model_error("its features do not match its columns")
    _require_columns_in_range(stored.header, stored.data_spec)
    return {i: read_column(columns[i]) for i in positions}


def _require_columns_in_range(header: Any, data_spec: Any) -> None:
    """Those with a role, such as the label, and those that are the dimensions of one feature."""
    count = len(data_spec.columns)
    roles = [value for field, value in header.ListFields() if field.name.endswith("_col_idx")]
    has_label = header.label_col_idx >= 0 or header.name == "ISOLATION_FOREST"
    if not (has_label and all(-1 <= i < count for i in (*roles, header.weights.attribute_idx))):
        raise unreadable_model_error("its label, weights or groups are no column")
    groups = [range(each.begin_column_idx, each.begin_column_idx + each.size) for each in data_spec.unstackeds]
    dimensions = [i for i, each in enumerate(data_spec.columns) if each.is_unstacked]
    are_inside = all(0 <= each.start < each.stop <= count for each in groups)
    if not (are_inside and all(any(i in each for each in groups) for i in dimensions)):
        raise unreadable_model_error("a feature of several dimensions does not match its columns")


def read_column(spec: Any) -> Feature:
    kind = messages("dataset.data_spec").ColumnType.Name(spec.type)
    if kind not in _KINDS:
        raise UnsupportedModelError(
            f"column {spec.name!r} has the semantic {kind}. Refit it with only {', '.join(_KINDS)} features."
        )
    count, boundaries = spec.categorical.number_of_unique_values, np.array(spec.discretized_numerical.boundaries, F32)
    if kind == CATEGORICAL and not 0 <= spec.categorical.most_frequent_value < count <= _MAX_CODES:
        raise unreadable_model_error(f"column {spec.name!r} has {count} categories")
    if not (boundaries[1:] >= boundaries[:-1]).all():
        raise unreadable_model_error(f"the bins of column {spec.name!r} are out of order")
    codes = _codes(spec) if kind == CATEGORICAL and not spec.categorical.is_already_integerized else None
    was_text = spec.dtype == messages("dataset.data_spec").DTYPE_BYTES
    return Feature(
        spec.name, kind, spec.numerical.mean, spec.categorical.most_frequent_value, count, codes, boundaries, was_text
    )


def _codes(spec: Any) -> dict[str, int]:
    """Protobuf cannot read a map whose keys are not UTF-8, so YDF has a view of it as a list. No text equals those."""
    items = spec.categorical.InternalCategoricalSpecWithoutMap.FromString(spec.categorical.SerializeToString()).items
    codes, count = {item.key: item.value.index for item in items}, spec.categorical.number_of_unique_values
    if count > len(codes) + 1 or not all(0 <= code < count for code in codes.values()):  # "<OOD>" can have two codes
        raise unreadable_model_error(f"the categories of column {spec.name!r} do not match their number")
    texts = [key for key in sorted(codes) if key and key.decode(errors="ignore").encode() == key]
    return {key.decode(): codes[key] for key in texts if codes[key] != _UNSEEN}


def emit_projections(
    projections: Sequence[Projection], features: Sequence[Feature], columns: Sequence[Column]
) -> Table:
    """The weighted sums that oblique splits test. They are added in float32 from left to right, to YDF's last bit.

    All sums grow together, one term in each step. The projections must come longest first, so that those which are
    complete can be set aside from the end.
    """
    used = sorted({position for terms in projections for position, _ in terms})
    filled = [_filled(columns[i], features[i].mean) for i in used]
    x, complete = emit_columns(filled, F32), list[Any]()
    for step in range(len(projections[0])):
        positions, weights = zip(*(terms[step] for terms in projections if len(terms) > step), strict=True)
        term = x.take(np.searchsorted(used, positions)) * np.array(weights, F32)
        if not step:
            total = term
            continue
        if term.width < total.width:
            complete.insert(0, total.take(np.arange(term.width, total.width)))
        total = total.take(np.arange(term.width)) + term
    origins = ([columns[position] for position, _ in terms] for terms in projections)
    return Table.derived(x.graph.concat([total, *complete]), "projection", origins)


def _filled(column: Column, mean: float) -> Column:
    return with_formula(column, lambda x: where(x.is_nan(), mean, x))
