"""Reads an `svm_model` or its text file. libsvm's own parser trusts the file, and crashes on a damaged one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ...errors import InputError, UnsupportedModelError
from ...frontend.support_vectors import SupportVectorMachine
from ...ir.forest import unreadable_model_error
from ...lowering.kernels import Kernel
from ...utils.arrays import F64, I32, I64, Array
from ..unknown import lookup_or_raise, require_known
from .models import N_MARKS, Svm, SvmClassifier, SvmOneClass, SvmRegressor

#: Both in the order of libsvm's numbers for them.
_TYPES: dict[str, type[Svm]] = {
    **dict.fromkeys(("c_svc", "nu_svc"), SvmClassifier),
    "one_class": SvmOneClass,
    **dict.fromkeys(("epsilon_svr", "nu_svr"), SvmRegressor),
}
_KERNELS: dict[str, Any] = {"linear": "linear", "polynomial": "poly", "rbf": "rbf", "sigmoid": "sigmoid"}
_PARAMETERS = {"linear": (), "poly": ("gamma", "degree", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
_FIELDS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv"),
    *("probA", "probB", "prob_density_marks"),
}

#: The lines of a file's header, by their first word.
Header = Mapping[str, Sequence[Any]]


def from_model(model: Any) -> Svm:
    k, settings = model.nr_class, model.param
    sizes = {"label": k, "nSV": k, **dict.fromkeys(("rho", "probA", "probB"), k * (k - 1) // 2)}
    sizes["prob_density_marks"] = N_MARKS
    arrays = {name: values[:size] for name, size in sizes.items() if (values := getattr(model, name, None))}
    header = {
        "svm_type": [list(_TYPES)[settings.svm_type]],
        "kernel_type": [[*_KERNELS, "precomputed"][settings.kernel_type]],
        **{name: [getattr(settings, name)] for name in ("gamma", "degree", "coef0")},
        "nr_sv": arrays.pop("nSV", ()),
        **arrays,
    }
    return _build(header, np.reshape(model.get_sv_coef(), (model.l, k - 1)), model.get_SV(), model)


def from_text(text: str) -> Svm:
    lines = [words for line in text.splitlines() if (words := line.split())]
    end = lines.index(["SV"]) if ["SV"] in lines else len(lines)
    header, rows = {name: values for name, *values in lines[:end]}, lines[end + 1 :]
    require_known(set(header), _FIELDS, "field", "libsvm")
    if end == len(lines) or [str(len(rows))] != header.get("total_sv"):
        raise unreadable_model_error("it is truncated, or has another number of support vectors than it states")
    if not text[-1].isspace():
        raise InputError("it may be truncated within its last number. If it is whole, end it with a line break.")
    count = int(header["nr_class"][0]) - 1
    vectors = [{int(i): float(value) for i, value in (each.split(":") for each in row[count:])} for row in rows]
    if any(len(each) != len(row) - count or [*each] != sorted(each) for each, row in zip(vectors, rows, strict=True)):
        raise unreadable_model_error("the features of a support vector are not in ascending order")
    return _build(header, np.array([row[:count] for row in rows], F64).reshape(len(rows), count), vectors, None)


def _build(header: Header, coefficients: Array, vectors: Sequence[Mapping[int, float]], native: Any) -> Svm:
    kind = lookup_or_raise(header["svm_type"][0], _TYPES, "svm_type", "libsvm")
    fields: dict[str, Any] = {}
    if kind is SvmClassifier:
        fields = {"labels": np.array(header["label"], I64), "counts": [int(each) for each in header["nr_sv"]]}
        if "probA" in header or "probB" in header:
            fields["sigmoids"] = np.array([header["probA"], header["probB"]], F64)
    kernel, rho = _kernel(header), np.array(header.get("rho", ()), F64)
    machine = SupportVectorMachine(kernel, _as_matrix(vectors), coefficients.T, rho, **fields)
    if kind is SvmOneClass and "prob_density_marks" in header:
        return SvmOneClass(machine, native, np.array(header["prob_density_marks"], F64))
    return kind(machine, native)


def _kernel(header: Header) -> Kernel:
    if header["kernel_type"][0] == "precomputed":
        raise UnsupportedModelError(
            "its kernel is precomputed, so it holds no support vectors. Refit it with another kernel."
        )
    name = lookup_or_raise(header["kernel_type"][0], _KERNELS, "kernel", "libsvm")
    return Kernel(name, **{each: (int if each == "degree" else float)(header[each][0]) for each in _PARAMETERS[name]})


def _as_matrix(vectors: Sequence[Mapping[int, float]]) -> Any:
    columns = np.array([feature - 1 for each in vectors for feature in each], I32)
    if columns.min(initial=0) < 0:
        raise UnsupportedModelError(
            f"it has the feature {columns.min() + 1}, but libsvm reads the first column of a matrix as feature 1. "
            "Number the features from 1: in its file, or in the training data."
        )
    values, starts = [value for each in vectors for value in each.values()], np.cumsum([0, *map(len, vectors)])
    return sparse.csr_matrix((np.array(values, F64), columns, starts), (len(vectors), columns.max(initial=0) + 1))
