"""How far a score may be from Python's, so that rounding passes and a wrong leaf does not.

A file adds leaves in floating point, so its error is small compared with the terms of that sum. That is not the same as
small compared with the largest prediction. So errors are measured on the scale on which the leaves are added:

- after a logarithm, for probabilities and for a model with an exponential link or a log target;
- relative to the value itself, for a forest whose leaves all have one sign;
- otherwise relative to the spread of the predictions, which leaves a large offset out.

Without such leaves, an error is relative to the largest prediction for the given rows, or to the row's own if that is
larger. So a synthetic row of extreme size widens the tolerance for no other row. The terms of such a model can cancel,
and `sensitivity.py` finds out by how much. A few units in the last place of the output are always allowed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import ExportError
from ..frontend.reading import read
from ..ir.ensemble import Ensemble, Link
from ..ir.precision import Precision
from ..passes.center_leaves import leaf_ranges
from ..probing.data import columns_of, dense_dtype
from ..probing.predictions import Predictions
from ..program.program import Program
from ..registry.entry import STEEP_TOLERANCE, Combines
from ..registry.lookup import entry_of, is_tree_model, tree_toolkit_of, tree_toolkits_of
from ..registry.structure import descendants, final_estimator, sub_estimators
from ..registry.table import declared_entry
from ..utils.arrays import F32, F64, Array
from .tolerance import FLOAT32_TOLERANCE, FLOAT64_TOLERANCE, ULPS, Tolerance, uniform_tolerance

#: The share of the largest prediction that cancellation may cost a given row, by the type in which Python computes.
_MAX_CANCELLATION = {F32: 1e-3, F64: 1e-4}
#: Fewer given rows may all have small predictions by chance.
_MIN_TYPICAL_ROWS = 10
#: Below this, float32 has few digits left.
_UNDERFLOW = 1e-36
#: The size to which the margins of a classifier commonly grow.
_TYPICAL_MARGIN = 10


def relative_tolerance(model: Any, program: Program | None) -> float:
    """The tight one applies only if both the file and Python compute everything in float64."""
    estimators = list(descendants(model))
    if any(entry_of(each).rounding.is_steep(each) for each in estimators):
        return STEEP_TOLERANCE
    has_float32_weights = any(getattr(vars(each).get("coef_"), "dtype", F64) != F64 for each in estimators)
    is_double = program is not None and all(node.precision is Precision.DOUBLE for node in program.nodes)
    is_float64 = is_double and not _sums_in_float32(estimators) and not has_float32_weights
    is_float64 = is_float64 and not any(map(loses_digits, estimators))
    return FLOAT64_TOLERANCE if is_float64 else FLOAT32_TOLERANCE


def loses_digits(model: Any) -> bool:
    return entry_of(model).rounding.loses_digits(model)


def default_tolerance(
    model: Any, program: Program | None, X: Any, samples: Sequence[Predictions], file_dtype: Any, is_our_file: bool
) -> Tolerance:
    """`samples` are Python's, for the given rows `X` and for random ones. `program` is None if that is unknown."""
    relative, final, python = relative_tolerance(model, program), final_estimator(model), samples[0]
    if python.scores is None and python.labels is None:  # the results of a function
        sizes = {name: _typical_size([each.extras[name] for each in samples]) for name in python.numbers}
        return _with_cancellation(Tolerance(relative, 1.0, extra_spreads=sizes), program, X, python, is_our_file)
    if file_dtype.kind != "f" and python.scores is not None:  # as `final_types` may ask for
        return replace(uniform_tolerance(relative, python), floor=1.0) if python.dtype.kind == "f" else Tolerance(0, 0)
    is_unread = program is None or any(
        id(each) not in program.ensembles for each in filter(is_tree_model, descendants(final))
    )
    has_only_leaves = not (program is None or is_unread or _has_other_predictors(final))
    tolerance = uniform_tolerance(relative, python)
    if program and has_only_leaves and python.scores is not None and relative != STEEP_TOLERANCE:
        of_leaves = _for_leaves(relative, final, program, samples, file_dtype, is_our_file)
        tolerance = replace(of_leaves, extra_spreads=tolerance.extra_spreads)
    elif program and not python.are_probabilities:
        leaves = [_sum_spread(each).max() for each in _all_ensembles(program, final)]
        tolerance = replace(tolerance, spread=np.maximum(tolerance.spread, max(leaves, default=0)))
    if program and has_only_leaves and all(map(_is_bounded, program.ensembles.values())):
        return tolerance
    return _with_cancellation(tolerance, program, X, python, is_our_file)


