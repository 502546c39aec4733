"""The metadata of an exported file: JSON under one key of its `metadata_props`.

docs/inputs.md lists the fields of format 1. A field may be added without a new format, so readers must not require
those that release 0.1.0 lacks, such as `plans`.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from ..utils.loaded import isna
from .contract import contract_from_json
from .runtime import is_session

if TYPE_CHECKING:
    import onnx

KEY = "skl2onnx_ext"
FORMAT = 1
#: Among the `dtypes` of a matrix.
TEXT = "text"
#: The name of the input that the option `offset` adds.
OFFSET = "offset"
#: The role of a scoring function's output is this and the result's name. One without a name is "variable" alone.
RESULT = "result:"
#: How a scoring function can take its rows.
TAKES = ("table", "records", "record", "keywords", "series", "list", "array")
_NOT_FINITE = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}


def write(model: onnx.ModelProto, **fields: Any) -> None:
    """As strict JSON, which has no NaN or infinity. A missing category becomes null."""
    plain = json.loads(json.dumps({"format": FORMAT, **fields}, default=_to_json_value), parse_constant=_NOT_FINITE.get)
    text = json.dumps(plain, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    model.metadata_props.add(key=KEY, value=text)


def read(onx: Any) -> dict[str, Any]:
    """From a proto or a session. Empty for a file from another converter."""
    if is_session(onx):
        text = onx.get_modelmeta().custom_metadata_map.get(KEY)
    else:
        text = next((entry.value for entry in onx.metadata_props if entry.key == KEY), None)
    return {} if text is None else parse(text)


def options_in(onx: Any) -> dict[str, Any]:
    """The options of all steps merged. The innermost setting wins."""
    return {name: value for options in read(onx).get("options", {}).values() for name, value in options.items()}


def parse(text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
        version = fields["format"]
        is_valid = version != FORMAT or _is_valid(fields)
    except (ValueError, TypeError, KeyError, RecursionError):
        is_valid = False
    if not is_valid:
        raise InputError(f"The file's {KEY!r} metadata is damaged. Export the model again.")
    if version != FORMAT:
        raise InputError(
            f"The file's metadata has format {version!r}, and this release reads {FORMAT}. Upgrade skl2onnx_ext."
        )
    return dict(fields)


def _is_valid(fields: dict[str, Any]) -> bool:
    contract_from_json(fields.get("contract", []))
    types = {"versions": dict, "options": dict, "inputs": list, "classes": list | None}
    return (
        all(isinstance(fields[name], expected) for name, expected in types.items())
        and all(isinstance(options, dict) for options in fields["options"].values())
        and all(map(_is_input, fields["inputs"]))
        and _is_output_list(fields.get("outputs", []))
        and _is_text_list(fields.get("contributions", []))
        and all(map(_is_score, fields.get("explained_scores", [])))
        and isinstance(fields.get("reasons_from", ""), str)
        and _is_text_list(fields.get("unreadable", []))
        and ("offset" not in fields or np.array(fields["offset"]["default"], float).ndim == 1)
        and all(map(_is_plan, fields.get("plans", [])))
        and isinstance(fields.get("targets", []), list)
        and ("function" not in fields or ("contract" in fields and _is_function(fields["function"])))
    )


def _is_input(entry: Any) -> bool:
    columns = [] if entry["columns"] is None else entry["columns"]
    is_valid = _is_text_list(columns) and isinstance(entry["name"], str) and isinstance(entry.get("dates", []), list)
    return is_valid and ("dtypes" not in entry or _is_matrix(entry))


def _is_matrix(entry: Any) -> bool:
    pairs = list(zip(entry["dtypes"], entry["categories"], strict=True))
    return 0 < len(pairs) == len(entry["columns"] or pairs) and all(
        _is_text_list(categories) if dtype == TEXT else np.dtype(dtype).kind in "biuf" and categories is None
        for dtype, categories in pairs
    )


def _is_output_list(value: Any) -> bool:
    return isinstance(value, list) and all(_is_text_list([entry["name"], entry["role"]]) for entry in value)


def _is_text_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _is_function(entry: Any) -> bool:
    paths = [] if entry["keys"] is None else entry["keys"]
    return (
        isinstance(entry["name"], str)
        and entry["takes"] in TAKES
        and all(map(_is_key_list, (entry["none_for_nan"], entry["none_only"])))
        and isinstance(paths, list)
        and all(path and _is_key_list(path) for path in paths)
        and _is_text_list(entry["absent_keys"])
        and all(isinstance(entry[name], bool) for name in ("shows_rejections", "scores_first_row"))
        and isinstance(entry["files"], list)
        and all(_is_text_list([each["name"], each["sha256"]]) for each in entry["files"])
    )


def _is_score(entry: Any) -> bool:
    return isinstance(entry["scale"], str) and not isinstance(entry["favours"], list | dict)


def _is_key_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str | int | float) for each in value)


def _is_plan(entry: Any) -> bool:
    has_text = all(isinstance(entry[name], str) for name in ("step", "strategy", "reason"))
    return has_text and isinstance(entry.get("large_batch", {}), dict)


def _to_json_value(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return None if isna(value).shape == () and isna(value) else str(value)
