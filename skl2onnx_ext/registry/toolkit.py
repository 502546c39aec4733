"""`Toolkit`: the record that describes one library to the rest of the package."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..ir.ensemble import Ensemble
from ..ir.forest import Forest, SymmetricForest
from ..ir.table import Table
from ..utils.arrays import F32, DType
from ..utils.class_names import isinstance_by_name
from ..utils.model_file import ModelFile

#: In place of a method's name: the raw scores of a tree model, before its link.
MARGIN = "margin"


@dataclass(frozen=True)
class PlainCall:
    """A call without settings that gives the same result as one with them."""

    method: str
    #: A function and its further arguments, which give the model to call from the user's. That stays as it is.
    change: tuple[Any, ...] = ()
    #: The names to give the columns, if the model is to read them by position.
    column_names: Sequence[str] | None = None
    #: Code to trace on the data, and on the result.
    before: Callable[[Any], Any] = lambda X: X
    after: Callable[[Any], Any] = lambda result: result


class Toolkit:
    """The defaults suit a library with scikit-learn's API. A subclass overrides them.

    Classes are named as "package.Class" and matched anywhere in a model's MRO, so the library is never imported.
    """

    #: Further packages whose classes `entries` covers.
    other_packages: tuple[str, ...] = ()
    #: The base classes of its models that lack scikit-learn's API, and so cannot be part of another model.
    standalone_classes: tuple[str, ...] = ()
    #: Its classes that cannot predict, or not on every machine. `wrap` gives what is exported in their place.
    wrapped_classes: tuple[str, ...] = ()
    #: The subclass of `Reference` that predicts with the standalone ones.
    reference: type | None = None
    #: Whether its estimators treat an integer and the same number as a float alike.
    reads_integers_as_floats = False
    #: The names under which pip installs it.
    distributions: tuple[str, ...] = ()
    #: Classes at the top of the package to register with skl2onnx. Empty if skl2onnx already knows the library.
    registered_classes: tuple[str, ...] = ()
    #: Classifiers that do not inherit from `ClassifierMixin`.
    classifier_classes: tuple[str, ...] = ()
    #: The arguments of its predicting methods that do not change the result.
    harmless_settings: tuple[str, ...] = ()
    #: The classes that wrap a table for `predict`.
    data_classes: tuple[str, ...] = ()
    #: Attributes or methods that give the training columns' names, and their number or a list of that length.
    column_name_attributes: tuple[str, ...] = ()
    column_count_attributes: tuple[str, ...] = ()
    #: The library names unnamed columns with this prefix and their position.
    default_column_prefix = ""

    def __init__(self, name: str, package: str, entries: Mapping[str, Any] | None = None) -> None:
        #: As messages spell it.
        self.name = name
        #: As `import` spells it. Its code is never traced.
        self.package = package
        #: The `Entry` of each of its classes. Those of its tree models are added to these.
        self.entries = entries or {}

    def read_frame(self, X: Any, max_rows: int | None) -> pd.DataFrame | None:
        """The first rows of one of the library's own frames, or None if `X` is something else."""
        return None

    def select_columns(self, model: Any, X: Any) -> Any:
        """The part of the data that a standalone model reads."""
        return X

    def fold_models(self, value: Any) -> list[Any] | None:
        """The models in the result of the library's own cross-validation, or None if `value` is something else."""
        return None

    def plain_call(self, model: Any, method: str, settings: dict[str, Any]) -> PlainCall:
        """Removes those that it honours from `settings`, the arguments that differ from the method's defaults."""
        return PlainCall(method)

    def silenced(self) -> AbstractContextManager[Any]:
        """Keeps its models from printing while the checks call them."""
        return nullcontext()

    def wrap(self, model: Any) -> Any:
        """An object with scikit-learn's methods for predicting, whose class has an entry."""
        raise NotImplementedError

    @property
    def reads_files(self) -> bool:
        return type(self).load_file is not Toolkit.load_file

    def recognizes_file(self, file: ModelFile) -> bool:
        """Whether it is in one of the library's own formats. That must show without the library."""
        return False

    def load_file(self, file: ModelFile) -> Any:
        """Runs none of the file's code. It may raise anything for a damaged one, but must not end the process."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class ParsedModel:
    """The result of the slow half of reading, which does not depend on the data and so is done once per model."""

    trees: Forest | SymmetricForest
    #: The quick half: connects the trees to the columns that the model receives.
    bind: Callable[[Table], Ensemble]


class TreeToolkit(Toolkit, ABC):
    """One that has tree models. A subclass sets `model_classes` and `parse`."""

    reads_integers_as_floats = True
    #: Whether plain skl2onnx converts its tree models.
    is_known_to_skl2onnx = False
    #: The base classes of the models that `parse` reads.
    model_classes: tuple[str, ...]
    #: Models without the scikit-learn API. They are always fitted, and cannot be a step of a Pipeline.
    bare_classes: tuple[str, ...] = ()
    #: Whether it stores column names with underscores for spaces.
    replaces_spaces_in_names = False
    #: See `Entry.validates_input`. Otherwise `parse` must state the `rejected_values`.
    validates_input = False
    #: Whether its own `predict` adds the trees in float32.
    sums_in_float32 = False
    #: Whether it reads the absent entries of a sparse matrix as missing, and not as zero.
    absent_is_missing = False
    #: Whether a null in a categorical column of polars ends the process, where one in a text column only raises.
    crashes_on_null_categories = False

    @abstractmethod
    def parse(self, model: Any) -> ParsedModel:
        """Call it through `reading.read`, which caches the result and reports an unreadable model."""

    def is_bare(self, model: Any) -> bool:
        return isinstance_by_name(model, *self.bare_classes)

    def is_fitted(self, model: Any) -> bool | None:
        """None leaves the question to scikit-learn."""
        return True if self.is_bare(model) else None

    def sub_estimators(self, model: Any) -> list[tuple[str, Any]]:
        """Other estimators that take part in the model's prediction, with their parameter names."""
        return []

    def extra_options(self, model: Any) -> tuple[str, ...]:
        """The skl2onnx options that the model takes besides those of any regressor or classifier."""
        return ()

    def predict_leaves(self, model: Any, X: Any) -> Any:
        """The output `decision_leaf`. Needed only if `extra_options` offers it."""
        raise NotImplementedError

    def decision_paths(self, model: Any) -> list[str]:
        """The output `decision_path` for each leaf. Needed only if `extra_options` offers it."""
        raise NotImplementedError

    def input_dtype(self, model: Any, given: DType) -> DType:
        """The dtype to which `predict` converts a numeric array."""
        return F32

    def accepts_unseen_categories(self, model: Any) -> bool:
        """Whether it is safe to call `predict` with a category that training never saw."""
        return True

    def local_model(self, model: Any) -> Any:
        """The model as one that predicts in this process, if it was trained on a cluster."""
        return model

    def predict(self, model: Any, X: Any) -> Any:
        return model.predict(X)

    def predicts_a_matrix(self, model: Any) -> bool:
        """Whether `predict` gives a single value for each row as `[rows, 1]`."""
        return False

    def predict_margin(self, model: Any, X: Any) -> Any:
        """The raw scores of a model, or of a Pipeline that ends in one, that has no `decision_function`."""
        raise NotImplementedError
