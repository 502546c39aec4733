"""How one tree model is evaluated, as plain data. Every plan reaches the same leaves."""

from dataclasses import dataclass, fields
from enum import Enum
from typing import Any


class Strategy(str, Enum):
    #: One tree operator of ai.onnx.ml.
    TREE_OPERATOR = "tree_operator"
    #: The others use tensor operators only. Each has a module in `strategies/`.
    TRAVERSAL = "traversal"
    SYMMETRIC_ROW_MAJOR = "symmetric_row_major"
    SYMMETRIC_COLUMN_MAJOR = "symmetric_column_major"
    QUICKSCORER = "quickscorer"
    TABLES = "tables"
    #: One MatMul, for a linear booster.
    LINEAR = "linear"


@dataclass(frozen=True)
class LargeBatch:
    """The branch of an If that batches of more than `above_rows` rows take."""

    strategy: Strategy
    above_rows: int
    chunk_rows: int
    #: Visits the rows in the order of `passes.row_sort_key`.
    sort_rows: bool = False


@dataclass(frozen=True)
class Plan:
    #: For every batch that `large_batch` does not take.
    strategy: Strategy
    reason: str
    #: The most rows that `strategy` gets at once, or None for the whole batch.
    chunk_rows: int | None = None
    large_batch: LargeBatch | None = None
    #: Looks numbers up with a second, small forest where that takes fewer nodes than a binary search.
    tree_lookups: bool = False

    # These two apply to the tree operator.
    reorder_trees: bool = False
    #: Flips splits so that the likelier child is the false branch.
    hot_path: bool = False

    #: Puts both branches in a model-local function, so that they share the attributes that hold the trees.
    as_function: bool = False


def to_json(plan: Plan | LargeBatch) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    changed = {f.name: getattr(plan, f.name) for f in fields(plan) if getattr(plan, f.name) != f.default}
    nested = {name: to_json(value) for name, value in changed.items() if isinstance(value, LargeBatch)}
    return {**changed, **nested, "strategy": plan.strategy.value}
