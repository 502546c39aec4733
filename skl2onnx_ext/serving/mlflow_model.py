"""An exported file as an MLflow `pyfunc` model. Saved models name this module as their loader."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module, util
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..onnx_utils.files import ModelSource, read_bytes
from ..utils.arrays import OBJECT, Array
from .outputs import EXPLANATIONS
from .predictor import Predictor, load
from .rejections import naming_failures
from .results import Results, as_columns
from .signature import Signature

#: They are on no index, where anyone could publish a package of their names, so the model carries them as code.
_OWN_PACKAGES = ("skl2onnx_ext", "skl2onnx_ext_accelerator")
_REQUIREMENTS = ("numpy", "onnx", "onnxruntime", "pandas", "wrapt")
_RESULT_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}


def save_mlflow_model(onx: ModelSource, path: str | Path, *, on_invalid: str | None = None, **arguments: Any) -> None:
    """Saves it in the new folder `path`. `on_invalid` is that of `load`, and the rest goes to `pyfunc.save_model`."""
    with _model_arguments(onx, on_invalid, arguments) as merged:
        import_module("mlflow.pyfunc").save_model(str(path), **merged)


def log_mlflow_model(onx: ModelSource, *, on_invalid: str | None = None, **arguments: Any) -> Any:
    """As `save_mlflow_model`, but to the active run, by `pyfunc.log_model`. Gives MLflow's `ModelInfo`."""
    with _model_arguments(onx, on_invalid, arguments) as merged:
        return import_module("mlflow.pyfunc").log_model(**merged)


@contextmanager
def _model_arguments(onx: ModelSource, on_invalid: str | None, given: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    signature = _signature_of(load(onx, on_invalid=on_invalid, accelerate=False))
    folders = [Path(spec.origin).parent for spec in map(util.find_spec, _OWN_PACKAGES) if spec and spec.origin]
    pins = [f"{name}=={import_module(name).__version__.partition('+')[0]}" for name in _REQUIREMENTS]
    others = dict(given)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "model.onnx")).write_bytes(read_bytes(onx))
        yield {
            "loader_module": __name__,
            "data_path": str(file),
            "signature": signature,
            "model_config": {"on_invalid": on_invalid},
            "code_paths": [*map(str, folders), *others.pop("code_paths", ())],
            "pip_requirements": None if "conda_env" in given else [*pins, *others.pop("extra_pip_requirements", ())],
            **others,
        }


def _signature_of(predictor: Predictor) -> Any:
    """The columns have the type `any`, and the file's own contract checks them.

    MLflow's types refuse categories, time zones and nullable integers, and its server casts 1.5 to a `long`.
    """
    types, signature = import_module("mlflow.types.schema"), predictor.signature
    if _takes_one_matrix(signature):
        (spec,) = signature.specs
        inputs = [types.TensorSpec(spec.dtype, (-1, *(spec.row_shape or [spec.width or -1])))]
    elif signature.takes_objects:
        inputs = [types.ColSpec(types.AnyType(), name, required) for name, required in _columns(signature).items()]
    else:
        inputs = [types.ColSpec(types.AnyType()) for _ in (*signature.columns, *_offset_names(signature))]
    outputs = [
        types.ColSpec(_RESULT_TYPES.get(values.dtype.kind, "string"), name, not predictor.skips_bad_rows)
        for name, values in _result_columns(predictor, predictor.sample_results())
    ]
    can_explain = not set(EXPLANATIONS).isdisjoint(predictor.output_roles.values())
    params = types.ParamSchema([types.ParamSpec("explain", "boolean", False)]) if can_explain else None
    return import_module("mlflow.models").ModelSignature(types.Schema(inputs), types.Schema(outputs), params)


def _takes_one_matrix(signature: Signature) -> bool:
    is_alone = len(signature.specs) == 1 and not (signature.matrix or signature.offset or signature.column_names)
    return is_alone and signature.specs[0].dtype.kind == "f"


def _columns(signature: Signature) -> dict[str, bool]:
    """Whether each is required. MLflow drops all others, so those that a function's file must refuse are listed too."""
    facts = signature.function or {}
    if facts.get("keys"):
        columns = {str(path[0]): True for path in facts["keys"]}
    else:
        columns = {name: spec.contract[0].used for name, spec in signature.columns}
    absent = {key: False for key in facts.get("absent_keys", ()) if key not in columns}
    return columns | absent | dict.fromkeys(_offset_names(signature), True)


def _offset_names(signature: Signature) -> list[str]:
    if (offset := signature.offset) is None:
        return []
    return [f"{offset.name}_{i}" for i in range(width)] if (width := offset.width or 1) > 1 else [offset.name]


def _result_columns(predictor: Predictor, results: Results) -> list[tuple[str, Array]]:
    return as_columns(results.fields, keeps_names=predictor.signature.function is not None)


class _Model:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def get_raw_model(self) -> Predictor:
        return self._predictor

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> Any:
        """A frame with a row for each of `data`, and the columns that the command `predict` writes."""
        pandas = import_module("pandas")
        is_frame = isinstance(data, pandas.DataFrame)
        X, offset = self._from_frame(data, pandas.NA) if is_frame else (data, None)
        try:
            with naming_failures():
                results = self._predictor.named_results(
                    X, offset, EXPLANATIONS if (params or {}).get("explain") else ()
                )
        except InputError as error:  # the server hides the message of any other class
            raise import_module("mlflow.exceptions").MlflowException.invalid_parameter_value(str(error)) from error
        names, columns = zip(*_result_columns(self._predictor, results), strict=True)
        index = data.index if is_frame else None
        series = (_as_series(values, results.is_rejected, index) for values in columns)
        return pandas.DataFrame(dict(enumerate(series))).set_axis(list(names), axis=1)

    def _from_frame(self, frame: Any, null: Any) -> tuple[Any, Any]:
        """MLflow rebuilds each column, and may turn None into NaN. So missing text is a null, as it is in JSON."""
        signature, offset = self._predictor.signature, None
        if names := _offset_names(signature):
            names = names if signature.takes_objects else list(frame.columns[-len(names) :])
            frame, offset = frame.drop(columns=names), frame[names]
        if signature.function and signature.function["keys"]:
            return _as_nested_records(frame, signature.function), offset
        frame = frame.copy(deep=False)
        for name, column in frame.items():
            if column.dtype.kind == "O" and column.hasnans:
                frame[name] = column.astype(OBJECT).where(column.notna(), null)
        return frame, offset


def _as_nested_records(frame: Any, facts: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A gap in a frame is whichever of None and NaN the function takes, and no value for a key that it must not get."""
    records = frame.astype(OBJECT).where(frame.notna(), None).to_dict("records")
    for record in records:
        for key in [key for key, value in record.items() if value is None]:
            if key in facts["absent_keys"]:
                del record[key]
            elif frame[key].dtype.kind == "f" and key not in facts["none_for_nan"]:
                record[key] = np.nan
    return list(records)


def _as_series(values: Array, is_rejected: Array, index: Any) -> Any:
    """A row without an answer holds None, which the server writes as null. NaN would be no JSON."""
    if is_rejected.any():
        values = np.where(is_rejected, np.array(None, OBJECT), values)
    return import_module("pandas").Series(values, index, dtype=values.dtype)


def _load_pyfunc(path: str, model_config: Mapping[str, Any] | None = None) -> _Model:
    return _Model(load(path, **(model_config or {})))
