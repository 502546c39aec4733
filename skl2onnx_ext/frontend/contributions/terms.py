"""The margin of a model as a weighted sum of the margins of its tree models. Only such a sum has exact SHAP values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import OptionError, UnsupportedModelError
from ...ir.ensemble import Ensemble, Link
from ...ir.forest import Forest
from ...onnx_utils.builder import Value
from ...program.parts import Margin, Term, TreeCall
from ...registry.entry import Combines
from ...registry.structure import final_estimator, sub_estimators
from ...utils.arrays import F64
from ..context import Context
from ..scores import emit_concat, emit_weighted_sum

_WAY_OUT = "Export its tree models one by one, or remove the option 'contributions'."


def margin_of(context: Context, model: Any, is_averaged: bool = False) -> Margin:
    """For a model that has been converted. An average takes its members' predictions, which must be linear then."""
    model = final_estimator(model)
    node, entry = context.options.node_of(model, context.node), context.entry_of(model)
    members, combination = [member for _, member in sub_estimators(model)], entry.combination(model)
    with node.named_in_errors():
        if entry.trees:
            if not node.options.get("contributions"):
                raise OptionError("it lacks the option 'contributions'. Give that option to the whole model.")
            return [[_term_of(context.calls_of(model), is_averaged)]]
        if combination is None:
            raise UnsupportedModelError(f"its result is not a sum of trees, so it has no exact SHAP values. {_WAY_OUT}")
        if is_averaged and not combination.is_linear:
            raise _averaged_after_link_error()
        if combination.kind is Combines.MEAN:
            weights = np.ones(len(members)) if combination.weights is None else np.asarray(combination.weights, F64)
            return _average(context, members, list(weights / weights.sum()))
        members = members[-1:] if combination.kind is Combines.LAST else members
        return [terms for member in members for terms in margin_of(context, member, is_averaged)]


def emit_total(margin: Margin) -> Value:
    """`[rows, outputs]`: what the contributions add up to."""
    sums = [
        emit_weighted_sum([term.trees.margin for term in terms], np.array([term.weight for term in terms]))
        for terms in margin
    ]
    return emit_concat(sums)


def _term_of(uses: Sequence[TreeCall], is_averaged: bool) -> Term:
    ensemble = uses[0].ensemble
    if len({tuple(each.input.columns) for each in uses}) > 1:
        raise UnsupportedModelError("it is used in two places, on different columns. Give each place its own copy.")
    _require_plain_trees(ensemble)
    if not is_averaged:
        return Term(uses[0], 1 / ensemble.shap_divisor)
    is_linear = ensemble.link is Link.IDENTITY and ensemble.link_function is None and not ensemble.class_specs
    if not (is_linear or ensemble.link is Link.PROBABILITIES):
        raise _averaged_after_link_error()
    return Term(uses[0], ensemble.scale / ensemble.divisor)


def _averaged_after_link_error() -> UnsupportedModelError:
    return UnsupportedModelError(
        f"it is averaged after its link function, so the SHAP values of the margins do not add up. {_WAY_OUT}"
    )


def _require_plain_trees(ensemble: Ensemble) -> None:
    forest = ensemble.trees
    cover = forest.cover if isinstance(forest, Forest) else forest.leaf_cover
    if ensemble.linear_coef is not None or ensemble.linear_leaves is not None:
        cause = "it has linear terms, and TreeSHAP covers only constant leaves. Refit it without them"
    elif ensemble.init is not None:
        cause = "the SHAP values of its `init` estimator are unknown. Refit it without `init`"
    elif cover is None or (len(forest.split_id) and not cover.any()):
        cause = "it does not record the training weight of its nodes, which TreeSHAP needs. Export a model that does"
    elif not (cover >= 0).all():
        cause = "some of its nodes have a negative training weight. Refit it without negative sample weights"
    else:
        return
    raise UnsupportedModelError(f"{cause}, or remove the option 'contributions'.")


def _average(context: Context, members: Sequence[Any], weights: Sequence[float]) -> Margin:
    margins = [
        [[replace(term, weight=term.weight * weight) for term in terms] for terms in margin_of(context, member, True)]
        for member, weight in zip(members, weights, strict=True)
        if weight
    ]

    def outputs_of(term: Term) -> Any:
        return term.trees.margin.width, *(tuple(spec.classes) for spec in term.trees.ensemble.class_specs)

    if len({tuple(outputs_of(terms[0]) for terms in margin) for margin in margins}) > 1:
        raise UnsupportedModelError(f"its members do not have the same outputs. {_WAY_OUT}")
    return [[term for terms in same_outputs for term in terms] for same_outputs in zip(*margins, strict=True)]
