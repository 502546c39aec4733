"""Reads a model through its library's record, parsing it only once."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ..errors import ExportError, short_message
from ..ir.ensemble import Ensemble
from ..ir.forest import unreadable_model_error
from ..ir.table import Table
from ..registry.toolkit import ParsedModel, TreeToolkit

#: By the model's id. An entry keeps its model alive, so that the id is not reused.
_parsed: ContextVar[dict[int, tuple[Any, ParsedModel]] | None] = ContextVar("parsed", default=None)


@contextmanager
def parse_once() -> Iterator[None]:
    """Within this block each model is parsed at most once. Nested blocks share the outermost cache.

    The cache ends with the block, because the user may refit a model between two calls. It is a context variable
    because skl2onnx stands between our callers and our converters, and passes nothing of ours along.
    """
    outer = _parsed.get()
    token = _parsed.set({} if outer is None else outer)
    try:
        yield
    finally:
        _parsed.reset(token)


def parse(toolkit: TreeToolkit, model: Any) -> ParsedModel:
    cache = _parsed.get()
    if cache is not None and id(model) in cache:
        return cache[id(model)][1]
    with _as_export_errors():
        parsed = toolkit.parse(model)
    if cache is not None:
        cache[id(model)] = model, parsed
    return parsed


def read(toolkit: TreeToolkit, model: Any, table: Table) -> Ensemble:
    """The model's trees, reading the columns of `table`."""
    with _as_export_errors():
        return parse(toolkit, model).bind(table)


@contextmanager
def _as_export_errors() -> Iterator[None]:
    try:
        yield
    except ExportError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise unreadable_model_error(f"{type(error).__name__}: {short_message(error)}") from error
