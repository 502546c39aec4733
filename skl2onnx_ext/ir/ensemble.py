"""What a reader returns: the trees, the columns that they read, and how their sum becomes a prediction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

from ..utils.arrays import Array, ReadOnlyArrays
from .ctr import Ctr
from .expressions.expr import Expr
from .forest import Forest, Splits, SymmetricForest, unreadable_model_error
from .table import Column, Table


class Link(Enum):
    """The function from the margin (the raw score) to the prediction."""

    IDENTITY = auto()
    EXP = auto()
    SIGMOID = auto()
    SOFTMAX = auto()
    SOFTPLUS = auto()
    #: `z * abs(z)`, for a model fitted on the square root of its target.
    SIGNED_SQUARE = auto()
    #: 1 for a positive margin, else 0.
    STEP = auto()
    ARGMAX = auto()
    #: Each row in ascending order, so that quantiles do not cross.
    SORTED = auto()
    #: `(z[0], exp(2 * z[1]))`
    MEAN_AND_VARIANCE = auto()
    #: The margin already holds the probability of each class.
    PROBABILITIES = auto()


@dataclass(frozen=True, eq=False)
class LinearLeaves(ReadOnlyArrays):
    """Leaf `i` predicts `constant[i] + weights[i] @ x[features[i]]`, or its ordinary value if one of those `x` is NaN.

    `features` and `weights` are `[leaves, terms]`. Short rows are padded with feature `len(columns)`, which is zero.
    """

    columns: Sequence[Column]
    constant: Array
    features: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class ClassSpec(ReadOnlyArrays):
    """How the scores of one classification target become a label."""

    classes: Array
    #: Each output is an independent binary label.
    multilabel: bool = False
    #: With a single score or multilabel, the second class wins above this margin.
    decision_threshold: float = 0.0
    second_wins_ties: bool = False
    #: `[classes]`. If given, the class with the largest ratio of probability to threshold wins.
    class_thresholds: Array | None = None


@dataclass(frozen=True, eq=False)
class InitEstimator:
    """An estimator whose prediction, converted to a margin, is added to the sum of the trees."""

    model: Any
    table: Table
    #: Probabilities are clipped to `[epsilon, 1 - epsilon]` before their logarithm is taken.
    epsilon: float
    #: Whether the log-probabilities of several classes have their mean subtracted.
    is_centered: bool


@dataclass(frozen=True, eq=False)
class Ensemble(ReadOnlyArrays):
    """Predicts `link(margin * scale / divisor)`, where the margin is `base_score` plus the sum of the trees."""

    #: Feature `i` of the splits, as the library sees it: after the library's own casts and category codes.
    columns: Sequence[Column | Ctr]
    splits: Splits
    trees: Forest | SymmetricForest
    #: `[outputs]`
    base_score: Array
    link: Link = Link.IDENTITY
    scale: float = 1.0
    divisor: float = 1.0
    #: One for each target of a classifier. The outputs of the targets are concatenated.
    class_specs: Sequence[ClassSpec] = ()
    linear_leaves: LinearLeaves | None = None
    #: `[columns, outputs]`. A linear booster has no trees, and adds `columns @ linear_coef` with NaN as zero.
    linear_coef: Array | None = None
    init: InitEstimator | None = None
    #: Each tree has its own output, a small integer that needs no float64 under any precision.
    predicts_leaf_ids: bool = False
    #: For an outlier detector, whose prediction is an anomaly score: rows above this are outliers.
    outlier_threshold: float | None = None
    #: The columns that `predict` takes only with the `category` dtype, and their categories.
    #: None marks a column that it takes only as integers or text.
    categories_by_column: Mapping[str, Sequence[Any] | None] = field(default_factory=dict)
    #: Numpy code that takes the place of `link`, for a registered model.
    link_function: Callable[[Any], Any] | None = None
    #: `[outputs]`: the part of the margin that an offset replaces. None if the library has no offsets.
    default_offset: Array | None = None
    #: For each of `columns`: the columns of the library's input that it is made of, by position. SHAP values treat
    #: those with the same positions as one feature. Empty if each column is a feature of its own.
    library_columns: Sequence[Mapping[int, Column]] = ()
    #: The library's own SHAP values add up to the margin divided by this.
    shap_divisor: float = 1.0
    #: For a library that splits at values of its training data, and not between them: whether such a value is the
    #: threshold itself and goes "left", or is the next float32 and goes "right".
    training_values_go: Literal["left", "right"] | None = None
    #: Each column on which `predict` can raise, with the condition, and that in words, such as "is missing".
    rejected_values: Sequence[tuple[Column, Expr, str]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trees.split_id.max(initial=-1) >= len(self.splits) or not self.trees.values.shape[1]:
            raise unreadable_model_error("its trees lack splits or leaves")
