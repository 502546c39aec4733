"""The work of `convert` and `verify`, which need the Python model and the compiler."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
from skl2onnx import to_onnx

from ..checking import verify
from ..checking.report import Report
from ..frontend.reading import parse_once
from ..onnx_utils import metadata
from ..onnx_utils.files import read_onnx
from ..onnx_utils.protos import ML
from ..registry.lookup import is_classifier_class
from ..registry.structure import final_estimator
from ..serving.signature import input_specs
from .data import read_categories, read_data
from .models import load_model


@parse_once()
def convert_model(
    model: Path, sample: Path, flags: Mapping[str, Any], progress: Callable[[str], None]
) -> tuple[Any, onnx.ModelProto, Report]:
    progress(f"Reading {model} and {sample}")
    fitted, categories = load_model(model), read_categories(flags["categories"])
    notes: list[str] = []
    X = read_data(sample, fitted, categories, flags["decimal"], notes.append)
    options = {name: flags[name] for name in ("precision", "trees", "inputs", "contributions", "offset", "on_invalid")}
    options = {name: value for name, value in {**options, "categories": categories}.items() if value}
    opsets = {domain: flags[name] for domain, name in (("", "opset"), (ML, "ml_opset")) if flags[name] is not None}
    progress("Converting")
    tensors = {"zipmap": False} if is_classifier_class(type(final_estimator(fitted))) else {}
    onx = to_onnx(fitted, X, options={**options, **tensors, "check": False}, target_opset=opsets or None)
    progress(f"Verifying on {X.shape[0]} rows, and on synthetic ones")
    report = verify(fitted, onx, X, tolerance=flags["tolerance"])
    return fitted, onx, replace(report, notes=[*report.notes, *notes])


@parse_once()
def verify_model(
    model: Path, file: Path, data: Path, decimal: str | None, tolerance: float | None, progress: Callable[[str], None]
) -> Report:
    progress(f"Reading {model}, {file} and {data}")
    onx, fitted = read_onnx(file), load_model(model)
    notes: list[str] = []
    X = read_data(data, fitted, metadata.options_in(onx).get("categories", {}), decimal, notes.append, input_specs(onx))
    progress(f"Verifying on {X.shape[0]} rows, and on synthetic ones")
    report = verify(fitted, onx, X, tolerance=tolerance)
    return replace(report, notes=[*report.notes, *notes])
