"""The parts of a `Program`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..ir.date_use import DateUse
from ..ir.ensemble import Ensemble, Link
from ..ir.expressions.expr import Expr
from ..ir.plan import Plan
from ..ir.precision import Arithmetic
from ..ir.table import Column, Table
from ..onnx_utils.builder import Value
from ..probing.values import Examples
from ..registry.entry import Entry
from ..utils.arrays import Array
from .estimator_tree import EstimatorNode
from .predictions import Prediction


@dataclass(frozen=True, eq=False)
class Step:
    """One estimator, with what the graph gives it and gets from it."""

    node: EstimatorNode
    #: By which it was converted. Empty for a user's own converter.
    entry: Entry
    input: Table
    #: None for the last step of the model, whose result is the file's outputs.
    result: Table | Prediction | None


@dataclass(frozen=True, eq=False)
class TreeCall:
    """One use of a tree model. Its trees are read, but `lower` has yet to fold, plan and emit them.

    So `tree_sum` and `leaves` are only declared in the graph; see `Graph.declare`.
    """

    node: EstimatorNode
    #: What the tree model receives.
    input: Table
    ensemble: Ensemble
    arithmetic: Arithmetic
    #: `[rows, outputs]`: the base score plus the sum of the trees.
    tree_sum: Value
    #: The same, with the offset if there is one.
    margin: Value
    #: `[rows, outputs]`, with the option `offset`. It holds the default here, and becomes an input of the file.
    offset: Value | None = None
    #: `[rows, trees]`: the outputs `decision_leaf` and `decision_path`, if the options ask for them.
    leaves: Mapping[str, Value] = field(default_factory=dict)
    #: Gives the `decision_path` of each leaf.
    decision_paths: Callable[[], list[str]] = list
    #: Inside an estimator that skl2onnx converts, the trees were emitted at once, by these plans.
    plans: Sequence[Plan] = ()


@dataclass(frozen=True, eq=False)
class LinearCall:
    """One use of a linear model, whose `margin` is `input @ weights + bias`."""

    node: EstimatorNode
    input: Table
    #: `[columns, outputs]` and `[outputs]`.
    weights: Array
    bias: Array
    margin: Value
    #: None if no `Link` gives its prediction.
    link: Link | None
    classes: Sequence[Any] = ()


@dataclass(frozen=True, eq=False)
class Rejection:
    """Rows that get no answer."""

    #: True for such a row. Its inputs are columns, so it can be evaluated in numpy as well as emitted.
    condition: Expr
    #: The label of the estimator that rejects it.
    step: str
    #: What is wrong with the row. It names the columns.
    message: str
    #: Python drops the row and scores the others, where it would otherwise raise.
    drops_row: bool = False
    #: Python may well accept the row, but the file cannot read its value.
    is_unreadable: bool = False


@dataclass(frozen=True, eq=False)
class InnerCall:
    """Of an estimator by traced code."""

    estimator: Any
    method: str
    operands: Sequence[Expr]
    #: From the values of those to the data that Python gives the estimator.
    data: Callable[[Sequence[Array]], Any]


@dataclass(frozen=True, eq=False)
class TracedCode:
    """What tracing one function or method has shown, besides its result."""

    #: For each column that it receives.
    examples: Mapping[Column, Examples]
    #: Each column whose values or dtype it decides, with the columns from which it computes that.
    columns: Mapping[Column, Sequence[Column]]
    #: The conditions under which one row changes the dtype of its batch, and so the results of the other rows.
    changes_batch: Sequence[Expr]
    #: For those of the columns that it receives which it reads as dates.
    date_uses: Mapping[Column, DateUse] = field(default_factory=dict)
    calls: Sequence[InnerCall] = ()
