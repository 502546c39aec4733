"""What a client in another language needs to know about a file."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import onnx
from rich.console import Group
from rich.table import Table
from rich.text import Text

from .. import accelerating
from ..doctor.types import shape_of, type_str
from ..onnx_utils import metadata
from ..onnx_utils.accelerator import has_accelerated_nodes, installed_library, why_no_library
from ..onnx_utils.contract import contract_from_json
from ..onnx_utils.protos import opsets_of
from ..serving.outputs import classes_in_nodes
from ..serving.signature import signature_of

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
_NOT_SETTINGS = ("step", "models", "reason", "large_batch", "strategy")


def summary_of(model: onnx.ModelProto) -> dict[str, Any]:
    ours = metadata.read(model)
    if "contract" in ours:
        signature_of(model)  # refuses one that does not match the inputs
    entries = {entry["name"]: entry for entry in ours.get("inputs", ())}
    inputs, outputs = values_of(model)
    return {
        "inputs": [{**each, "columns": None, **entries.get(each["name"], {})} for each in inputs],
        "outputs": outputs,
        "function": _describe_function(ours),
        "classes": ours.get("classes") or classes_in_nodes(model),
        "plans": ours.get("plans", []),
        "accelerator": _describe_accelerator(model),
        "ir_version": model.ir_version,
        "opsets": {domain or "ai.onnx": version for domain, version in opsets_of(model).items()},
        "metadata": {entry.key: ours if entry.key == metadata.KEY else entry.value for entry in model.metadata_props},
    }


def values_of(model: onnx.ModelProto) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The inputs and the outputs."""
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [_describe_value(each) for each in model.graph.input if each.name not in constants]
    return inputs, list(map(_describe_value, model.graph.output))


def shape_text(value: Mapping[str, Any]) -> str:
    dims = value["shape"]
    return "" if dims is None else f"[{', '.join('N' if dim is None else str(dim) for dim in dims)}]"


def render(fields: dict[str, Any]) -> Group:
    ours = fields["metadata"].get(metadata.KEY, {})
    named_inputs = [each for each in fields["inputs"] if each["columns"] not in (None, [], [each["name"]])]
    lines = {
        **{f"Columns of {each['name']!r}": each["columns"] for each in named_inputs},
        **{name: value for each in fields["inputs"] for name, value in _column_lines(each).items()},
        **(_contract_lines(fields["inputs"], ours["contract"]) if "contract" in ours else {}),
        **(_function_lines(fields["function"]) if fields["function"] else {}),
        "Targets, in order": ours.get("targets"),
        "Classes, in order": fields["classes"],
        "Contributions, in order, before the base value": ours.get("contributions"),
        "Explained scores": ours.get("explained_scores"),
        "IR version": fields["ir_version"],
        "Opsets": fields["opsets"],
        "Versions": ours.get("versions"),
        "Options": ours.get("options"),
        **{f"Metadata {key!r}": value for key, value in fields["metadata"].items() if key != metadata.KEY},
    }
    return Group(
        _render_values("Inputs", fields["inputs"]),
        _render_values("Outputs", fields["outputs"]),
        *(Text(f"{name}: {value!r}") for name, value in lines.items() if value),
        *(Text(printable(line)) for plan in fields["plans"] for line in _plan_lines(plan)),
        *([Text(_accelerator_line(fields["accelerator"]))] if fields["accelerator"] else []),
    )


def _describe_function(ours: dict[str, Any]) -> dict[str, Any] | None:
    """With the output that holds each result."""
    results = {each["role"].removeprefix(metadata.RESULT): each["name"] for each in ours.get("outputs", ())}
    return {**ours["function"], "results": results} if "function" in ours else None


def _function_lines(function: dict[str, Any]) -> dict[str, Any]:
    return {
        "Function": function["name"],
        "It takes": function["takes"],
        "Its results, and the output of each": function["results"],
        "NaN stands for None in": function["none_for_nan"],
        "Keys that the sample lacked, whose defaults are built in": function["absent_keys"],
        **{f"SHA-256 of {each['name']!r}, which it read at export": each["sha256"] for each in function["files"]},
    }


