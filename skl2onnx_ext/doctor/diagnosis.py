"""`diagnose` and `repair`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx

from ..onnx_utils.files import ModelSource, read_onnx
from ..onnx_utils.protos import opsets_of
from ..onnx_utils.runtime import installed_version, load_error_in_subprocess
from . import edits
from .findings import Finding, Severity, error
from .runtime_bugs import runtime_bugs
from .runtime_versions import Release, parse_release, version_findings
from .type_check.walker import check_types

#: A fix can uncover the next fault, as when a function is called with two types.
_MAX_REPAIR_ROUNDS = 6
#: onnxruntime lacks the kernels of most operators before it.
_OLDEST_OPSET = 7
#: onnxruntime knows more operators, and forgives more, than the standard.
_HARMLESS_IF_LOADABLE = ("operator", "node", "input-type")


@dataclass(frozen=True)
class Diagnosis:
    findings: Sequence[Finding]
    #: Whether the installed onnxruntime loads the file.
    loads: bool

    @property
    def ok(self) -> bool:
        return all(finding.severity is not Severity.ERROR for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        return {"format": 1, "ok": self.ok, "loads": self.loads, "findings": [each.to_dict() for each in self.findings]}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        errors = sum(finding.severity is Severity.ERROR for finding in self.findings)
        verdict = f"The file {'loads' if self.loads else 'does not load'} in onnxruntime {installed_version()}."
        counts = f"Errors: {errors}. Warnings: {len(self.findings) - errors}."
        return "\n\n".join([*map(str, self.findings), f"{verdict} {counts}"])

    __repr__ = __str__


@dataclass(frozen=True)
class Repair:
    model: onnx.ModelProto
    changes: Sequence[str]
    #: The diagnosis of the repaired model.
    diagnosis: Diagnosis

    @property
    def ok(self) -> bool:
        return self.diagnosis.ok

    def __str__(self) -> str:
        return "\n".join([*(f"changed: {change}" for change in self.changes or ["nothing"]), "", str(self.diagnosis)])

    __repr__ = __str__


def diagnose(onx: ModelSource, runtime: str | None = None) -> Diagnosis:
    """Finds why an ONNX file does not load, or may mislead.

    `onx` is a proto, its bytes or a path. `runtime` names the onnxruntime that will serve it, such as "1.18".
    """
    model, release = read_onnx(onx), None if runtime is None else parse_release(runtime)
    checked = check_types(model)
    findings = [*version_findings(model, release or parse_release(installed_version())), *checked.findings]
    findings += dict.fromkeys(finding for visit in checked.visited for finding in runtime_bugs(*visit, release))
    load_error = load_error_in_subprocess(model)
    if load_error is None:
        findings = [replace(f, severity=Severity.WARNING) if f.code in _HARMLESS_IF_LOADABLE else f for f in findings]
        findings = [f for f in findings if release or f.code != "too-new"]
    elif all(finding.severity is not Severity.ERROR for finding in findings):
        findings.append(_load_finding(model, load_error))
    return Diagnosis(sorted(findings, key=lambda finding: finding.severity is not Severity.ERROR), load_error is None)


def _load_finding(model: onnx.ModelProto, message: str) -> Finding:
    """For a refusal that no other finding explains."""
    problem, opset = f"onnxruntime refuses it: {message}", opsets_of(model).get("", _OLDEST_OPSET)
    if "construct locale" in message:
        cure = "Install that locale, or export again with the vectorizer's option locale='C.UTF-8'."
        return error("load", "the StringNormalizer nodes", f"Their locale is not installed here, so {problem}", cure)
    if opset < _OLDEST_OPSET:
        cure = f"Export for opset {_OLDEST_OPSET} or later, or raise it with `onnx.version_converter`."
        return error("load", "the main opset", f"The file has opset {opset}, which is too old, so {problem}", cure)
    if "NOT_IMPLEMENTED" in message:
        cure = "Compute that node in float, export for a later opset, or upgrade onnxruntime."
        return error("load", "the file", problem, cure)
    return error("load", "the file", problem, "Correct what the message names.")


def repair(onx: ModelSource, runtime: str | None = None) -> Repair:
    """Inserts casts and corrects declarations in a copy of the model, and checks that the copy loads."""
    model, release = read_onnx(onx), parse_release(runtime or installed_version())
    attempts = []
    for widen in (True, False):  # the wider type loses nothing, but may lack a kernel
        repaired, changes = apply_fixes(model, widen, release)
        attempts.append(Repair(repaired, changes, diagnose(repaired, runtime)))
        if attempts[-1].diagnosis.loads:
            return attempts[-1]
        if not changes:
            break
    return attempts[0]


def findings_in(model: onnx.ModelProto) -> list[Finding]:
    """The faults in types, shapes and structure, found without loading the model."""
    return list(check_types(model).findings)


def apply_fixes(
    model: onnx.ModelProto, widen: bool = True, release: Release | None = None
) -> tuple[onnx.ModelProto, list[str]]:
    """A repaired copy, and a description of each change. With `release`, versions are also lowered to suit it."""
    repaired, changes = onnx.ModelProto(), []
    repaired.CopyFrom(model)
    for _ in range(_MAX_REPAIR_ROUNDS):
        findings = [*(version_findings(repaired, release) if release else ()), *check_types(repaired, widen).findings]
        fixes = [(f"{finding.where}: {finding.cure}", finding._fix) for finding in findings if finding._fix]
        if not fixes:
            break
        for change, fix in fixes:
            fix()
            changes.append(change)
        for body in (repaired.graph, *repaired.functions):
            edits.sort_nodes(body)
    return repaired, changes
