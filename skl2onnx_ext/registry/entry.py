"""`Entry`: all that the package knows about one class of estimator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..utils.arrays import Array
from .toolkit import TreeToolkit

#: Takes the frontend's `Context`, the fitted estimator and its input. `Context` has the types of the results.
Converter = Callable[[Any, Any, Any], Any]
#: The estimators directly inside one, under the names that `get_params` gives them or their unfitted templates.
SubEstimators = list[tuple[str, Any]]
#: Gives None for a model that is not fitted.
FindSubEstimators = Callable[[Any], SubEstimators | None]
#: Takes the fitted estimator and its input in Python.
Method = Callable[[Any, Any], Any]
#: The error that the checks allow a model with a steep step; see `Rounding.is_steep`.
STEEP_TOLERANCE = 1e-3


class Combines(Enum):
    #: It applies a function to the result of its last sub-estimator.
    LAST = auto()
    SIDE_BY_SIDE = auto()
    MEAN = auto()


@dataclass(frozen=True, eq=False)
class Combination:
    """How the result of a meta-estimator follows from those of its members."""

    kind: Combines
    is_linear: bool = True
    #: For a mean. None weighs the members equally.
    weights: ArrayLike | None = None
    #: For results side by side, if the user has named them.
    names: Sequence[Any] | None = None


@dataclass(frozen=True)
class Rounding:
    """Where Python's own result depends on the last bits of its arithmetic. Each function takes the estimator."""

    #: Given its input: `[rows]`, those on which it breaks a tie.
    tied_rows: Callable[[Any, Any], Array] = lambda model, X: np.zeros(X.shape[0], bool)
    #: Given its input's `Table`, for a transformer that keeps its training rows: its result for those on which it
    #: breaks a tie, and the file's.
    tied_results: Callable[[Any, Any], tuple[Array, Array]] | None = None
    #: Whether its `fit_transform` rounds otherwise than its `transform`, so that training rows lie around thresholds.
    trains_on_other_bits: Callable[[Any], bool] = lambda model: False
    #: What to do if one of those two changes predictions.
    way_out: str = ""
    #: The scores, other than the usual ones, at which its label changes.
    label_thresholds: Callable[[Any], Sequence[float]] = lambda model: ()
    #: Whether it is as steep as a split in places, and so magnifies rounding errors.
    is_steep: Callable[[Any], bool] = lambda model: False
    #: Whether its float64 result is far less accurate than float64.
    loses_digits: Callable[[Any], bool] = lambda model: False
    #: Whether it adds in float32, in an order that depends on the size of the batch.
    depends_on_batch: bool = False
    #: The logarithm of its result that it really computes, if any.
    log_scale: Callable[[Any], np.ufunc | None] = lambda model: None


@dataclass(frozen=True)
class Counterparts:
    """What Python gives for the outputs of a last step, where `predict` and the usual method for scores do not."""

    labels: Method | None = None
    scores: Method | None = None
    #: `[rows]`: those whose labels Python picks among equals, in no fixed order.
    has_arbitrary_labels: Method | None = None
    #: By the name that skl2onnx gives the output.
    extras: Mapping[str, Method] = field(default_factory=dict)
    #: The same for an output that may have a value for each pair of rows.
    pairwise: Mapping[str, Method] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """It also serves the subclasses. Where a converter is None, skl2onnx's runs."""

    transform: Converter | None = None
    predict: Converter | None = None
    #: Its `inverse_transform`, of a matrix of targets.
    inverse: Converter | None = None
    #: As the last step of the model, if it has other outputs than its prediction.
    outputs: Converter | None = None
    #: For a wrapper whose result is that of one inner estimator. Returns that estimator and its input. If the class
    #: also has a `transform`, as a selector does, that estimator serves only its predictions.
    unwrap: Converter | None = None
    #: Given the `Context` too: whether `predict` gives a single value for each row as `[rows, 1]`.
    predicts_a_matrix: Callable[[Any, Any], bool] | None = None
    combination: Callable[[Any], Combination | None] = lambda model: None
    #: None for a class that holds no estimator.
    sub_estimators: FindSubEstimators | None = None
    #: The toolkit that reads its trees.
    trees: TreeToolkit | None = None
    rounding: Rounding = field(default_factory=Rounding)
    counterparts: Counterparts | None = None
    #: Given the estimator: a sentence for the report, if its `predict` is our own reading and not its library's.
    compared_with: Callable[[Any], str | None] = lambda model: None
    needs_fit: bool = True
    #: Whether it is called to find out which values it rejects. With None it is, unless it is the user's code or
    #: its `transform` converts others. A converter states whatever that cannot show, with `Context.reject`.
    validates_input: bool | None = None
    #: It comes from the extension API.
    is_registered: bool = False
    #: What it takes in place of a table: a list of "records", a vector of "texts" or any "vector", or "lists" of texts.
    takes: Literal["records", "texts", "vector", "lists"] | None = None
    #: Given the estimator: whether it takes an array whose rows have this shape, of several axes, as well as flat rows.
    takes_rows_of: Callable[[Any, tuple[int, ...]], bool] = lambda model, shape: False
    #: The terms that it counts in text.
    vocabulary: Callable[[Any], Sequence[str]] = lambda model: ()
    #: It hands its input as it is to each of its members.
    shares_input: bool = False
    #: Whether it is converted by tracing code.
    is_traced: Callable[[Any], bool] = lambda model: False
    #: Whether the columns that it has recorded are others than those that it takes.
    hides_columns: Callable[[Any], bool] = lambda model: False
    #: For a class whose methods do not tell.
    is_classifier: Callable[[Any], bool] | None = None
