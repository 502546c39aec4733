"""The dicts, sets and lists of traced code. A row's value can be a key in them, and a branch can decide their items."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from ..ir.conditions import possible_values
from ..ir.expressions.expr import EMPTY, FALSE, TRUE, Expr
from ..utils.arrays import I64
from .broadcasting import cell_of
from .cells import Cell, choose, has_placeholder, number
from .lookups import contains, look_up
from .paths import decide
from .proxies import Scalar, has_proxy
from .registry import RULES, rule
from .row_values import value_of
from .session import current, file_cannot_read_if, is_met_by_sample, note_absent


def key_cells(key: Any) -> list[Cell] | None:
    """None for a key that does not depend on the row."""
    parts = key if type(key) is tuple else (key,)
    depends_on_row = any(isinstance(each, Scalar) or has_placeholder(each) for each in parts)
    return list(map(cell_of, parts)) if depends_on_row else None


def is_among(keys: Iterable[Any], cells: Sequence[Cell]) -> bool:
    return decide(contains([key for key in keys if key is not None and key == key], cells))


def value_at(keys: Sequence[Any], values: Sequence[Any], cells: Sequence[Cell]) -> Any:
    """For a key that is known to be present. Values that are containers get a path each."""
    if all(map(pd.api.types.is_scalar, values)) and not any(each is None for each in values):
        first = next((each for each in values if not pd.isna(each)), np.nan)
        return value_of(look_up(keys, values, cells, default=first), not isinstance(first, np.generic))
    return next((value for key, value in zip(keys, values, strict=True) if is_among([key], cells)), values[0])


class Dict(dict[Any, Any]):
    default_factory: Any = None

    @staticmethod
    def of(pairs: Iterable[Any]) -> Dict:
        result = Dict()
        for key, value in pairs:
            dict.__setitem__(result, real_label(key, result) if isinstance(key, Scalar) else key, value)
        result.note_defaults_()
        return result

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(key) if (cells := key_cells(key)) is None else is_among(self, cells)

    def __getitem__(self, key: Any) -> Any:
        if (cells := key_cells(key)) is None:
            return super().__getitem__(key)
        return value_at(list(self), list(self.values()), cells) if is_among(self, cells) else self.__missing__(key)

    def __missing__(self, key: Any) -> Any:
        if self.default_factory is None:
            raise KeyError("a value of the data")
        return self.default_factory() if key_cells(key) else self.setdefault(key, self.default_factory())

    def __setitem__(self, key: Any, value: Any) -> None:
        if (cells := key_cells(key)) is None:
            super().__setitem__(key, value)
        elif all(map(_is_scalar, [value, *self.values()])) and is_among(self, cells):
            self.update({own: _where_equal(cells, own, value, old) for own, old in self.items()})
        else:
            super().__setitem__(real_label(key, self), value)

    def get(self, key: Any, default: Any = None) -> Any:
        """`codes.get(text, text)` would give each column a path for numbers and one for text, which no model takes.

        So a function's file takes only the kind that the sample has.
        """
        are_numbers = isinstance(default, Scalar) and all(isinstance(each, Real) for each in self.values())
        if key is default and are_numbers and default.cell_.is_text and current().function:
            is_known = contains(self, default.cells_)
            if (is_usual := is_met_by_sample(is_known)) != decide(is_known):
                file_cannot_read_if(TRUE, f"a text is {'not ' * is_usual}among the codes, unlike the sample's")
                raise LookupError("the row is rejected")
        return self[key] if self.__contains__(key) else default

    def keys(self) -> Any:
        return Set.of_keys(self)

    def copy(self) -> Any:
        return copy.copy(self)

    def update(self, *others: Any, **keywords: Any) -> None:
        super().update(*others, **keywords)
        if any(isinstance(each, Record) for each in others):
            self.note_defaults_()

    def note_defaults_(self) -> None:
        """If the record has been merged into it, other keys of the record would have replaced its constants."""
        record = state.record if (state := current().function) else {}
        if record and all(dict.get(self, key) is each for key, each in record.items()):
            note_absent(key for key, each in self.items() if not has_proxy(each))
            self.__class__ = Record


class Record(Dict):
    """The dict that a scoring function gets. It notes the keys that the code looks for and does not find."""

    def __contains__(self, key: Any) -> bool:
        if not (is_present := super().__contains__(key)):
            note_absent([key])
        return is_present


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Scalar) or pd.api.types.is_scalar(value)


def _where_equal(cells: Sequence[Cell], key: Any, new: Any, old: Any) -> Any:
    condition = may_equal(cells, key)
    return old if condition is FALSE else Scalar(choose(condition, cell_of(new), cell_of(old)))


def may_equal(cells: Sequence[Cell], key: Any) -> Expr:
    """Whether they equal the key. For text that starts or ends with a constant, most keys are ruled out at once."""
    start, *rest = joined_texts(cells[0].expr)
    if len(cells) > 1 or not rest or not isinstance(key, str):
        return contains([key], cells)
    parts = [start, *rest]
    prefix, suffix = (parts.pop(end).parameter if parts[end].is_constant else "" for end in (0, -1))
    if not key.startswith(prefix) or not key[len(prefix) :].endswith(suffix):
        return FALSE
    return reduce(Expr.__add__, parts).equals(key[len(prefix) :].removesuffix(suffix))


def joined_texts(expr: Expr) -> list[Expr]:
    """The parts of text that is not missing."""
    if expr.op == "where" and expr.operands[1] is EMPTY and expr.operands[2].op == "concat":
        expr = expr.operands[2]
    return [each for part in expr.operands for each in joined_texts(part)] if expr.op == "concat" else [expr]


def real_label(key: Any, known: Iterable[Any], with_labels: bool = True) -> Any:
    """A key or a column's name that the code computes from the row, as in `f"city_{city}"`.

    Each label that it could be, among `known` and the code's own, gets a path. All others share one name.
    """
    cells = key_cells(key) or []
    labels = possible_values(cells[0].expr) or dict.fromkeys(
        [*known, *(current().known_labels() if with_labels else ())]
    )
    found = (each for each in labels if (condition := may_equal(cells, each)) is not FALSE and decide(condition))
    return next(found, "<another label>")


class Set(set[Any]):
    _order: Sequence[Any] | None = None
    #: For those of its items that it has only in some rows: the condition. A use that needs to know gives each a path.
    optional_: Mapping[Any, Expr] = MappingProxyType({})

    def settle_(self) -> None:
        optional, self.optional_ = self.optional_, {}
        self.difference_update([item for item, condition in optional.items() if not decide(condition)])

    def copy(self) -> Set:
        result = Set(set.__iter__(self))
        vars(result).update(vars(self))
        return result

    def add(self, item: Any) -> None:
        if isinstance(item, Scalar) and possible_values(item.cell_.expr):
            item = real_label(item, ())
        super().add(item)
        self.optional_ = {key: condition for key, condition in self.optional_.items() if key != item}

    def difference(self, *others: Iterable[Any]) -> Set:
        """It may hold a row's value, as `set(column) - known` does."""
        known = List(each for other in others for each in other)
        return Set(each for each in self if each not in known) if has_proxy([*self]) else Set(super().difference(known))

    def issubset(self, other: Iterable[Any]) -> bool:
        return not self.difference(other)

    __sub__, __le__ = difference, issubset

    def count_(self) -> Scalar:
        counts = [each.cast(I64) for each in self.optional_.values()]
        return Scalar(number(reduce(Expr.__add__, counts) + (set.__len__(self) - len(counts))))

    @classmethod
    def of_keys(cls, mapping: Iterable[Any]) -> Set:
        """Like the keys of a dict, it keeps their order."""
        keys = cls(mapping)
        keys._order = list(mapping)
        return keys

    def __iter__(self) -> Any:
        self.settle_()
        return super().__iter__() if self._order is None else iter(self._order)

    def __contains__(self, key: Any) -> bool:
        if (cells := key_cells(key)) is not None:
            return is_among(self, cells)
        return super().__contains__(key) and decide(self.optional_.get(key, TRUE))