def _typical_size(parts: Sequence[Array]) -> Array:
    """`[columns]`, from the given rows and random ones. A few given rows may all have a result of zero."""
    given, *others = (np.nan_to_num(np.abs(each), posinf=0) for each in parts)
    return np.max([given.max(axis=0), *(np.median(each, axis=0) for each in others)], axis=0)


def _with_cancellation(
    tolerance: Tolerance, program: Program | None, X: Any, python: Predictions, is_our_file: bool
) -> Tolerance:
    """Another converter may compute in float32 where Python does not. That must not cost a real row its digits."""
    dtypes = {dense_dtype(each.dtype) for each in (columns_of(X) if hasattr(X, "columns") else [X])}
    is_float32 = python.dtype == F32 or dtypes == {F32} or bool(program and program.root.precision.float32_only)
    columns = (column for step in (program.steps if program else ()) for column in step.input.columns)
    has_float32 = is_float32 or program is None or program.delegated or any(each.dtype == F32 for each in columns)
    epsilon = np.finfo(F32 if has_float32 or not is_our_file else F64).eps
    limit = _MAX_CANCELLATION[F32 if is_float32 else F64] * max(_MIN_TYPICAL_ROWS / len(python), 1)
    return replace(tolerance, cancellation=float(epsilon), max_cancellation=limit)


def _all_ensembles(program: Program, final: Any) -> Iterator[Ensemble]:
    """Those inside the last step, also where the user's converter wrote their nodes."""
    inside = set(map(id, descendants(final)))
    for step in (each for each in program.steps if id(each.node.model) in inside):
        if ensemble := program.ensembles.get(id(step.node.model)):
            yield ensemble
        elif toolkit := tree_toolkit_of(step.node.model):
            with suppress(ExportError):  # that may be why it has such a converter
                yield read(toolkit, step.node.model, step.input)


def _is_bounded(ensemble: Ensemble) -> bool:
    return ensemble.init is ensemble.linear_leaves is ensemble.linear_coef is None


def _for_leaves(
    relative: float, final: Any, program: Program, samples: Sequence[Predictions], file_dtype: Any, is_our_file: bool
) -> Tolerance:
    python = samples[0]
    assert python.scores is not None
    members = _tree_members(final)
    ensembles = [each for member in members or () if (each := program.ensembles.get(id(member)))]
    has_known_link = all(each.link_function is None or each.link is Link.EXP for each in ensembles)  # if clipped
    is_plain = bool(ensembles) and has_known_link and all(map(_is_bounded, ensembles))
    if any(each.outlier_threshold is not None for each in ensembles):  # a difference of two scores in [0, 1]
        return Tolerance(relative, 1.0)
    is_ours = is_our_file and not any(map(program.has_custom_converter, descendants(final)))
    n_terms = max((each.trees.n_trees for each in program.ensembles.values()), default=0)
    rounds_each_term = not is_ours or _sums_in_float32(list(descendants(final)))
    epsilon = float(max(np.finfo(F64 if relative == FLOAT64_TOLERANCE else F32).eps, np.finfo(file_dtype).eps))
    ulps = ULPS + np.sqrt(len(program.ensembles) + rounds_each_term * n_terms)
    tolerance = Tolerance(relative, 0.0, ulps=float(ulps), epsilon=epsilon)

    scores, links = python.scores, {each.link for each in ensembles} if is_plain else set()
    if python.are_probabilities and Link.IDENTITY in links:  # margins under that name
        return Tolerance(relative, max(np.abs(scores).max(), 1))
    if python.are_probabilities:
        margins = [_leaf_spread(each).max() for each in program.ensembles.values() if each.class_specs]
        return _for_probabilities(tolerance, python, max([_TYPICAL_MARGIN, *margins]), is_plain and is_ours)
    if links == {Link.IDENTITY}:
        return _for_sums(tolerance, ensembles, scores)
    if links == {Link.EXP}:
        center, spread = _center_and_spread(np.log, ensembles, scores)
        return replace(tolerance, transform=np.log, center=center, spread=np.maximum(spread, 1), floor=_UNDERFLOW)
    everywhere = np.vstack([each.scores for each in samples if each.scores is not None])
    return _for_other_models(tolerance, final, scores, everywhere, all(map(_is_bounded, program.ensembles.values())))


def _for_probabilities(tolerance: Tolerance, python: Predictions, margin: float, has_exact_tails: bool) -> Tolerance:
    """A probability that is computed as `1 - p` has the absolute error of `p`, however small it is."""
    assert python.scores is not None
    python_epsilon = float(np.finfo(python.dtype if python.dtype.kind == "f" else F64).eps)
    floor = np.full(python.scores.shape[1], ULPS * max(tolerance.epsilon, python_epsilon))
    if has_exact_tails:
        may_be_complement = np.arange(len(floor)) % 2 == 0 if len(floor) % 2 == 0 else False
        floor = np.where(may_be_complement, ULPS * python_epsilon, _UNDERFLOW)
    ceiling = (tolerance.relative + tolerance.ulps * tolerance.epsilon) * margin / _TYPICAL_MARGIN
    return replace(tolerance, transform=np.log, spread=margin, floor=floor, ceiling=ceiling)