def _column_lines(entry: dict[str, Any]) -> dict[str, Any]:
    """What the type of an input does not tell about its columns."""
    dtypes, categories = entry.get("dtypes", ()), entry.get("categories", ())
    names = entry["columns"] or range(len(dtypes) or 1)
    return {
        f"Dates in {entry['name']!r}, as milliseconds since 1970": [names[i] for i in entry.get("dates", ())],
        "Whole numbers, never missing": [
            names[i] for i, each in enumerate(dtypes) if each != metadata.TEXT and "float" not in each
        ],
        **{
            f"Codes of {names[i]!r}, with NaN for missing and -1 for any other text": dict(enumerate(each))
            for i, each in enumerate(categories)
            if each is not None
        },
    }


def _contract_lines(inputs: list[dict[str, Any]], entries: list[dict[str, Any]]) -> dict[str, Any]:
    """What a client must do itself, where `load` would do it."""
    contract = [column for column, count in contract_from_json(entries) for _ in range(count)]
    names = [name for each in inputs for name in each["columns"] or ()]
    columns = dict(zip(names if len(names) == len(contract) else range(len(contract)), contract, strict=True))
    return {
        "Not used, so any value will do": [name for name, each in columns.items() if not each.used],
        "Time zones, on whose clocks the dates are": {name: each.zone for name, each in columns.items() if each.zone},
        "Dates as text": {name: each.date_format for name, each in columns.items() if each.date_format},
    }


def _render_values(title: str, values: list[dict[str, Any]]) -> Table:
    table = Table(title=title, title_justify="left")
    for heading in ("name", "type", "shape", "C++", "JavaScript"):
        table.add_column(heading, overflow="fold")
    for each in values:
        cells = printable(each["name"]), each["type"], shape_text(each), each["cpp"], each["javascript"]
        table.add_row(*map(Text, cells))
    return table


def _plan_lines(plan: dict[str, Any]) -> list[str]:
    def settings(fields: dict[str, Any]) -> str:
        shown = {name: value for name, value in fields.items() if name not in _NOT_SETTINGS}
        listed = [name if value is True else f"{name}={value}" for name, value in shown.items()]
        return ", ".join([str(fields.get("strategy")), *listed])

    subject = f"step {plan['step']!r}" if plan["step"] else "the model"
    count = f" ({plan['models']} models)" if plan.get("models", 1) != 1 else ""
    large_batch = [f"  large batches: {settings(plan['large_batch'])}"] if "large_batch" in plan else []
    return [f"Plan for {subject}{count}: {settings(plan)}", *large_batch, f"  reason: {plan['reason']}"]


def _describe_accelerator(model: onnx.ModelProto) -> dict[str, Any] | None:
    """None if the library would change nothing for this file."""
    is_in_file = applies = has_accelerated_nodes(model)
    with suppress(Exception):  # `load` too runs a file as it is if the rewriting fails
        applies = is_in_file or accelerating.for_session(model).model is not model
    if not applies:
        return None
    library = installed_library()
    found = asdict(library) if library else {"reason": why_no_library()}
    return {"installed": library is not None, "in_file": is_in_file, **found}


def _accelerator_line(library: dict[str, Any]) -> str:
    if not library["installed"]:
        return (
            f"Accelerator: not installed, so the trees run in standard operators, which are slower. {library['reason']}"
        )
    start, path = f"Accelerator: runs the trees with {library['instruction_set']} in `load`", library["path"]
    if library["in_file"]:
        return f"{start}, and in a session that registers {path!r}. In any other they run in standard operators."
    return f"{start}. For a session of your own, `convert --trees accelerated` writes a file for the library {path!r}."


def printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _describe_value(declared: onnx.ValueInfoProto) -> dict[str, Any]:
    type_name = type_str(declared.type) or "unknown"
    cpp, javascript = _CLIENT_TYPES.get(type_name, _NOT_A_TENSOR)
    return {
        "name": declared.name,
        "type": type_name,
        "shape": shape_of(declared.type),
        "cpp": cpp,
        "javascript": javascript,
    }
