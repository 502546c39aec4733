"""How the results of two files differ on the rows of a table."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...utils.arrays import F64, Array
from ..predicting.scoring import Scorer, Scores
from ..tables.cells import CsvCells, RowBatch
from ..tables.sources import Source
from .version import Version

#: Of the sizes of the moves.
QUANTILES = {"median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1.0}
_MAX_ROWS, _MAX_FLIPS = 10, 10


class Scored(NamedTuple):
    columns: dict[str, Array]
    has_no_answer: Array
    #: The line or row of each.
    numbers: Array
    unit: str
    kept: dict[str, Any]
    #: Of the rows without an answer, in their order.
    causes: list[str]


def score_all(
    version: Version, data: Source, keep: Sequence[str], offset: Sequence[str], decimal: str | None
) -> Scored:
    offset = offset if version.predictor.signature.offset else ()
    scorer = Scorer(version.path, version.predictor, data, keep=keep, offset=offset, decimal=decimal, finds_causes=True)
    if not scorer.has_rows:
        raise InputError(f"{data} has no rows.")

    def process(batch: RowBatch) -> tuple[Scores, Array, list[Any]]:
        kept = [each.texts if isinstance(each := scorer.reader.kept(batch, name), CsvCells) else each for name in keep]
        return scorer.score(batch), np.array(batch.numbers, int), kept

    with closing(scorer.map(process)) as batches:
        scores, numbers, kept = zip(*(each for each in batches if len(each[1])), strict=True)
    return Scored(
        {
            name: np.concatenate([np.ma.getdata(each.columns[i][1]) for each in scores])
            for i, name in enumerate(scorer.names)
        },
        np.concatenate([each.has_no_answer for each in scores]),
        np.concatenate(numbers),
        scorer.reader.no_rows().unit,
        {name: pa.chunked_array(parts) for name, *parts in zip(keep, *kept, strict=True)},
        [each.causes[row] for each in scores for row in sorted(each.causes)],
    )


@dataclass(frozen=True, eq=False)
class Comparison:
    old: Scored
    new: Scored
    #: The positions of those that both files answer.
    rows: Array
    #: The old and the new values in those rows, for each result that both files have.
    numbers: dict[str, tuple[Array, Array]]
    labels: dict[str, tuple[Array, Array]]

    @classmethod
    def of(cls, old: Scored, new: Scored) -> "Comparison":
        if not np.array_equal(old.numbers, new.numbers):
            raise InputError("The two files find different rows in the data. Remove what is above or below the table.")
        rows = np.flatnonzero(~old.has_no_answer & ~new.has_no_answer)
        numbers, labels = {}, {}
        for name in (name for name in old.columns if name in new.columns):
            before, after = old.columns[name][rows], new.columns[name][rows]
            if name.split("_")[0] == "label" or not {before.dtype.kind, after.dtype.kind} <= set("iuf"):
                labels[name] = before.astype(object), after.astype(object)
            else:
                numbers[name] = before.astype(F64), after.astype(F64)
        if len(numbers) == 2 and all(np.allclose(a + b, 1) for a, b in zip(*numbers.values(), strict=True)):
            del numbers[next(iter(numbers))]  # of two probabilities, one mirrors the other
        return cls(old, new, rows, numbers, labels)

    def summary(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        return {
            "rows": len(self.old.numbers),
            "rows_compared": len(self.rows),
            "unanswered_by_both": self._unanswered(self.old, self.new.has_no_answer),
            "unanswered_by_old": self._unanswered(self.old, ~self.new.has_no_answer),
            "unanswered_by_new": self._unanswered(self.new, ~self.old.has_no_answer),
            "moves": {name: _quantiles(*pair) for name, pair in self.numbers.items()},
            "flips": {name: _flips(*pair) for name, pair in self.labels.items()},
            "moved_most": self._moved_most(),
        }

    def _unanswered(self, scored: Scored, among: Array) -> dict[str, Any]:
        rows = np.flatnonzero(scored.has_no_answer & among)
        if not len(rows):
            return {"count": 0, "first": None}
        cause = scored.causes[int(scored.has_no_answer[: rows[0]].sum())]
        return {"count": len(rows), "first": {**self._place(rows[0]), "cause": cause}}

    def _place(self, row: int) -> dict[str, Any]:
        kept = {name: each[int(row)].as_py() for name, each in self.old.kept.items()}
        plain = {name: each if isinstance(each, str | int | None) else str(each) for name, each in kept.items()}
        return {"place": f"{self.old.unit} {self.old.numbers[row]}", "row": int(row) + 1, "kept": plain}

    def largest_moves(self) -> dict[str, Array]:
        """The size of each row's move, for each result. Results in different units are measured by their spread."""
        sizes = {}
        for name, (before, after) in self.numbers.items():
            is_finite = np.isfinite(before) & np.isfinite(after)
            spread = before[is_finite].std() if is_finite.any() and not name.startswith("probability") else 1
            sizes[name] = np.abs(np.subtract(after, before, where=is_finite, out=np.zeros(len(before)))) / (spread or 1)
        return sizes or {name: (before != after).astype(F64) for name, (before, after) in self.labels.items()}

    def _moved_most(self) -> list[dict[str, Any]]:
        if not (sizes := self.largest_moves()):
            return []
        names, matrix, found = list(sizes), np.column_stack(list(sizes.values())), []
        for i in np.argsort(-matrix.max(axis=1), kind="stable")[:_MAX_ROWS]:
            if matrix[i].any():
                name = names[matrix[i].argmax()]
                before, after = (each.item(i) for each in (self.numbers or self.labels)[name])
                flips = {each: [old[i], new[i]] for each, (old, new) in self.labels.items() if old[i] != new[i]}
                found.append({**self._place(self.rows[i]), "result": name, "old": before, "new": after, "flips": flips})
        return found


def _quantiles(before: Array, after: Array) -> dict[str, Any]:
    """The mean has its sign. A function's result may be missing in a row that has others."""
    is_finite = np.isfinite(before) & np.isfinite(after)
    moves = after[is_finite] - before[is_finite]
    return {
        "mean": float(moves.mean()) if len(moves) else None,
        **{name: float(np.quantile(np.abs(moves), q)) if len(moves) else None for name, q in QUANTILES.items()},
        "missing_in_one": int((np.isfinite(before) != np.isfinite(after)).sum()),
    }


def _flips(before: Array, after: Array) -> dict[str, Any]:
    differs = before != after
    pairs = Counter(zip(before[differs].tolist(), after[differs].tolist(), strict=True))
    common = [{"old": old, "new": new, "count": count} for (old, new), count in pairs.most_common(_MAX_FLIPS)]
    return {"count": int(differs.sum()), "most_common": common}
