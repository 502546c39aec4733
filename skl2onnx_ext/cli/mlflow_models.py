"""MODEL as the folder of a saved MLflow model."""

import importlib
import inspect
import os
from pathlib import Path
from typing import Any

from ..errors import InputError, short_message
from ..serving.signature import InputSpec
from ..utils.arrays import F64, OBJECT
from ..utils.class_names import isinstance_by_name
from .imported import missing_package_error

MLMODEL = "MLmodel"


def load_mlflow_model(folder: Path) -> Any:
    """A flavour's own model, or else the loaded `PythonModel` with its artifacts."""
    if not (folder / MLMODEL).is_file():
        inner = next(folder.glob(f"*/{MLMODEL}"), None)
        way_out = f"Give {inner.parent}." if inner else "Give the model's file, or module:function."
        raise InputError(f"{folder} is a folder without an {MLMODEL} file, so it is no saved MLflow model. {way_out}")
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    try:
        loaded = importlib.import_module("mlflow.pyfunc").load_model(str(folder.resolve()), suppress_warnings=True)
    except ModuleNotFoundError as error:
        raise missing_package_error(folder, error) from error
    except Exception as error:  # it runs the user's code
        raise InputError(f"MLflow cannot load {folder} ({type(error).__name__}: {short_message(error)}).") from error
    flavor = loaded.metadata.flavors["python_function"]
    if "python_model" in flavor or "model_code_path" in flavor:
        model = loaded.unwrap_python_model()
        return inspect.unwrap(model.func) if isinstance_by_name(model, "mlflow._FunctionPythonModel") else loaded
    try:
        return loaded.get_raw_model()
    except (NotImplementedError, AttributeError) as error:
        raise InputError(
            f"{folder} is loaded by {flavor['loader_module']}, which does not give its model. Write a function that "
            "loads and calls the model, and convert that as module:function."
        ) from error


def signature_specs(model: Any) -> list[InputSpec]:
    """The columns to which MLflow converts a table for a `PythonModel`. Empty unless all have names and plain types."""
    schema = model.metadata.get_input_schema() if isinstance_by_name(model, "mlflow.PyFuncModel") else None
    columns = schema.inputs if schema and schema.has_input_names() and not schema.is_tensor_spec() else []
    if not all(hasattr(each.type, "to_numpy") and each.required for each in columns):
        return []
    dtypes = [each.type.to_numpy() for each in columns]
    return [
        InputSpec(each.name, {"U": OBJECT, "S": OBJECT, "M": F64}.get(dtype.kind, dtype), [None], [each.name])
        for each, dtype in zip(columns, dtypes, strict=True)
    ]
