"""What a file says about itself, as JSON under one key of its `metadata_props`.

Format 1 has:

- `versions`: each library's version;
- `options`: the options that were set, by the path of the step, with "" for the whole model, and
  without `zipmap`, which the outputs show;
- `inputs`: for each input its `name` in the graph and the original `columns`, or null where they have no names;
- `classes`: the labels in the order of the probabilities, a list of such lists for several targets, or null.
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import onnx

from ..errors import InputError

KEY = "skl2onnx_ext"
FORMAT = 1


def write(model: onnx.ModelProto, **fields: Any) -> None:
    text = json.dumps({"format": FORMAT, **fields}, ensure_ascii=False, separators=(",", ":"), default=_to_json_value)
    model.metadata_props.add(key=KEY, value=text)


def read(model: onnx.ModelProto) -> dict[str, Any]:
    """Empty for a file from another converter."""
    text = next((entry.value for entry in model.metadata_props if entry.key == KEY), None)
    return {} if text is None else parse(text)


def options_in(model: onnx.ModelProto) -> dict[str, Any]:
    """Of all steps together, with the innermost setting last."""
    return {name: value for own in read(model).get("options", {}).values() for name, value in own.items()}


def parse(text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
        version = fields["format"]
        sound = version != FORMAT or _is_valid(fields)
    except (ValueError, TypeError, KeyError, RecursionError):
        sound = False
    if not sound:
        raise InputError(f"The file's {KEY!r} metadata is damaged. Export the model again.")
    if version != FORMAT:
        raise InputError(
            f"The file's metadata has format {version!r}, and this release reads {FORMAT}. Upgrade skl2onnx_ext."
        )
    return dict(fields)


def _is_valid(fields: dict[str, Any]) -> bool:
    def is_input(entry: Any) -> bool:
        columns = [] if entry["columns"] is None else entry["columns"]
        return isinstance(columns, list) and all(isinstance(name, str) for name in (entry["name"], *columns))

    shapes = {"versions": dict, "options": dict, "inputs": list, "classes": list | None}
    if not all(isinstance(fields[name], kind) for name, kind in shapes.items()):
        return False
    return all(map(is_input, fields["inputs"])) and all(isinstance(own, dict) for own in fields["options"].values())


def _to_json_value(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)
