"""JSON Schemas (draft 2020-12) of what `Predictor.predict_json` takes and gives.

They hold no references, so that they can be placed anywhere in an OpenAPI document.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..onnx_utils.contract import ISO_8601, ColumnContract, ColumnKind
from ..utils.arrays import OBJECT, group_by
from .json_requests import row_width
from .json_results import key_of
from .results import Field, ResultNames
from .signature import InputSpec, Signature

Schema = dict[str, Any]

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_MAX_EXAMPLES = 20
_NUMBER = {"type": ["number", "null"]}
_RESULT_TYPES = {"f": _NUMBER["type"], "i": "integer", "u": "integer", "b": "boolean"}


def request_schema(signature: Signature) -> Schema:
    facts = signature.function if signature.function and signature.function["takes"] != "table" else {}
    columns = [
        _column(spec, facts, name if signature.takes_objects else i) for i, (name, spec) in enumerate(signature.columns)
    ]
    offset = [{"type": "number"}] * (signature.offset.width or 1) if signature.offset else []
    if signature.takes_objects:
        row = _record(signature, facts, columns)
        if signature.offset:
            row["properties"][signature.offset.name] = _list(offset) if offset[1:] else offset[0]
            row["required"].append(signature.offset.name)
        forms = [row]
    elif (width := row_width(signature)) is None:
        forms = [{"type": "array", "items": columns[0]}]
    else:
        forms = [_list([*columns, *offset])] if width > 1 else [columns[0], _list(columns)]
    rows = {"type": "array", "items": {"anyOf": forms} if forms[1:] else forms[0]}
    return {**_DIALECT, "description": "One row, or a list of rows.", "anyOf": [forms[0], rows]}


def _record(signature: Signature, facts: Mapping[str, Any], columns: Sequence[Schema]) -> Schema:
    """A function needs every key of its sample. A table may lack the columns that are not used."""
    paths = facts.get("keys") or [[name] for name in signature.column_names or ()]
    record = _nested(list(zip(paths, columns, strict=True)), facts.get("absent_keys", ()))
    if not facts:
        record["required"] = [name for name, spec in signature.columns if spec.contract[0].used]
    return record


def _nested(columns: Sequence[tuple[Sequence[Any], Schema]], absent_keys: Sequence[str]) -> Schema:
    """`columns` has the path of keys and positions of each."""
    parts = {
        key: _nested([(path[1:], each) for path, each in own], absent_keys) if own[0][0][1:] else own[0][1]
        for key, own in group_by(columns, lambda each: each[0][0]).items()
    }
    if 0 in parts:
        return _list(list(parts.values()))
    refused: Schema = {key: {"not": {}} for key in absent_keys if key not in parts}
    return {"type": "object", "properties": parts | refused, "required": list(parts)}


def _column(spec: InputSpec, facts: Mapping[str, Any], key: Any) -> Schema:
    """`facts` are the metadata's `function`, if that takes records."""
    (contract,) = spec.contract
    if not contract.used:
        return {"description": "Not used."}
    if contract.holds_times:
        return _times(contract)
    if spec.dtype == OBJECT and contract.kind is not ColumnKind.NUMBER:
        takes_null = (contract.missing.none if facts or isinstance(key, int) else contract.missing.null) is not None
        others = ["number", "boolean"] if contract.kind is ColumnKind.ANY else []
        return {"type": ["string", *others, *["null"] * takes_null], **_text_notes(spec)}
    if spec.dtype.kind in "fO":
        takes_null = not facts or key in facts["none_for_nan"]
        return {"type": ["number", "boolean", *["null"] * takes_null]}
    if spec.dtype.kind == "b":
        return {"type": ["boolean", "integer"], "minimum": 0, "maximum": 1}
    limits = np.iinfo(spec.dtype)
    return {"type": ["integer", "boolean"], "minimum": int(limits.min), "maximum": int(limits.max), "examples": [0]}


def _times(contract: ColumnContract) -> Schema:
    if contract.kind is ColumnKind.DURATION:
        return {**_NUMBER, "description": "A duration in milliseconds."}
    has_offset = contract.zone is not None and not contract.reads_clock
    clock = f" on the clock of {contract.zone}" if contract.zone else ""
    example = {"examples": ["2024-12-31T23:59:00" + "Z" * has_offset]}
    return {
        "type": ["string", "number", "null"],
        "description": f"A date in ISO 8601, or milliseconds since 1970{clock}.",
        **({} if contract.zone and contract.reads_clock and contract.reads_instant else example),
    }


def _text_notes(spec: InputSpec) -> Schema:
    """The categories are no `enum`, because most models also take text that they have not seen."""
    (contract,) = spec.contract
    if contract.date_format:
        spelling = "ISO 8601" if contract.date_format == ISO_8601 else f"the format {contract.date_format}"
        return {"description": f"A date in {spelling}."}
    known = [each for each in contract.categories or spec.categories or () if each not in contract.missing]
    return {"examples": known[:_MAX_EXAMPLES]} if known else {}


def response_schema(names: ResultNames, fields: Mapping[str, Field]) -> Schema:
    """`fields` show the shape of a row's result."""
    properties = {name: _result(field) for name, field in fields.items()}
    if names.classes is not None and isinstance(fields["label"], np.ndarray):
        properties["label"]["enum"] = names.classes.tolist()
    properties |= _explanations(names)
    if names.skips_bad_rows:
        properties = {name: {"anyOf": [each, {"type": "null"}]} for name, each in properties.items()}
    row = {**_object(properties), "required": list(fields)}
    return {**_DIALECT, "description": "A result for each row.", "type": "array", "items": row}


def _result(field: Field) -> Schema:
    if isinstance(field, dict):
        return _object({key_of(key): _result(each) for key, each in field.items()})
    if isinstance(field, list):
        return _list(list(map(_result, field)))
    value = {"type": _RESULT_TYPES.get(field.dtype.kind, "string")}
    return value if field.ndim == 1 else _list([value] * field.shape[1])


def _explanations(names: ResultNames) -> dict[str, Schema]:
    """Without running them, which would cost every caller their start-up."""

    def one_or_several(part: Schema) -> Schema:
        return {"anyOf": [part, {"type": "array", "items": part}, {"type": "object", "additionalProperties": part}]}

    roles, properties = names.output_roles.values(), dict[str, Schema]()
    if "contributions" in roles:
        by_column = _object(dict.fromkeys(names.metadata["contributions"], _NUMBER))
        properties |= {"contributions": one_or_several(by_column), "base_value": one_or_several(_NUMBER)}
    if "reasons" in roles:
        properties["reasons"] = {"type": "array", "items": _object({"column": {"type": "string"}, "value": _NUMBER})}
    return {name: {**each, "description": "Only with `explain`."} for name, each in properties.items()}


def _object(properties: Mapping[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _list(items: Sequence[Schema]) -> Schema:
    each = {"items": items[0]} if items and items.count(items[0]) == len(items) else {"prefixItems": items}
    return {"type": "array", **each, "minItems": len(items), "maxItems": len(items)}
