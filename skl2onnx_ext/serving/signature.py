"""The inputs of a file, and the columns of data that they stand for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from ..errors import InputError
from ..onnx_utils import metadata
from ..onnx_utils.contract import ColumnContract, MissingTexts, contract_from_json
from ..onnx_utils.files import read_onnx
from ..onnx_utils.runtime import is_session
from ..utils.arrays import OBJECT, DType, group_by

#: The types that a table can feed, in the order of ONNX's numbers for them, from 1.
_ELEMENT_TYPES = "float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64"
_DTYPES = {
    f"tensor({name})": np.dtype({"float": "float32", "string": "object"}.get(name, name))
    for name in _ELEMENT_TYPES.split()
}


@dataclass(frozen=True)
class InputSpec:
    """One input of a file, or one column of its matrix."""

    name: str
    dtype: DType
    shape: Sequence[int | None]
    #: The original names of its columns, where the file records them. Empty to take the columns by position.
    columns: Sequence[str] | None
    #: For each of its columns, or one for all.
    contract: Sequence[ColumnContract] = (ColumnContract(),)
    #: For text in a matrix: the category that each code stands for.
    categories: Sequence[str] | None = None
    #: The shape of a row in the file, if that has several axes. `shape` is then that of flat rows.
    row_shape: tuple[int, ...] = ()

    @property
    def width(self) -> int | None:
        return 1 if len(self.shape) == 1 else self.shape[1] if len(self.shape) == 2 else None

    @cached_property
    def columns_by_contract(self) -> dict[ColumnContract, list[int]]:
        """The columns that are converted alike."""
        return group_by(range(len(self.contract)), self.contract.__getitem__)

    def contract_of(self, column: int) -> ColumnContract:
        return self.contract[column if len(self.contract) > 1 else 0]

    @cached_property
    def codes(self) -> dict[str, float]:
        """With NaN for missing text."""
        return {**{text: float(code) for code, text in enumerate(self.categories or ())}, "": np.nan}


@dataclass(frozen=True)
class Signature:
    #: The inputs that take the data. A `matrix` is listed column by column, each with the dtype of its data.
    specs: Sequence[InputSpec]
    #: The one input of an `inputs="matrix"` file, unless all columns have its dtype and it is an ordinary input.
    matrix: InputSpec | None = None
    offset: InputSpec | None = None
    #: The metadata's field of that name, if the file is a scoring function's.
    function: Mapping[str, Any] | None = None

    @cached_property
    def column_names(self) -> list[str] | None:
        """None if the columns are taken by position."""
        return names_of(self.specs)

    @cached_property
    def contract(self) -> list[ColumnContract]:
        """For each column. An input whose width is open counts as one."""
        return [spec.contract_of(i) for spec in self.specs for i in range(spec.width or len(spec.contract))]

    @cached_property
    def columns(self) -> list[tuple[Any, InputSpec]]:
        """The name or else the position of each column, and its input with the contract of that column alone."""
        own = [(spec, i) for spec in self.specs for i in range(spec.width or len(self.column_names or spec.contract))]
        specs = [replace(spec, contract=[spec.contract_of(i)]) for spec, i in own]
        return list(zip(self.column_names or range(len(specs)), specs, strict=True))

    @cached_property
    def takes_objects(self) -> bool:
        """Whether a row in JSON is an object. Otherwise it is a list."""
        return bool(self.column_names) and not (self.function and self.function["takes"] in ("list", "array"))

    @property
    def max_integer(self) -> int | None:
        """The largest that the matrix holds exactly. None if no integers are stored as floats."""
        if self.matrix is None or not any(spec.dtype.kind in "iu" for spec in self.specs):
            return None
        return int(2 ** (np.finfo(self.matrix.dtype).nmant + 1))


def names_of(specs: Sequence[InputSpec]) -> list[str] | None:
    """In a file from another converter, several inputs are named after their columns."""
    own = [[spec.name] * (len(specs) > 1) if spec.columns is None else spec.columns for spec in specs]
    if not all(names and spec.width in (None, len(names)) for names, spec in zip(own, specs, strict=True)):
        return None
    return [name for names in own for name in names]


def respelling_missing(specs: Sequence[InputSpec], change: Callable[[MissingTexts], MissingTexts]) -> list[InputSpec]:
    """For data that has fewer spellings of a missing value than Python."""
    return [
        replace(spec, contract=[replace(each, missing=change(each.missing)) for each in spec.contract])
        if spec.dtype == OBJECT
        else spec
        for spec in specs
    ]


def signature_of(onx: Any) -> Signature:
    """`onx` is a proto, its bytes, a path or a session."""
    if is_session(onx):
        inputs = [(each.name, _DTYPES.get(each.type), each.shape) for each in onx.get_inputs()]
    else:
        onx, dtypes = read_onnx(onx), dict(enumerate(_DTYPES.values(), 1))
        constants = {each.name for each in onx.graph.initializer}
        tensors = [(each.name, each.type.tensor_type) for each in onx.graph.input if each.name not in constants]
        inputs = [(name, dtypes.get(kind.elem_type), [d.dim_value for d in kind.shape.dim]) for name, kind in tensors]
    fields = metadata.read(onx)
    if not inputs or any(dtype is None for _, dtype, _ in inputs):
        raise InputError("The file's inputs are not all tensors of numbers or text, so a table cannot feed it.")
    entries = {entry["name"]: entry for entry in fields.get("inputs", ())}
    specs = [_spec(name, dtype, shape, entries.get(name, {})) for name, dtype, shape in inputs]
    offset = specs.pop() if "offset" in fields and len(specs) > 1 else None
    entry = fields["inputs"][0] if entries else {}
    specs, matrix = (_matrix_columns(entry), specs[0]) if "dtypes" in entry else (specs, None)
    specs = _with_contract(specs, fields["contract"]) if "contract" in fields else specs
    return Signature(specs, matrix, offset, fields.get("function"))


def input_specs(onx: Any) -> Sequence[InputSpec]:
    return signature_of(onx).specs


def _spec(name: str, dtype: Any, shape: Sequence[Any], entry: Mapping[str, Any]) -> InputSpec:
    dims = [dim if isinstance(dim, int) and dim > 0 else None for dim in shape]
    spec = InputSpec(name, dtype, dims, entry.get("columns"), _unrecorded_contract("dates" in entry))
    if entry and len(dims) > 2 and all(dims[1:]):
        return replace(spec, shape=[dims[0], math.prod(shape[1:])], row_shape=tuple(shape[1:]))
    return spec


def _unrecorded_contract(holds_times: bool) -> list[ColumnContract]:
    """Releases up to 0.2.0 recorded only which columns hold dates or durations."""
    return [ColumnContract(reads_clock=holds_times)]


def _with_contract(specs: Sequence[InputSpec], entries: Sequence[Mapping[str, Any]]) -> list[InputSpec]:
    """Only a single input can leave its width open."""
    runs = contract_from_json(entries)
    width = sum(count for _, count in runs)
    widths = [spec.width or (width if len(specs) == 1 else 1) for spec in specs]
    if sum(widths) != width:
        raise InputError(f"The file's inputs do not match its {metadata.KEY!r} metadata. Export the model again.")
    columns = chain.from_iterable(repeat(*run) for run in runs)
    contracts = [list(islice(columns, count)) for count in widths]
    return [
        replace(spec, contract=each[:1] if each.count(each[0]) == len(each) else each)
        for spec, each in zip(specs, contracts, strict=True)
    ]


def _matrix_columns(entry: Mapping[str, Any]) -> list[InputSpec]:
    specs = []
    for i, (dtype, categories) in enumerate(zip(entry["dtypes"], entry["categories"], strict=True)):
        names = entry["columns"][i : i + 1] if entry["columns"] else []
        contract = _unrecorded_contract(i in entry.get("dates", ()))
        spec = InputSpec(f"{entry['name']}[{i}]", OBJECT, [None, 1], names, contract, categories)
        specs.append(spec if dtype == metadata.TEXT else replace(spec, dtype=np.dtype(dtype)))
    return specs
