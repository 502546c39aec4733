"""The work of `convert` and `verify`, which need the Python model and the compiler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import pandas as pd
from skl2onnx import to_onnx

from ..checking import verify
from ..checking.report import Report
from ..errors import InputError
from ..frontend.own_code.calling import is_function
from ..frontend.reading import parse_once
from ..onnx_utils import metadata
from ..onnx_utils.files import read_onnx
from ..onnx_utils.protos import ML
from ..registry.lookup import is_classifier_class
from ..registry.scoring_function import Takes
from ..registry.structure import final_estimator
from ..serving.signature import InputSpec, input_specs, signature_of
from .data import Categories, read_categories, read_columns, read_data
from .function_calls import OpenFunction
from .mlflow_models import signature_specs
from .models import load_model
from .tables.sources import Source

#: A function of one record takes milliseconds for each.
_MAX_VERIFIED_RECORDS = 2000
_ARGUMENTS = {
    Takes.TABLE: "the table",
    Takes.RECORDS: "a list of records",
    Takes.RECORD: "each record",
    Takes.KEYWORDS: "the values of each row as named arguments",
    Takes.SERIES: "each row as a Series",
    Takes.LIST: "each row as a list",
    Takes.ARRAY: "each row as a vector",
}


@parse_once()
def convert_model(
    model: Path, sample: Source, flags: Mapping[str, Any], progress: Callable[[str], None]
) -> tuple[str, onnx.ModelProto, Report]:
    """With the name of the model's class, or of the function."""
    progress(f"Reading {model} and {sample}")
    fitted, categories = load_model(model), read_categories(flags["categories"])
    notes: list[str] = []
    if is_function(fitted):
        function = OpenFunction.of(fitted, flags["takes"])
        X, way = _read_for(function, sample, categories, flags["decimal"], notes.append, signature_specs(fitted))
        (exported, rows), X, name = function.bound(X, way), _to_verify(function, X, way, notes.append), function.name
        notes.append(
            f"{name} was called with {_ARGUMENTS[way]}." + " --takes chooses another way." * (not flags["takes"])
        )
    elif flags["takes"]:
        raise InputError(f"--takes is for a function, and {model} is a {type(fitted).__name__}. Leave it out.")
    else:
        X = rows = read_data(sample, fitted, categories, flags["decimal"], notes.append)
        exported, name = fitted, type(fitted).__name__
    if flags["explain"] and not (flags["contributions"] or flags["reasons"]):
        raise InputError("--explain needs --contributions or --reasons.")
    step = f"{flags['explain']}__" if flags["explain"] else ""
    options = {name: flags[name] for name in ("precision", "trees", "inputs", "offset", "on_invalid")}
    options |= {step + name: flags[name] for name in ("contributions", "reasons", "reasons_for")}
    options = {name: value for name, value in {**options, "categories": categories}.items() if value}
    opsets = {domain: flags[name] for domain, name in (("", "opset"), (ML, "ml_opset")) if flags[name] is not None}
    progress("Converting")
    tensors = {"zipmap": False} if is_classifier_class(type(final_estimator(exported))) else {}
    options |= {**tensors, "check": False}
    onx = to_onnx(exported, rows, name=f"ONNX({name})", options=options, target_opset=opsets or None)
    progress(f"Verifying on {len(X)} rows, and on synthetic ones")
    report = verify(fitted, onx, X, tolerance=flags["tolerance"])
    return name, onx, replace(report, notes=[*report.notes, *notes, *_notes_on_unused_keys(onx)])


@parse_once()
def verify_model(
    model: Path, file: Path, data: Source, flags: Mapping[str, Any], progress: Callable[[str], None]
) -> Report:
    progress(f"Reading {model}, {file} and {data}")
    onx, fitted, decimal, names = read_onnx(file), load_model(model), flags["decimal"], flags["expected"]
    if names and is_function(fitted):
        raise InputError("--expected is for a model that cannot predict here, and a function can. Leave it out.")
    expected = read_columns(data, names, decimal) if names else None
    notes: list[str] = []
    categories, facts = metadata.options_in(onx).get("categories", {}), metadata.read(onx).get("function")
    if facts and is_function(fitted):
        function = OpenFunction.of(fitted, facts["takes"], facts["keys"])
        X, way = _read_for(function, data, categories, decimal, notes.append, input_specs(onx))
        X = _to_verify(function, X, way, notes.append)
    elif facts or is_function(fitted):
        origin = f"the function {facts['name']}" if facts else "an estimator"
        raise InputError(f"{file} was exported from {origin}, and not from {model}. Give what it came from.")
    else:
        X = read_data(data, fitted, categories, decimal, notes.append, input_specs(onx), names)
    progress(f"Verifying on {len(X)} rows, and on synthetic ones")
    report = verify(fitted, onx, X, tolerance=flags["tolerance"], expected=expected)
    return replace(report, notes=[*report.notes, *notes])


def _read_for(
    function: OpenFunction,
    data: Source,
    categories: Categories,
    decimal: str | None,
    warn: Callable[[str], None],
    specs: Sequence[InputSpec],
) -> tuple[Any, Takes]:
    X = read_data(data, function, categories, decimal, warn, specs)
    names = [name for spec in specs for name in spec.columns or ()]
    X = X[names] if names and isinstance(X, pd.DataFrame) and set(names) <= set(X.columns) else X
    try:
        return X, function.way_for(X)
    except InputError as error:
        raise InputError(f"Cannot score the rows of {data}: {error}.") from error


def _to_verify(function: OpenFunction, X: Any, way: Takes, warn: Callable[[str], None]) -> Any:
    sample = function.sample(X, way)
    if way in (Takes.TABLE, Takes.RECORDS) or len(sample) <= _MAX_VERIFIED_RECORDS:
        return sample
    step = -(-len(sample) // _MAX_VERIFIED_RECORDS)
    warn(f"The function takes one record at a time, so one in {step} of the {len(sample):,} rows was verified.")
    return sample[::step]


def _notes_on_unused_keys(onx: onnx.ModelProto) -> list[str]:
    signature = signature_of(onx)
    if not signature.function or signature.function["takes"] == Takes.TABLE or not signature.column_names:
        return []
    unused = [name for name, each in zip(signature.column_names, signature.contract, strict=True) if not each.used]
    note = f"No result depends on the values of {unused}, but a record must have every key of the sample."
    return [note] * bool(unused)
