"""Data in the order, the names and the dtypes that the model's `predict` takes, or that a file declares."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..program.program import CategoriesByColumn
from ..registry.structure import descendants
from ..registry.training_columns import column_names
from ..serving.signature import InputSpec
from ..serving.tensors import positions_for, tensors_for
from ..utils.arrays import F64, I64, OBJECT, DType


def in_training_order(model: Any, X: Any) -> Any:
    """Some libraries would read a reordered frame by position, and scikit-learn would refuse it."""
    names = column_names(descendants(model))
    if not isinstance(X, pd.DataFrame) or names is None or names == list(X.columns):
        return X
    try:
        return X.iloc[:, positions_for([InputSpec("X", F64, [None, len(names)], names)], X)[0]]
    except InputError:
        return X


def as_declared(X: Any, specs: Sequence[InputSpec], may_widen: bool = False) -> Any:
    """`X` in the file's dtypes where those are narrower, so that each synthetic value reaches the file unchanged."""

    def converted(values: Any, dtype: DType) -> Any:
        is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf" and dtype != OBJECT
        is_wider = dtype == F64 or np.can_cast(values.dtype, dtype) if is_plain else True
        return values.astype(dtype) if is_plain and (may_widen or not is_wider) else values

    tensors_for(specs, X)  # refuses a value that its input cannot hold
    if not isinstance(X, pd.DataFrame):
        return converted(X, specs[0].dtype) if len({spec.dtype for spec in specs}) == 1 else X
    dtypes = {i: spec.dtype for spec, positions in zip(specs, positions_for(specs, X), strict=True) for i in positions}
    columns = [converted(each, dtypes[i]) if i in dtypes else each for i, (_, each) in enumerate(X.items())]
    return pd.concat(columns, axis=1).set_axis(X.columns, axis=1)


def with_model_dtypes(
    frame: pd.DataFrame, categories: CategoriesByColumn, recoded: Collection[str] = ()
) -> pd.DataFrame:
    """Gives categorical columns the dtype that their library needs. Only those in `recoded` lose a `category` dtype."""
    frame = frame.copy() if categories else frame
    for name, known in categories.items():
        values = frame.get(name)
        if values is None or (isinstance(values.dtype, pd.CategoricalDtype) and (known is None or name not in recoded)):
            continue
        if known is not None:
            frame[name] = pd.Categorical.from_codes(
                pd.Index(known, dtype=object).get_indexer(values.astype(object)), known
            )
        elif values.dtype.kind == "f" and (values == values.round()).all():
            frame[name] = values.astype(I64)
    return frame
