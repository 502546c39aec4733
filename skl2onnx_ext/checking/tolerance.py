"""How far a score may be from Python's, so that rounding passes and a wrong leaf does not.

A file adds leaves in floating point, so its error is small compared with the terms of that sum. That is not the same as
small compared with the largest prediction. So errors are measured on the scale on which the leaves are added:

- after a logarithm, for probabilities and for a model with an exponential link or a log target;
- relative to the value itself, for a forest whose leaves all have one sign;
- otherwise relative to the spread of the predictions, which leaves a large offset out.

A few units in the last place of the output are always allowed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..ir.ensemble import Ensemble, Link
from ..ir.precision import Precision
from ..passes.center_leaves import leaf_ranges
from ..probing.predictions import Predictions
from ..program.program import Program
from ..registry.entry import STEEP_TOLERANCE, Combines
from ..registry.lookup import entry_of, is_tree_model, tree_toolkits_of
from ..registry.structure import descendants, final_estimator, sub_estimators
from ..registry.table import declared_entry
from ..utils.arrays import F32, F64, Array

FLOAT64_TOLERANCE, FLOAT32_TOLERANCE = 1e-10, 1e-5
#: Synthetic values reach a thousand times the given ones, and the rounding error of a linear model grows with them.
EXTREME_FACTOR = 100.0
_ULPS = 4
#: Below this, float32 has few digits left.
_UNDERFLOW = 1e-36
#: The size to which the margins of a classifier commonly grow.
_TYPICAL_MARGIN = 10


@dataclass(frozen=True, eq=False)
class Tolerance:
    relative: float
    #: `[outputs]`, or a number. An error may be `relative` times the larger of `spread` and the distance from `center`.
    spread: Array | float
    center: Array | float = 0.0
    #: Applied to both scores before they are compared.
    transform: Callable[[Array], Array] = np.positive
    #: Roundings of the whole value that add up, in units of the dtype's epsilon.
    ulps: float = 0.0
    epsilon: float = 0.0
    #: `[outputs]`, or a number: errors up to `floor` always pass, and those above `ceiling` never do.
    floor: Array | float = 0.0
    ceiling: float = np.inf
    #: The factor on `relative` for rows of extreme magnitude. It is 1 for trees, whose sums do not grow with the input.
    extreme_factor: float = 1.0

    def exceeded(self, expected: Array, actual: Array) -> Array:
        """`[rows, outputs]`"""
        error = absolute_error(expected, actual)
        with np.errstate(all="ignore"):
            reference = self.transform(expected)
            size = np.maximum(np.abs(reference - self.center), self.spread)
            allowed = self.relative * size + self.ulps * self.epsilon * np.maximum(np.abs(reference), size)
            is_close = (absolute_error(reference, self.transform(actual)) <= allowed) & np.isfinite(reference)
            is_last_place = error <= self.floor + min(self.ulps, _ULPS) * self.epsilon * np.nan_to_num(
                np.abs(expected), posinf=0
            )
        return np.asarray(~((is_close & (error <= self.ceiling)) | is_last_place))


def absolute_error(expected: Array, actual: Array) -> Array:
    """Zero where both are NaN or the same infinity, and infinite where only one is NaN."""
    with np.errstate(invalid="ignore"):
        error = np.abs(actual - expected)
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(is_same, 0, np.where(np.isnan(error), np.inf, error))


def uniform_tolerance(relative: float, samples: Sequence[Predictions]) -> Tolerance:
    """Relative to the largest prediction. `samples` start with the given rows; extreme synthetic ones count less."""
    sizes = [np.nan_to_num(np.abs(each.scores), posinf=0) for each in samples if each.scores is not None]
    if not sizes or samples[0].are_probabilities:
        return Tolerance(relative, 1.0)
    return Tolerance(relative, np.maximum(sizes[0].max(axis=0), np.quantile(np.vstack(sizes), 0.9, axis=0)))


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
    model: Any, program: Program | None, samples: Sequence[Predictions], file_dtype: Any, is_our_file: bool
) -> Tolerance:
    """`program` is None if the model cannot be described. `samples` are Python's, for ordinary rows."""
    relative = relative_tolerance(model, program)
    final, python = final_estimator(model), samples[0]
    if _has_other_predictors(final):
        return replace(uniform_tolerance(relative, samples), extreme_factor=EXTREME_FACTOR)
    if program is None or python.scores is None or relative == STEEP_TOLERANCE:
        return uniform_tolerance(relative, samples)
    if file_dtype.kind != "f":  # by `final_types`
        return replace(uniform_tolerance(relative, samples), floor=1.0)

    members = _tree_members(final)
    ensembles = [each for member in members or () if (each := program.ensembles.get(id(member)))]
    is_plain = bool(ensembles) and all(
        each.init is each.linear_leaves is each.linear_coef is each.link_function is None for each in ensembles
    )
    if any(each.outlier_threshold is not None for each in ensembles):  # a difference of two scores in [0, 1]
        return Tolerance(relative, 1.0)
    is_ours = is_our_file and not any(map(program.has_custom_converter, descendants(final)))
    n_terms = max((each.trees.n_trees for each in program.ensembles.values()), default=0)
    rounds_each_term = not is_ours or _sums_in_float32(list(descendants(final)))
    epsilon = float(max(np.finfo(F64 if relative == FLOAT64_TOLERANCE else F32).eps, np.finfo(file_dtype).eps))
    ulps = _ULPS + np.sqrt(len(program.ensembles) + rounds_each_term * n_terms)
    tolerance = Tolerance(relative, 0.0, ulps=float(ulps), epsilon=epsilon)

    scores = np.vstack([each.scores for each in samples if each.scores is not None])
    links = {each.link for each in ensembles} if is_plain else set()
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
    return _for_other_models(tolerance, final, scores)


