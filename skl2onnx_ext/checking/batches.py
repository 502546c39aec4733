"""The rows that a comparison uses, batch by batch, with Python's predictions for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import short_message
from ..probing.accepted import accepted_parts
from ..probing.data import stack_rows, take_rows, width_of
from ..probing.predictions import Predictions
from ..probing.probes import Probe, ProbeKind, rows_of
from ..program.program import Program
from ..program.reference import Reference
from ..registry.lookup import is_tree_model, tree_toolkit_of
from ..registry.structure import descendants, final_estimator
from ..utils.arrays import Array, offsets
from .feature_search import SearchSpace, computed_features
from .generated_rows import category_rows, nearby_rows, one_value_per_row, random_rows, special_rows
from .likely_rows import likely_rows
from .onnx_model import OnnxModel
from .rejected_rows import SetAside
from .split_rows import RowBuilder, count_splits, sample_nodes
from .split_values import Accepted
from .usage import ModelUsage

#: Every model should take these. It may reject the other kinds, which then leaves nothing to compare.
_ORDINARY = (ProbeKind.RANDOM, ProbeKind.CATEGORY, ProbeKind.TEXT, ProbeKind.THRESHOLD, ProbeKind.SPLIT)
_MIN_ROWS = 12


@dataclass(frozen=True)
class Budget:
    """Upper limits, which are small for the check of an export, and large for `verify`."""

    random_rows: int
    #: For each kind of special value.
    special_rows: int
    #: For categories, for terms, and for values beside thresholds in otherwise given rows.
    listed_rows: int
    splits: int
    #: To find a row for which the two sides of a split differ.
    attempts: int
    #: Calls of the Python model, for each batch of which it rejects some rows.
    retries: int
    #: Calls of the Python model, each with one row that the file rejects.
    rejected_rows: int
    #: Calls of the file with a few rows, for each batch.
    small_calls: int
    #: Rows times columns.
    values_per_batch: int
    #: Whether all batches together are small enough for one call of the file.
    is_one_call: bool = False
    #: Whether to search for rows that pass the splits on computed features.
    searches: bool = False


@dataclass(frozen=True, eq=False)
class Batch:
    X: Any
    python: Predictions
    #: None for the given rows. Its `column` has an entry for each row of `X`.
    probe: Probe | None = None

    def __len__(self) -> int:
        return int(self.X.shape[0])


@dataclass(eq=False)
class BatchMaker:
    python: Reference
    usage: ModelUsage
    budget: Budget
    #: The rows that the synthetic ones start from.
    X: Any
    #: Without it, only the description of the model tells which rows Python rejects.
    file: OnnxModel | None = None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    #: What is known so far. `rejected` holds the Python model's last error for each kind.
    n_splits_reached: int = 0
    rejected: dict[ProbeKind, str] = field(default_factory=dict)
    accepted: dict[ProbeKind, set[int]] = field(default_factory=dict)
    n_tried: int = 0
    n_rejected: int = 0
    set_aside: list[SetAside] = field(default_factory=list)

    @property
    def n_splits(self) -> int:
        return sum(count_splits(each.trees) for each in self.usage.ensembles)

    @property
    def max_rows(self) -> int:
        width = max(width_of(self.X), self.file.output_width if self.file else 1)
        return max(self.budget.values_per_batch // width, _MIN_ROWS)

    def given(self, X: Any) -> Batch:
        """Raises as the model does. A row without an answer is marked as dropped, and repeats another's results."""
        python, unreadable = replace(self.python, are_rows_given=True), self.usage.meets(self.usage.unreadable, self.X)
        aside = self._unanswered(self.X, None, unreadable)
        kept = np.setdiff1d(np.flatnonzero(~unreadable), [*aside.rejected, *aside.answered])
        if len(kept) in (0, X.shape[0]):
            found = python.predict(X)
            if not len(kept) and self.usage.is_found_unreadable(self.X).all():
                found = replace(found, is_dropped=np.ones(X.shape[0], bool))
        else:
            found, place = python.predict(take_rows(X, kept)), np.full(X.shape[0], -1)
            place[kept] = np.arange(len(kept))
            found = found.take(place)
            found = replace(found, is_dropped=(place < 0) | (found.is_dropped is not None and found.is_dropped))
            self.set_aside.append(replace(aside, X=X))
            self.X = take_rows(self.X, kept)
        return Batch(X, found)

    def random(self, with_examples: bool = False) -> list[Batch]:
        count = min(self.budget.random_rows, self.max_rows)
        return self._predicted(random_rows(self.X, self.usage, count, self.rng, with_examples))[0]

    def nearby(self) -> Iterator[Batch]:
        """For a few given rows, which may round well by luck. Trees alone have no terms that could cancel."""
        if (
            self.X.shape[0] < _MIN_ROWS
            and not is_tree_model(final_estimator(self.python.model))
            and self.python.can_run_steps
        ):
            probe = nearby_rows(self.X, self.usage, _MIN_ROWS)
            yield from self._predicted(probe)[0] if probe.changes else ()

    def likely(self, count: int) -> list[Batch]:
        probes = likely_rows(self.X, self.usage, min(count, self.max_rows), self.rng)
        return [batch for probe in probes for batch in self._predicted(probe)[0]]

    def special(self) -> Iterator[Batch]:
        estimators = descendants(self.python.model)
        with_unseen = all(toolkit.accepts_unseen_categories(e) for e in estimators if (toolkit := tree_toolkit_of(e)))
        listed, special = (min(each, self.max_rows) for each in (self.budget.listed_rows, self.budget.special_rows))
        probes = [
            *category_rows(self.X, self.usage, listed, self.rng),
            *special_rows(self.X, self.usage, special, with_unseen, self.rng),
        ]
        for probe, (batches, is_accepted) in zip(probes, self._all_predicted(probes), strict=True):
            self.accepted[probe.kind] = {i for i, (rows, _) in probe.changes.items() if is_accepted[rows].all()}
            yield from batches

    def at_splits(self, program: Program | None) -> Iterator[Batch]:
        """Call it after `special`, which finds out where missing and unseen values may be used.

        The tree models share the budget in proportion to their splits.
        """
        accepted = Accepted(*(self.accepted.get(kind, ()) for kind in (ProbeKind.MISSING, ProbeKind.UNSEEN)))
        sizes = np.array([count_splits(each.trees) for each in self.usage.ensembles])
        shares = np.ceil(sizes * min(self.budget.splits / max(sizes.sum(), 1), 1)).astype(int)
        chosen = np.sort(self.rng.permutation(np.flatnonzero(shares))[: max(self.budget.splits // _MIN_ROWS, 1)])
        is_needed = (
            any(computed_features(e, np.arange(len(e.splits)), self.usage) for e in self.usage.ensembles)
            if self.budget.searches
            else False
        )
        space = SearchSpace.of(program, self.usage, self.X, self.accepted, self.rng) if program and is_needed else None
        for ensemble, share in ((self.usage.ensembles[i], shares[i]) for i in chosen):
            forest, nodes = sample_nodes(ensemble, share, self.rng)
            builder = RowBuilder.of(ensemble, forest, self.usage, accepted, self.rng, space)
            near = {each.position: each.near_thresholds for each in builder.values.candidates}
            if any(map(len, near.values())) and self.budget.attempts > 1:
                limit = min(max(self.budget.listed_rows // len(chosen), _MIN_ROWS), self.max_rows)
                yield from self._predicted(
                    one_value_per_row(ProbeKind.THRESHOLD, self.X.shape[0], near, limit, self.rng)
                )[0]
            for found in builder.rows_for(nodes, self.X.shape[0], self.budget.attempts, self.max_rows):
                batches, is_accepted = self._predicted(found.probe)
                self.n_splits_reached += len(np.unique(found.node[found.is_reached & is_accepted]))
                yield from batches

    def _all_predicted(self, probes: Sequence[Probe]) -> Iterator[tuple[list[Batch], Array]]:
        """`_predicted` for each. One call is tried first, because most of a small call's time is overhead."""
        parts = [rows_of(self.X, probe) for probe in probes]
        skipped = list(map(self._is_incomparable, parts))
        asides = list(map(self._unanswered, parts, probes, skipped))
        masks = list(map(_to_predict, asides, skipped))
        kept = [X if mask.all() else take_rows(X, np.flatnonzero(mask)) for X, mask in zip(parts, masks, strict=True)]
        try:
            together = None if self.usage.changes_batch else self.python.predict(stack_rows(kept))
        except Exception:  # each library has its own exception classes
            together = None
        if together is None or (together.is_dropped is not None and together.is_dropped.any()):
            yield from map(self._predicted, probes, parts)
            return
        self.set_aside += asides
        counts = [X.shape[0] for X in kept]
        for probe, X, mask, start, count in zip(probes, kept, masks, offsets(counts), counts, strict=True):
            self.n_tried += count * (probe.kind in _ORDINARY)
            batch = Batch(X, together.take(slice(start, start + count)), replace(probe, column=probe.column[mask]))
            yield [batch] if count else [], mask

    def _predicted(self, probe: Probe, X: Any = None) -> tuple[list[Batch], Array]:
        """The rows that the Python model accepts, found by halving the batch where it raises, and a mask of them."""
        X, is_accepted, batches = rows_of(self.X, probe) if X is None else X, np.zeros(len(probe.base), bool), []
        aside = self._unanswered(X, probe, skipped := self._is_incomparable(X))
        tried = np.flatnonzero(_to_predict(aside, skipped))

        def predict(rows: Array) -> Batch | None:
            part = X if len(rows) == len(is_accepted) else take_rows(X, rows)
            try:
                return Batch(part, self.python.predict(part), replace(probe, column=probe.column[rows]))
            except Exception as error:  # each library has its own exception classes
                self.rejected[probe.kind] = f"{type(error).__name__}: {short_message(error)}"
                return None

        for rows, batch in accepted_parts(tried, predict, partial(self._halves, probe=probe), self.budget.retries):
            batches.append(batch)
            is_accepted[rows] = True if batch.python.is_dropped is None else ~batch.python.is_dropped
        self.set_aside.append(replace(aside, answered=np.concatenate([aside.answered, tried[~is_accepted[tried]]])))
        if probe.kind in _ORDINARY:
            self.n_tried, self.n_rejected = self.n_tried + len(tried), self.n_rejected + (~is_accepted[tried]).sum()
        return batches, is_accepted

    def _is_incomparable(self, X: Any) -> Array:
        return np.asarray(self.usage.is_incomparable(X) | (self.file is not None and self.file.cannot_take(X)))

    def _unanswered(self, X: Any, probe: Probe | None, is_skipped: Array) -> SetAside:
        """The rows that the file rejects, and the others that Python is expected to. One would fail its whole batch."""
        rows = np.flatnonzero(~is_skipped)
        is_rejected, is_expected = np.zeros(len(rows), bool), np.zeros(len(is_skipped), bool)
        if self.file is None or not self.file.has_guards or not self.python.raises_quietly:
            is_expected = self.usage.meets(self.usage.rejections, X)  # slow for many columns
        if self.file is not None and self.file.has_guards and len(rows):
            is_rejected = self.file.rejects(take_rows(X, rows) if is_skipped.any() else X)
        return SetAside(X, probe, rows[is_rejected], rows[is_expected[rows] & ~is_rejected], is_expected)

    def _halves(self, rows: Array, probe: Probe) -> list[Array]:
        """By the steps that read each row's column. A special value that those reject, they mostly reject anywhere."""
        steps = [tuple(self.usage.columns[i].steps) if i >= 0 else () for i in probe.column[rows].tolist()]
        number = {each: i for i, each in enumerate(dict.fromkeys(steps))}
        key = np.array([number[each] for each in steps])
        if len(number) == 1 and probe.kind in _ORDINARY:
            key = np.arange(len(rows))
        elif len(number) == 1:
            key = np.unique(probe.column[rows], return_inverse=True)[1]
        is_first = key <= key.max() // 2
        return [] if is_first.all() else [rows[is_first], rows[~is_first]]

    @property
    def problem(self) -> str | None:
        """Why the comparison says little, if the model has rejected most of the rows that it should take."""
        if 2 * self.n_rejected <= self.n_tried:
            return None
        error = next(self.rejected[kind] for kind in _ORDINARY if kind in self.rejected)
        return f"The Python model rejected {self.n_rejected} of {self.n_tried} synthetic rows ({error})."


def _to_predict(aside: SetAside, is_skipped: Array) -> Array:
    is_kept = ~is_skipped
    is_kept[aside.rejected] = is_kept[aside.answered] = False
    return is_kept


@dataclass(frozen=True, eq=False)
class GivenRows:
    given: Any
    #: The same in the file's dtypes. Synthetic rows start from these.
    declared: Any
    #: They may only show the types of the data, and so Python may reject them.
    are_sample: bool = False
    #: They stand in for a sample that the user has not given, and so count as synthetic.
    are_placeholders: bool = False
    with_synthetic: bool = True

    def are_real(self, batch: Batch) -> bool:
        return batch.probe is None and not self.are_placeholders

    def could_be_real(self, batch: Batch) -> bool:
        return self.are_real(batch) or (batch.probe is not None and batch.probe.kind is ProbeKind.NEARBY)
