"""What a client in another language needs to know about a file."""

from __future__ import annotations

from typing import Any

import onnx
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ..doctor.types import shape_of, type_str
from ..onnx_utils import metadata
from ..onnx_utils.protos import nodes_of, opsets_of

_CLIENT_TYPES = {
    "tensor(float)": ("float", "Float32Array"),
    "tensor(double)": ("double", "Float64Array"),
    "tensor(float16)": ("Ort::Float16_t", "Uint16Array"),
    "tensor(bool)": ("bool", "Uint8Array"),
    "tensor(string)": ("std::string", "string[]"),
    "tensor(int64)": ("int64_t", "BigInt64Array"),
    "tensor(uint64)": ("uint64_t", "BigUint64Array"),
    **{f"tensor(int{bits})": (f"int{bits}_t", f"Int{bits}Array") for bits in (8, 16, 32)},
    **{f"tensor(uint{bits})": (f"uint{bits}_t", f"Uint{bits}Array") for bits in (8, 16, 32)},
}
_NOT_A_TENSOR = ("Ort::Value, not a tensor", "cannot be read")


def describe(model: onnx.ModelProto) -> dict[str, Any]:
    own = metadata.read(model)
    columns = {entry["name"]: entry["columns"] for entry in own.get("inputs", ())}
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in constants]
    return {
        "inputs": [{**_describe_value(each), "columns": columns.get(each.name)} for each in inputs],
        "outputs": [_describe_value(each) for each in model.graph.output],
        "classes": own.get("classes") or _classes_in_nodes(model),
        "ir_version": model.ir_version,
        "opsets": {domain or "ai.onnx": version for domain, version in opsets_of(model).items()},
        "metadata": {entry.key: own if entry.key == metadata.KEY else entry.value for entry in model.metadata_props},
    }


def render(fields: dict[str, Any]) -> Group:
    tables = []
    for title in ("inputs", "outputs"):
        table = Table(title=title.title(), title_justify="left")
        for heading in ("name", "type", "shape", "C++", "JavaScript"):
            table.add_column(heading, overflow="fold")
        for each in fields[title]:
            shape = (
                ""
                if each["shape"] is None
                else str(["N" if dim is None else dim for dim in each["shape"]]).replace("'", "")
            )
            table.add_row(
                *(
                    Text(cell)
                    for cell in (_printable(each["name"]), each["type"], shape, each["cpp"], each["javascript"])
                )
            )
        tables.append(table)
    own = fields["metadata"].get(metadata.KEY, {})
    lines = {
        **{
            f"Columns of {each['name']!r}": each["columns"]
            for each in fields["inputs"]
            if each["columns"] not in (None, [each["name"]])
        },
        "Classes, in order": fields["classes"],
        "IR version": fields["ir_version"],
        "Opsets": fields["opsets"],
        "Versions": own.get("versions"),
        "Options": own.get("options"),
        **{f"Metadata {key!r}": value for key, value in fields["metadata"].items() if key != metadata.KEY},
    }
    return Group(*tables, *(Text(f"{name}: {value!r}") for name, value in lines.items() if value))


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _describe_value(declared: onnx.ValueInfoProto) -> dict[str, Any]:
    kind = type_str(declared.type) or "unknown"
    cpp, javascript = _CLIENT_TYPES.get(kind, _NOT_A_TENSOR)
    return {"name": declared.name, "type": kind, "shape": shape_of(declared.type), "cpp": cpp, "javascript": javascript}


def _classes_in_nodes(model: onnx.ModelProto) -> list[Any] | None:
    """For a file from another converter."""
    listed = [a for node in nodes_of(model) for a in node.attribute if a.name.startswith("classlabels_")]
    return ([*listed[-1].ints] or [label.decode(errors="replace") for label in listed[-1].strings]) if listed else None