def _for_probabilities(tolerance: Tolerance, python: Predictions, margin: float, has_exact_tails: bool) -> Tolerance:
    """A probability that is computed as `1 - p` has the absolute error of `p`, however small it is."""
    assert python.scores is not None
    python_epsilon = float(np.finfo(python.dtype if python.dtype.kind == "f" else F64).eps)
    floor = np.full(python.scores.shape[1], _ULPS * max(tolerance.epsilon, python_epsilon))
    if has_exact_tails:
        may_be_complement = np.arange(len(floor)) % 2 == 0 if len(floor) % 2 == 0 else False
        floor = np.where(may_be_complement, _ULPS * python_epsilon, _UNDERFLOW)
    ceiling = (tolerance.relative + tolerance.ulps * tolerance.epsilon) * margin / _TYPICAL_MARGIN
    return replace(tolerance, transform=np.log, spread=margin, floor=floor, ceiling=ceiling)


def _for_sums(tolerance: Tolerance, ensembles: Sequence[Ensemble], scores: Array) -> Tolerance:
    center, spread = _center_and_spread(np.positive, ensembles, scores)
    if all((each.trees.values >= 0).all() and (each.base_score >= 0).all() for each in ensembles):
        has_offset = np.abs(center) > spread
        return replace(tolerance, center=center * has_offset, spread=spread * has_offset)
    return replace(tolerance, center=center, spread=spread)


def _for_other_models(tolerance: Tolerance, model: Any, scores: Array) -> Tolerance:
    """The size of the terms is not known, so the widest spread counts."""
    if logarithm := entry_of(model).rounding.log_scale(model):
        center, distances = _center_and_distances(logarithm, scores)
        spread = np.maximum(distances.max(axis=0), logarithm is not np.log1p)
        return replace(tolerance, transform=logarithm, center=center, spread=spread, floor=_UNDERFLOW)
    center, distances = _center_and_distances(np.positive, scores)
    return replace(tolerance, center=center, spread=distances.max(axis=0))


def _center_and_spread(
    transform: Callable[[Array], Array], ensembles: Sequence[Ensemble], scores: Array
) -> tuple[Array, Array]:
    """`[outputs]`. Large leaves may cancel in a small sum, so the spread is at least theirs."""
    center, distances = _center_and_distances(transform, scores)
    leaves = [_leaf_spread(each) for each in ensembles]
    largest = np.concatenate(leaves) if sum(map(len, leaves)) == len(center) else max(each.max() for each in leaves)
    return center, np.maximum(np.quantile(distances, 0.9, axis=0), largest)


def _leaf_spread(ensemble: Ensemble) -> Array:
    """`[outputs]`: the largest difference between two leaves of one tree, which may all hold the same offset."""
    low, high, output = leaf_ranges(ensemble.trees)
    spread = np.zeros(ensemble.trees.n_outputs)
    np.maximum.at(spread, output, high - low)
    return spread * abs(ensemble.scale)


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
