"""What a reader gives: the trees, what they read, and how their sum becomes a prediction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeVar

from ..errors import UnsupportedModelError
from ..utils.arrays import Array
from ..utils.versions import VERSION, version_of
from .ctr import Ctr
from .forest import Forest, Splits, SymmetricForest, corrupt_model_error
from .table import Column

Entry = TypeVar("Entry")


class Link(Enum):
    IDENTITY = auto()
    EXP = auto()
    SIGMOID = auto()
    SOFTMAX = auto()
    SOFTPLUS = auto()
    SIGNED_SQUARE = auto()
    STEP = auto()
    ARGMAX = auto()
    SORTED = auto()
    MEAN_AND_VARIANCE = auto()
    #: The sum already holds each class's probability.
    PROBABILITIES = auto()


@dataclass(frozen=True, eq=False)
class LinearLeaves:
    """Leaf `i` is `constant[i] + weights[i] @ x[features[i]]`, or its plain value if one of those is NaN.

    Rows are padded with the feature `len(columns)`, which is zero.
    """

    columns: Sequence[Column]
    constant: Array
    features: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class ClassSpec:
    classes: Array
    #: Each output is a label of its own.
    multilabel: bool = False
    #: With one score, the second class wins above this margin.
    decision_threshold: float = 0.0
    second_wins_ties: bool = False


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Predicts `link(margin * scale / divisor)`, where the margin is `base` plus the sum of the trees."""

    columns: Sequence[Column | Ctr]
    tests: Splits
    trees: Forest | SymmetricForest
    base: Array
    link: Link = Link.IDENTITY
    scale: float = 1.0
    divisor: float = 1.0
    #: One for each target of a classifier, whose outputs stand side by side.
    class_specs: Sequence[ClassSpec] = ()
    linear_leaves: LinearLeaves | None = None
    #: Takes the place of the trees: the sum is `columns @ weights`, with NaN as zero.
    weights: Array | None = None
    adds_in_float: bool = False
    #: The levels of each column that `predict` takes only with the `category` dtype; None for only as integers.
    dtypes: Mapping[str, Sequence[Any] | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.trees.test.max(initial=-1) >= len(self.tests.feature) or not self.trees.values.shape[1]:
            raise corrupt_model_error("its trees lack splits or leaves")


def lookup_or_raise(name: object, table: Mapping[str, Entry], what: str, package: str) -> Entry:
    if name not in table:
        raise unsupported_error(f"the {what} {name!r}", package, f"Refit with one of {', '.join(sorted(table))}")
    return table[str(name)]


def require_known(found: set[str], expected: set[str], what: str, package: str) -> None:
    if found - expected:
        raise unsupported_error(f"the {what} {min(found - expected)!r}", package)


def unsupported_error(thing: str, package: str, hint: str = "Refit without it") -> UnsupportedModelError:
    return UnsupportedModelError(
        f"{thing} of {package} {version_of(package)} is unknown to skl2onnx_ext {VERSION}. "
        f"{hint}, upgrade skl2onnx_ext, or register your own converter."
    )
