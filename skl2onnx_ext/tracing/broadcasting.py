"""Lines up the operands of an elementwise operation, as pandas does by label and numpy by shape."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..ir.expressions.expr import TRUE, Expr
from ..utils.arrays import OBJECT
from ..utils.arrays import Array as RealArray
from .casts import astype
from .cells import TEXT_DTYPE, Cell, choose, example_of, literal
from .cross_row import READS_OTHER_ROWS
from .proxies import ONE_ROW, Array, ColumnIndex, Frame, Proxy, Row, Rows, Scalar, Series, has_proxy
from .registry import Display
from .session import current, on_rows, refuse

#: Each becomes a node of the file.
_MAX_FIXED_VALUES = 5000


def elementwise(function: Callable[..., Cell], *operands: Any, along_rows: bool = False, within: bool = False) -> Any:
    """Applies `function` to the cells of each column. The result is a proxy like the widest operand.

    `along_rows` pairs a series with every column of a frame. `within` lets the later operands have more rows.
    """
    operands = tuple(_as_proxy(each) for each in operands)
    if all(isinstance(each, Scalar) for each in operands if isinstance(each, Proxy)) and any(map(_is_fixed, operands)):
        if any(_is_fixed(each) and each.size > _MAX_FIXED_VALUES for each in operands):
            refuse("a value is combined with each of very many fixed ones", "For a rank, use `np.searchsorted`.")
        operands = tuple(as_array(each) if isinstance(each, Scalar) else each for each in operands)
    proxies = [each for each in operands if isinstance(each, Proxy)]
    widest_first = (Frame, Row, Series, Array, Scalar, Proxy)
    leader = next(each for kind in widest_first for each in proxies if isinstance(each, kind))
    rows = common_rows(proxies, within)
    with on_rows(rows.mask):
        if isinstance(leader, Array):
            slots, axis, columns = _broadcast(operands)
            return Array.of(list(map(function, *columns)), slots, axis, rows)
        columns = [cells_like(leader, each, along_rows) for each in operands]
        result = leader.with_cells_(
            [_keeping_open_columns(function, each) for each in zip(*columns, strict=True)], rows
        )
    if isinstance(result, Scalar):
        result.is_python_ = all(each.is_python_ for each in proxies)
    elif isinstance(result, Series) and any(isinstance(each, Series) and each.name != result.name for each in proxies):
        result.name = None
    return result


def _keeping_open_columns(function: Callable[..., Cell], cells: Sequence[Cell]) -> Cell:
    """The columns that only some batches have get the function when they are asked for."""
    first, *others = cells
    if (resolve := first.open_columns) is None:
        return function(*cells)
    return replace(first, open_columns=lambda label: (found := resolve(label)) and function(found, *others))


def _is_fixed(value: Any) -> bool:
    return isinstance(value, np.ndarray | pd.Index) and value.ndim > 0


def _as_proxy(value: Any) -> Any:
    holds_data = isinstance(value, list) and (is_row_list(value) or has_proxy(value))
    return as_array(value) if holds_data else value


def is_row_list(value: Any) -> bool:
    """Whether it is a list that a loop over the rows has filled."""
    if not isinstance(value, list) or list.__len__(value) != 1 or not current().has_iterated or current().apply_depth:
        return False
    is_display = isinstance(value, Display) or getattr(value, "is_display_", False)
    return not is_display and not (isinstance(value[0], Series | Array | Frame) and not value[0].rows_.is_single)


def common_rows(proxies: Iterable[Proxy], within: bool = False) -> Rows:
    proxies = list(proxies)
    if len({each.rows_.is_single for each in proxies}) > 1:
        refuse(f"one row's value is combined with a whole column, which {READS_OTHER_ROWS[0]}", READS_OTHER_ROWS[1])
    first = proxies[0].rows_
    for each in proxies[1:]:
        require_same_index(first, each.rows_)
        if each.rows_.mask is not first.mask and not (within and each.rows_.mask is TRUE):
            refuse("two different selections of rows are combined", "Use `np.where`, or the same mask on both sides.")
        first = replace(first, index=first.index or each.rows_.index)
    return first


def require_same_index(a: Rows, b: Rows) -> None:
    if a.index and b.index and a.index != b.index and ColumnIndex in (type(a.index), type(b.index)):
        refuse("data whose index is made of a column is aligned with another index", "Use `to_numpy()` on one side.")
    if a.index and b.index and a.index != b.index and not (current().has_default_index or a.is_single):
        refuse(
            "data with a new index 0, 1, 2... is aligned with the input's own index, which mixes up the rows",
            "Pass `index=X.index` where the new frame or series is made.",
        )


def cells_like(leader: Proxy, value: Any, along_rows: bool) -> list[Cell]:
    """A cell of `value` for each of the leader's."""
    width = len(leader.cells_)
    labels = (leader.frame_ if isinstance(leader, Row) else leader).labels_ if isinstance(leader, Frame | Row) else None
    if isinstance(value, Frame | Row):
        other = value.frame_ if isinstance(value, Row) else value
        if other.labels_ == labels:
            return other.cells_
        if labels is None or set(labels) != set(other.labels_):
            refuse("two frames with different columns are combined", "Select the same columns from both.")
        return [other.columns_[other.labels_.index(label)] for label in labels]
    if isinstance(value, Proxy):
        if isinstance(value, Array) and value.slots_.ndim > 1:
            fits = labels is not None and not value.axis_
        else:
            fits = labels is None or along_rows or value.rows_.is_single
        if not fits or len(value.cells_) not in (1, width):
            refuse("the rows of one operand are matched with the columns of another", "Check the axis or the shapes.")
        return value.cells_ * (width // len(value.cells_))
    if not np.ndim(value) and not isinstance(value, dict):
        return [literal(value.item() if isinstance(value, np.number) and value.dtype.kind != "m" else value)] * width
    if labels is None and not (leader.rows_.is_single and np.size(value) == 1):
        refuse(f"a column is combined with a fixed list of values, which {READS_OTHER_ROWS[0]}", "Use `map`.")
    if isinstance(value, pd.Series | dict) and labels is not None:
        return [_typed_literal(value.get(label, np.nan)) for label in labels]
    return [_typed_literal(each) for each in np.broadcast_to(np.asarray(value), (1, width))[0]]


def _typed_literal(value: Any) -> Cell:
    """An item of an array, which keeps its dtype in arithmetic."""
    cell = literal(value)
    return replace(cell, literal=None) if isinstance(value, np.number) else cell


def _broadcast(operands: Sequence[Any]) -> tuple[tuple[int, ...], int | None, list[list[Cell]]]:
    """The shape of the result, its axis of rows, and the cells of each operand in that shape."""
    arrays = [each for each in operands if isinstance(each, Array)]
    grids = [_grid_of(each) for each in operands]
    shape = np.broadcast_shapes(*(each.shape for each in grids))
    axes = {each.axis_ + len(shape) - each.slots_.ndim for each in arrays if each.axis_ is not None}
    if len(axes) > 1 or (axes and shape[min(axes)] > 1):
        refuse(f"the shapes pair each row with others, which {READS_OTHER_ROWS[0]}", "Check the axes of the operands.")
    return shape, min(axes, default=None), [list(np.broadcast_to(each, shape).flat) for each in grids]


def _grid_of(value: Any) -> RealArray:
    if isinstance(value, Array | Scalar):
        cells, shape = value.cells_, value.slots_.shape if isinstance(value, Array) else ()
    elif np.ndim(value):
        cells, shape = [_typed_literal(each) for each in np.asarray(value).flat], np.shape(value)
    else:
        cells, shape = [literal(value)], ()
    return np.array(cells, OBJECT).reshape(shape)


def as_array(value: Any) -> Array:
    """As `np.asarray`."""
    if isinstance(value, Array):
        return value
    if isinstance(value, Series | Frame):
        sizes = (1,) if isinstance(value, Series) else (1, len(value.cells_))
        return Array.of(with_common_dtype(value.cells_, is_pandas=True), sizes, rows=value.rows_)
    cells, shape, axis, rows = _nested(value[0] if is_row_list(value) else value)
    if is_row_list(value):
        shape, axis, rows = (1, *shape), 0, Rows()
    return Array.of(with_common_dtype(cells, is_pandas=isinstance(value, Row)), shape, axis, rows)


def _nested(value: Any) -> tuple[list[Cell], tuple[int, ...], int | None, Rows]:
    """The cells, the shape, the axis of rows and the rows, of a value or of lists within lists."""
    if isinstance(value, Scalar | Row):
        return value.cells_, () if isinstance(value, Scalar) else (len(value.cells_),), None, ONE_ROW
    if isinstance(value, Proxy) or is_row_list(value):
        array = as_array(value)
        return array.cells_, array.slots_.shape, array.axis_, array.rows_
    if not isinstance(value, list | tuple):
        grid = _grid_of(value)
        return list(grid.flat), grid.shape, None, ONE_ROW
    parts = [_nested(each) for each in value]
    if len({(shape, axis) for _, shape, axis, _ in parts}) > 1:
        raise ValueError("the arrays have different shapes")
    if not parts:
        return [], (0,), None, ONE_ROW
    _, shape, axis, _ = parts[0]
    rows = common_rows(Array.of([], (0,), rows=each[3]) for each in parts)
    return [cell for each in parts for cell in each[0]], (len(parts), *shape), None if axis is None else axis + 1, rows


def with_common_dtype(cells: Sequence[Cell], is_pandas: bool = False) -> list[Cell]:
    """In the dtype of an array that holds them all. pandas makes objects of booleans beside numbers."""
    distinct = list({str(each.dtype): each for each in cells}.values())
    dtypes = [
        each.dtype if isinstance(each.dtype, np.dtype) else example_of(each).to_numpy().dtype for each in distinct
    ]
    if is_pandas and len(distinct) > 1:
        dtype = pd.DataFrame(dict(enumerate(map(example_of, distinct)))).to_numpy().dtype
    else:
        dtype = dtypes[0] if any(each.is_temporal for each in distinct) else np.result_type(bool, *dtypes)

    def converted(cell: Cell) -> Cell:
        if cell.is_temporal or (cell.is_widened and dtype.kind in "iub"):
            return cell.with_dtype(cell.dtype if cell.is_temporal else dtype)
        return cell if cell.dtype == dtype and cell.literal is None else astype(cell, dtype, is_pandas=False)

    return [converted(each) for each in cells]


def cell_of(value: Any) -> Cell:
    """Of a single value."""
    if isinstance(value, Array) and value.rows_.is_single and len(value.cells_) == 1:
        return value.cells_[0]
    return value.cell_ if isinstance(value, Scalar) else literal(value)


def as_column(value: Any) -> Cell:
    """Of a single value that becomes a column."""
    cell = replace(cell_of(value), literal=None)
    return cell.with_dtype(TEXT_DTYPE) if cell.is_text and not cell.alternative and not cell.parts else cell


def join_results(condition: Expr, yes: Any, no: Any) -> Any:
    """Merges what two paths through the code have returned."""
    if isinstance(yes, list | tuple) and isinstance(no, list | tuple) and len(yes) == len(no):
        return [join_results(condition, a, b) for a, b in zip(yes, no, strict=True)]
    if isinstance(yes, dict) and isinstance(no, dict) and list(yes) == list(no):
        return {key: join_results(condition, yes[key], no[key]) for key in yes}
    if not any(isinstance(each, Proxy) and not isinstance(each, Scalar) for each in (yes, no)):
        return Scalar(choose(condition, cell_of(yes), cell_of(no)))
    proxies = [each.frame_ if isinstance(each, Row) else each for each in (yes, no) if isinstance(each, Proxy)]
    shapes = [(type(each), len(each.cells_), each.labels_ if isinstance(each, Frame) else None) for each in proxies]
    if len(shapes) < 2 or shapes[0] != shapes[1] or yes.rows_.mask is not no.rows_.mask:
        refuse("the columns or rows of the result depend on the values in the data", "Return the same on every path.")
    return yes.with_cells_([joined_cell(condition, *pair) for pair in zip(yes.cells_, no.cells_, strict=True)])


def joined_cell(condition: Expr, a: Cell, b: Cell) -> Cell:
    is_same = a.expr is b.expr and a.missing is b.missing
    return a if is_same else choose(condition, a, b, a.dtype if str(a.dtype) == str(b.dtype) else None)