class List(list[Any]):
    #: If its length depends on the row, it holds as many items as it can have, and each use gives each length a path.
    length_: Expr | None = None
    #: See `Display`.
    is_display_ = False

    def settle_(self) -> None:
        if (length := self.length_) is not None:
            longest, self.length_ = super().__len__(), None
            del self[next((each for each in range(longest) if decide(length.equals(each))), longest) :]

    def copy(self) -> List:
        result = List(list.copy(self))
        vars(result).update(vars(self))
        return result

    def __contains__(self, key: Any) -> bool:
        if (cells := key_cells(key)) is None or has_proxy(self):
            return any(each is key or each == key for each in self)
        return (isinstance(key, Scalar) and any(each is None for each in self) and key.is_none_()) or is_among(
            self, cells
        )

    def __getitem__(self, key: Any) -> Any:
        self.settle_()
        found = item_at(self, key) if isinstance(key, Scalar) else super().__getitem__(key)
        return List(found) if isinstance(key, slice) else found

    def sort(self, **settings: Any) -> None:
        self[:] = RULES["sorted"].function(self, **settings)

    def index(self, key: Any, *bounds: Any) -> Any:
        if (cells := key_cells(key)) is None or has_proxy(self):
            return list(self).index(key, *bounds)
        if not is_among(self, cells):
            raise ValueError("a value of the data is not in the list")
        return value_at(self[::-1], range(len(self))[::-1], cells)


