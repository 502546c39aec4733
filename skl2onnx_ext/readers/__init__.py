"""Fitted model to `Ensemble`. A reader touches its library only through the model that it is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..errors import ExportError
from ..ir.ensemble import Ensemble
from ..ir.forest import corrupt_model_error
from ..ir.table import Table
from .catboost import reader as catboost
from .lightgbm import reader as lightgbm
from .sklearn import reader as sklearn
from .xgboost import reader as xgboost

Reader = Callable[[Any, Table], Ensemble]

READERS: dict[str, Reader] = {
    "lightgbm.LGBMModel": lightgbm.read,
    "lightgbm.Booster": lightgbm.read,
    "xgboost.XGBModel": xgboost.read,
    "xgboost.Booster": xgboost.read,
    "catboost.CatBoost": catboost.read,
    "sklearn.DecisionTreeRegressor": sklearn.read_forest,
    "sklearn.DecisionTreeClassifier": sklearn.read_forest,
    "sklearn.ForestRegressor": sklearn.read_forest,
    "sklearn.ForestClassifier": sklearn.read_forest,
    "sklearn.BaseGradientBoosting": sklearn.read_boosting,
    "sklearn.BaseHistGradientBoosting": sklearn.read_histogram_boosting,
    "sklearn.IsolationForest": sklearn.read_isolation_forest,
}


def read(reader: Reader, model: Any, table: Table) -> Ensemble:
    try:
        return reader(model, table)
    except ExportError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise corrupt_model_error(f"its description cannot be read ({type(error).__name__}: {error})") from error
