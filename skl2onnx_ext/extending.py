"""The extension API: three ways to add a class that has no converter. docs/extending.md shows each.

`cls` is the class, or its name as "package.Class", which needs no import. Subclasses are covered too, a later
registration replaces an earlier one, and a converter that is registered with skl2onnx wins over all three.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .errors import OptionError
from .frontend.registered.entries import encoder_entry, formula_entry, monotone_entry, trees_entry
from .frontend.registered.flat_trees import Tree, TreeEnsemble
from .registry.entry import Entry
from .registry.table import entries

__all__ = ["Tree", "TreeEnsemble", "register_elementwise", "register_encoder", "register_trees"]


def register_elementwise(
    cls: type | str,
    *,
    formula: Callable[[Any, Any], Any] | None = None,
    breakpoints: Callable[[Any], Iterable[float]] | None = None,
) -> None:
    """Registers a transformer whose result for a row depends on that row alone.

    `formula(step, X)` restates its `transform` in pandas or numpy. It is traced, and compared with `transform`.

    Without a formula, column `i` of the result must be a monotone function of column `i` of the input, between the
    values that `breakpoints(step)` returns. The export then only calls `transform`, whatever code that holds.
    """
    if formula is not None and breakpoints is not None:
        raise OptionError("Give either `formula` or `breakpoints`: the tracer finds the breakpoints of a formula.")
    entry = monotone_entry(breakpoints) if formula is None else formula_entry(formula)
    _register(cls, entry, formula=formula, breakpoints=breakpoints)


def register_encoder(cls: type | str, categories: Callable[[Any], Mapping[Any, Iterable[Any]]]) -> None:
    """Registers a transformer that maps each category of a column to one or more numbers.

    `categories(step)` returns the known categories of each encoded column, by its name, or by its position in an
    array. The export calls `transform` on those, on unseen values and on a missing one. Other columns pass through.
    """
    _register(cls, encoder_entry(categories), categories=categories)


def register_trees(cls: type | str, read: Callable[[Any], TreeEnsemble]) -> None:
    """Registers a model that predicts from a sum of trees. `read(model)` returns those of a fitted model."""
    _register(cls, trees_entry(read), read=read)


def _register(cls: type | str, entry: Entry, **functions: Any) -> None:
    if not isinstance(cls, type) and not (isinstance(cls, str) and cls.count(".") == 1):
        raise OptionError(f"Give a class, or its name as 'package.Class' without the modules between, not {cls!r}.")
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise OptionError(f"`{name}` must be a function that takes the fitted estimator, not {function!r}.")
    entries()[cls] = entry
