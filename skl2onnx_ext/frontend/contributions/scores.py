"""The score inside a model, as a weighted sum of the margins of tree models and linear models.

Only such a sum has exact SHAP values. Whatever the model does with it afterwards is left out.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import OptionError, UnsupportedModelError
from ...ir.ensemble import Ensemble, Link
from ...ir.forest import Forest
from ...program.contributions import Score, Term
from ...program.parts import LinearCall, TreeCall
from ...registry.entry import Combines
from ...registry.structure import final_estimator, sub_estimators
from ...utils.arrays import F64, group_by
from ..context import Context
from .traced_members import members_of_code

EXPLAINING_OPTIONS = ("contributions", "reasons")
_SCALES = {
    Link.IDENTITY: "prediction",
    Link.EXP: "log",
    Link.SIGMOID: "log-odds",
    Link.SOFTMAX: "logits",
    Link.PROBABILITIES: "probability",
}
_OTHER_SCALE = "margin"
_REMOVE = "remove the option 'contributions' or 'reasons'"


def scores_of(context: Context, model: Any, is_averaged: bool = False) -> list[Score]:
    """For a model that has been converted. Several stand side by side."""
    model = final_estimator(model)
    node, combination = context.options.node_of(model, context.node), context.entry_of(model).combination(model)
    with node.named_in_errors():
        if calls := [each for each in _calls(context) if each.node is node]:
            if not any(map(node.options.get, EXPLAINING_OPTIONS)):
                raise OptionError(
                    "it lacks the option that other members have. Give that to the whole model, or to one."
                )
            if len({tuple(each.input.columns) for each in calls}) > 1:
                raise UnsupportedModelError("it is used in two places, on different columns. Give each its own copy.")
            call = calls[0]
            return [_score_of_trees(call, is_averaged) if isinstance(call, TreeCall) else _score_of_linear(call)]
        if combination is None:
            members = members_of_code(context.parts.traced_results.get(node, ()))
            if not members:
                raise _no_score_error(context, model, "its result does not come from one sum of trees or linear models")
            scores = _average(context, model, *zip(*members, strict=True), is_averaged=is_averaged)
        else:
            inner = [member for _, member in sub_estimators(model)]
            if combination.kind is Combines.MEAN:
                weights = np.ones(len(inner)) if combination.weights is None else combination.weights
                scores = _average(context, model, inner, weights, is_averaged=is_averaged)
            else:
                inner = inner[-1:] if combination.kind is Combines.LAST else inner
                scores = [score for member in inner for score in scores_of(context, member, is_averaged)]
        return scores if combination and combination.is_linear else [replace(e, is_transformed=True) for e in scores]


def _calls(context: Context) -> list[TreeCall | LinearCall]:
    return [*context.parts.trees, *context.parts.linear]


def _no_score_error(context: Context, model: Any, cause: str) -> UnsupportedModelError:
    inside = context.options.node_of(model, context.node).subtree()[1:]
    paths = Counter(node.path for node in {each.node: None for each in _calls(context)} if node in inside)
    named = [f"'{path}__reasons': 3" for path, count in paths.items() if count == 1] or ["id(member): {'reasons': 3}"]
    way_out = (
        f"Name the model to explain, as in options={{{named[0]}}}, or {_REMOVE}" if paths else _REMOVE.capitalize()
    )
    return UnsupportedModelError(f"{cause}, so it has no exact SHAP values. {way_out}.")


def _score_of_linear(call: LinearCall) -> Score:
    return Score([Term(call, 1)], _SCALES.get(call.link, _OTHER_SCALE) if call.link else _OTHER_SCALE, call.classes)


def _score_of_trees(call: TreeCall, is_averaged: bool) -> Score:
    """Alone, it has the values of its own library. Among others, it has those of what goes into its link."""
    ensemble, to_link = call.ensemble, call.ensemble.scale / call.ensemble.divisor
    _require_plain_trees(ensemble)
    weight = to_link if is_averaged else 1 / ensemble.shap_divisor
    is_plain = np.isclose(weight, to_link) and ensemble.link_function is ensemble.outlier_threshold is None
    is_plain &= ensemble.link is not Link.IDENTITY or not ensemble.class_specs
    specs = ensemble.class_specs
    classes = np.asarray(specs[0].classes).tolist() if len(specs) == 1 and not specs[0].multilabel else []
    classes = classes or [*range(call.margin.width)] * (ensemble.link is Link.SOFTMAX)  # as a bare booster numbers them
    classes = classes if len(classes) == max(call.margin.width, 2) else []
    return Score([Term(call, weight)], _SCALES.get(ensemble.link, _OTHER_SCALE) if is_plain else _OTHER_SCALE, classes)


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
    raise UnsupportedModelError(f"{cause}, or {_REMOVE}.")


def _average(context: Context, model: Any, members: Sequence[Any], weights: Any, *, is_averaged: bool) -> list[Score]:
    """Of the members' margins, even if the model averages what their links make of them."""
    shares = np.asarray(weights, F64) / np.sum(weights)
    counted = [(member, share) for member, share in zip(members, shares.tolist(), strict=True) if share]
    is_averaged |= len({id(final_estimator(member)) for member, _ in counted}) > 1
    of_members = [scores_of(context, member, is_averaged) for member, _ in counted]

    def mean_of(scores: Sequence[Score]) -> Score:
        if len({(each.scale, each.is_transformed and each.scale == _SCALES[Link.IDENTITY]) for each in scores}) > 1:
            raise _no_score_error(context, model, "the scores of its members are not on one scale")
        classes = {tuple(each.classes) for each in scores if each.classes}
        if len(classes) > 1:
            raise _no_score_error(context, model, "its members do not have the same classes")
        terms = [(term, share) for score, (_, share) in zip(scores, counted, strict=True) for term in score.terms]
        by_call = group_by(terms, lambda each: each[0].call)
        merged = [Term(call, sum(term.weight * share for term, share in own)) for call, own in by_call.items()]
        return replace(scores[0], terms=merged, classes=next(iter(classes), ()))

    if len({tuple(each.width for each in scores) for scores in of_members}) > 1:
        raise _no_score_error(context, model, "its members do not have the same outputs")
    return [mean_of(scores) for scores in zip(*of_members, strict=True)]
