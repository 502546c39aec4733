"""Whether a client can tell a rejected row from the results of a scoring function."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...errors import OptionError
from ...ir.conditions import possible_values
from ...ir.expressions.expr import Expr, evaluator, in_order
from ...onnx_utils.rejections import CANNOT_SHOW
from ...tracing.cells import Cell
from ...utils.arrays import OBJECT
from ..context import Context


def shows_rejections(context: Context, results: Sequence[Cell]) -> bool:
    """Such a row gets False and empty text, which may be answers too. If that is all, `on_invalid="nan"` is refused."""
    shows = any(_is_never_empty(each.expr) if each.is_text else each.expr.dtype.kind != "b" for each in results)
    if not shows and context.node.options.get("on_invalid") == "nan":
        raise OptionError(CANNOT_SHOW)
    return shows


def _is_never_empty(text: Expr) -> bool:
    found, labels = set[Expr](), {each: classes for each in in_order([text]) if (classes := _classes_of(each))}
    for each in (each for each in in_order([text]) if each.dtype == OBJECT):
        is_filled = each.op in ("fixed_point", "to_text") or "" not in _values_of(each, labels)
        if each.op == "concat":
            is_filled = not found.isdisjoint(each.operands)
        elif each.op == "limited":
            is_filled = each.operands[0] in found
        elif each.op == "where":
            is_filled = is_filled or found.issuperset(each.operands[1:])
        found.update([each] * is_filled)
    return text in found


def _values_of(text: Expr, labels: Mapping[Expr, list[str]]) -> Sequence[str]:
    """Those of a choice among constants, or of what depends on one label alone. Any other text may be empty."""
    for label, classes in labels.items():
        if all(each.op not in ("input", "call") for each in in_order([text], {label})):
            return list(np.ravel(evaluator([text], [label])([np.array(classes, OBJECT)])[0]))
    return possible_values(text) or [""]


def _classes_of(expr: Expr) -> list[str]:
    call = expr.operands[0].parameter if expr.op == "result" and expr.dtype == OBJECT else None
    return list(map(str, getattr(call.estimator, "classes_", ()))) if call and call.method == "predict" else []