def _settling(method: Callable[..., Any]) -> Callable[..., Any]:
    def settled(*arguments: Any, **keywords: Any) -> Any:
        for each in arguments if method is not list.append else arguments[:1]:
            if isinstance(each, List) or (isinstance(each, Set) and each.optional_):
                each.settle_()
        return method(*arguments, **keywords)

    return settled


for _name in (
    *("append", "extend", "insert", "pop", "remove", "reverse", "count", "clear", "__iter__", "__reversed__"),
    *("__len__", "__setitem__", "__delitem__", "__add__", "__iadd__", "__eq__", "__ne__", "__repr__"),
):
    setattr(List, _name, _settling(getattr(list, _name)))
for _name in vars(set).keys() - vars(Set).keys() - (vars(object).keys() - {"__eq__", "__ne__"}) - {"__class_getitem__"}:
    setattr(Set, _name, _settling(getattr(set, _name)))


def item_at(items: Sequence[Any], position: Scalar) -> Any:
    positions = range(-len(items), len(items))
    if not is_among(positions, position.cells_):
        raise IndexError("index out of range")
    return value_at(positions, [*items, *items], position.cells_)


def hash_of(value: Scalar, candidates: Iterable[Any]) -> int:
    """For a dict or set that the code made itself. The value is decided to be one of the keys in reach, or none."""
    return id(value) if (found := one_of(value, candidates)) is None else hash(found)


@rule("value.find_in_")
def _find_in(value: Scalar, column: pd.Series) -> pd.Series:
    """For `table[table["city"] == city]`. Each value of the fixed column gets a path, with a real mask."""
    return column == one_of(value, column.tolist())


def one_of(value: Scalar, candidates: Iterable[Any]) -> Any:
    """Each candidate gets a path, by bisection. None on the path for all other values."""
    is_text = value.cell_.is_text
    own = [each for each in dict.fromkeys(candidates) if isinstance(each, str) == is_text and each == each]
    while own and is_among(own, value.cells_):
        if len(own) == 1:
            return own[0] if value == own[0] else None
        half = own[: len(own) // 2]
        own = half if is_among(half, value.cells_) else own[len(half) :]
    return None