def _for_sums(tolerance: Tolerance, ensembles: Sequence[Ensemble], scores: Array) -> Tolerance:
    center, spread = _center_and_spread(np.positive, ensembles, scores)
    if all((each.trees.values >= 0).all() and (each.base_score >= 0).all() for each in ensembles):
        has_offset = np.abs(center) > spread
        return replace(tolerance, center=center * has_offset, spread=spread * has_offset)
    return replace(tolerance, center=center, spread=spread)


def _for_other_models(tolerance: Tolerance, model: Any, given: Array, everywhere: Array, is_bounded: bool) -> Tolerance:
    """The size of the terms is not known. The predictions `everywhere` tell how much of the given ones is no offset.

    If those are bounded by the leaves, a few roundings of their size are allowed even for a prediction near zero.
    """
    logarithm = entry_of(model).rounding.log_scale(model)
    center, distances = _center_and_distances(logarithm or np.positive, given)
    widest = _center_and_distances(logarithm or np.positive, everywhere)[1].max(axis=0)
    spread = np.maximum(distances.max(axis=0), np.minimum(np.abs(center), widest))
    if logarithm:
        spread = np.maximum(spread, logarithm is not np.log1p)
        return replace(tolerance, transform=logarithm, center=center, spread=spread, floor=_UNDERFLOW)
    floor = tolerance.ulps * tolerance.epsilon * widest * is_bounded
    return replace(tolerance, center=center, spread=spread, floor=floor)


def _center_and_spread(
    transform: Callable[[Array], Array], ensembles: Sequence[Ensemble], scores: Array
) -> tuple[Array, Array]:
    """`[outputs]`. Large leaves may cancel in a small sum, so the spread is at least theirs."""
    center, distances = _center_and_distances(transform, scores)
    leaves = [_sum_spread(each) for each in ensembles]
    largest = np.concatenate(leaves) if sum(map(len, leaves)) == len(center) else max(each.max() for each in leaves)
    return center, np.maximum(np.quantile(distances, 0.9, axis=0), largest)


def _leaf_spread(ensemble: Ensemble) -> Array:
    """`[outputs]`: the largest difference between two leaves of one tree, which may all hold the same offset."""
    low, high, output = leaf_ranges(ensemble.trees)
    spread = np.zeros(ensemble.trees.n_outputs)
    np.maximum.at(spread, output, high - low)
    return spread * abs(ensemble.scale)


def _sum_spread(ensemble: Ensemble) -> Array:
    """`[outputs]`: about how much the sum of all trees varies, if they vary independently."""
    low, high, output = leaf_ranges(ensemble.trees)
    squares = np.bincount(output.ravel(), np.square(high - low).ravel(), ensemble.trees.n_outputs)
    return np.maximum(np.sqrt(squares) * abs(ensemble.scale / ensemble.divisor), _leaf_spread(ensemble))


def _center_and_distances(transform: Callable[[Array], Array], scores: Array) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        scores = transform(scores)
    finite = np.where(np.isfinite(scores), scores, np.nan)
    center = np.array([np.median(column[column == column]) if (column == column).any() else 0 for column in finite.T])
    return center, np.nan_to_num(np.abs(finite - center))


def _sums_in_float32(estimators: Sequence[Any]) -> bool:
    return any(toolkit.sums_in_float32 for toolkit in tree_toolkits_of(estimators))


def _tree_members(model: Any) -> list[Any] | None:
    """The tree models whose predictions the model only averages or puts side by side. None if it does more."""
    model = final_estimator(model)
    if is_tree_model(model):
        return [model]
    combination = declared_entry(model).combination(model)
    if combination is None or combination.kind is Combines.LAST or not combination.is_linear:
        return None
    members = [_tree_members(each) for _, each in sub_estimators(model)]
    return None if any(each is None for each in members) else [tree for each in members for tree in each or ()]


def _has_other_predictors(model: Any, outer: tuple[int, ...] = ()) -> bool:
    """Whether an estimator other than trees, such as a linear model, adds terms whose size is not known here."""
    model = final_estimator(model)
    if not entry_of(model).predict:
        return True
    outer = (*outer, id(model))  # a step's code may name the model that holds it
    inner = [
        each for name, each in sub_estimators(model) if name != "transformer" and id(final_estimator(each)) not in outer
    ]
    return not is_tree_model(model) and (not inner or any(_has_other_predictors(each, outer) for each in inner))
