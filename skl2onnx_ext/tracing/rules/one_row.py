"""Frames, series and arrays that belong to one row, as in `model.predict(np.array([[a, b]]))[0]`.

Such an array has a real shape, so it can be indexed and looped over. Most rules serve it as they are.
"""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ...ir.expressions.expr import Expr
from ...utils.arrays import BOOL, I64, OBJECT
from ..broadcasting import as_array, cell_of, elementwise
from ..casts import astype
from ..cells import Cell, choose, number
from ..paths import decide
from ..proxies import ONE_ROW, Array, Frame, Proxy, Row, Scalar, Transposed, has_proxy
from ..registry import RULES, attribute, call, of_pandas, rule
from ..row_values import item_of, row_of
from ..session import refuse
from .arrays import rearranged
from .common import change_in_place, returned

for_one_row = partial(rule, for_one_row=True)


def _position(index: Cell, length: int) -> Expr:
    position = index.expr.cast(I64)
    if not decide((position >= -length) & (position < length)):
        raise IndexError("an index is out of bounds")
    return position.apply("remainder", length)


def _chosen(options: list[Cell], position: Expr) -> Cell:
    chosen = options[-1]
    for i, option in reversed(list(enumerate(options[:-1]))):
        chosen = choose(position.equals(i), option, chosen, option.dtype)
    return chosen


def _split(key: Any) -> tuple[tuple[Any, ...], int, Any]:
    """For a key with one part that depends on the row: the key with `:` in its place, that axis, and the part."""
    parts = list(key) if isinstance(key, tuple) else [key]
    (at, *others) = [i for i, each in enumerate(parts) if has_proxy(each)]
    if others or not all(isinstance(each, int | np.integer | slice) for each in parts[:at]):
        refuse("an array is indexed by the data on several axes", "Index one axis at a time.")
    axis = sum(isinstance(each, slice) for each in parts[:at])
    return (*parts[:at], slice(None), *parts[at + 1 :]), axis, parts[at]


def _is_mask(key: Any) -> bool:
    return isinstance(key, Array) and key.cells_[0].number_dtype == BOOL


def _decided(mask: Array) -> Any:
    return np.array([decide(each.expr) for each in mask.cells_]).reshape(mask.slots_.shape)


@for_one_row("ndarray.__getitem__", "sparse.__getitem__")
def get_item(X: Array, key: Any) -> Any:
    if _is_mask(key):
        key = _decided(key)
    if not has_proxy(key):
        return rearranged(lambda positions: positions[key], X)
    fixed, axis, index = _split(key)
    slots, index = np.moveaxis(X.slots_[fixed], axis, -1), as_array(index)
    positions = [_position(each, slots.shape[-1]) for each in index.cells_]
    options = [[X.store_[i] for i in each] for each in slots.reshape(-1, slots.shape[-1])]
    cells = [_chosen(each, position) for each in options for position in positions]
    found = Array.of(cells, (*slots.shape[:-1], *index.slots_.shape), rows=X.rows_)
    return found if found.slots_.ndim else item_of(cells[0])


@for_one_row("ndarray.__setitem__")
def set_item(X: Array, key: Any, value: Any) -> None:
    def stored(old: Cell, is_chosen: Cell, new: Cell) -> Cell:
        new = new.with_dtype(OBJECT) if old.dtype == OBJECT else astype(new, old.dtype, is_pandas=False)
        return replace(choose(is_chosen.expr, new, old, old.dtype), literal=None)

    is_chosen: Any = True
    if _is_mask(key) and np.ndim(value.example_() if isinstance(value, Proxy) else value):
        key = _decided(key)
    elif _is_mask(key):
        key, is_chosen = ..., key
    elif has_proxy(key):
        key, axis, index = _split(key)
        shape = X.slots_[key].shape
        positions = [_position(each, shape[axis]) for each in as_array(index).cells_]
        cells = [number(reduce(Expr.__or__, [each.equals(i) for each in positions])) for i in range(shape[axis])]
        is_chosen = Array.of(cells, (-1, *[1] * (len(shape) - axis - 1)), rows=X.rows_)
    target = Array(X.store_, np.asarray(X.slots_[key]), rows=X.rows_)
    change_in_place(target, elementwise(stored, target, is_chosen, as_array(value) if has_proxy(value) else value))


@for_one_row("ndarray.item", "Series.item")
def item(X: Any, position: int | None = None) -> Any:
    if position is None and len(X.cells_) != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return item_of(X.cells_[position or 0], is_python=True)


@for_one_row("ndarray.tolist")
def to_list(X: Array) -> Any:
    if X.slots_.ndim > 1:
        return [to_list(each) for each in X]
    return [item_of(each, is_python=True) for each in X.cells_] if X.slots_.ndim else item(X)


def _of_only_value(name: str, X: Proxy, *arguments: Any) -> Any:
    if len(X.cells_) != 1:
        raise TypeError("only an array of size 1 can be converted to a Python scalar")
    return call(name, Scalar(cell_of(as_array(X)), is_python=False), *arguments)


for _name in ("float", "int"):
    for_one_row(_name)(partial(_of_only_value, _name))
for_one_row("ndarray.__iter__")(lambda X: [X[i] for i in range(len(X.slots_))])
for_one_row("ndarray.__contains__")(lambda X, value: (value == X).any())
for_one_row("ndarray.size", *of_pandas("size"), is_attribute=True)(lambda X: len(X.cells_))
for_one_row("numpy.size")(lambda X: len(X.cells_))
for_one_row("Series.unique")(as_array)
for_one_row("Series.mode")(lambda X: X.dropna())
for_one_row(*of_pandas("head", "tail"))(lambda X, n=5: X)


@for_one_row(*of_pandas("drop_duplicates", "sort_values"))
def _unchanged(X: Any, *arguments: Any, inplace: bool = False, **keywords: Any) -> Any:
    return returned(X, X.copy(), inplace)


@for_one_row(*of_pandas("dropna"))
def dropna(X: Any, *, subset: Any = None, inplace: bool = False) -> Any:
    """Code cannot go on with an empty frame for long, so the row is rejected."""
    cells = X.cells_ if subset is None else X[subset].cells_
    if decide(reduce(Expr.__or__, [each.is_missing for each in cells])):
        raise ValueError("the row is dropped")
    return returned(X, X.copy(), inplace)


@for_one_row("DataFrame.fillna")
def fillna(X: Frame, value: Any = None, **keywords: Any) -> Any:
    return RULES["DataFrame.fillna"].function(X, value.to_dict() if isinstance(value, Row) else value, **keywords)


for_one_row("DataFrame.T", is_attribute=True)(Transposed)
for_one_row("DataFrame.transpose")(lambda X: Transposed(X))
rule("row.to_frame")(lambda row, name=0: Transposed(Frame(row.frame_.labels_, row.cells_, ONE_ROW), name))
attribute("transposed.T")(lambda X: X.frame_)
rule("transposed.transpose")(lambda X: X.frame_)
rule("transposed.__getitem__")(lambda X, label: {X.label_: row_of(X.frame_)}[label])
rule("transposed.to_dict")(lambda X: {X.label_: row_of(X.frame_).to_dict()})
for_one_row("numpy.insert")(lambda X, at, values: np.concatenate([X[:at], np.atleast_1d(values), X[at:]]))
