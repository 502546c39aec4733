"""Reads a specification. Its pipelines run their models in order on named values, and a name may be used again."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ...errors import UnsupportedModelError
from ...ir.forest import unreadable_model_error
from ..unknown import unknown_error
from .features import Features, Input, Instruction
from .predictors import PREDICTORS, chosen, finite, one_of
from .steps import Impute, LookUp, Normalize, RequireIntegers, RoundToFloat, Scale, Step

#: That of coremltools 9.
_MAX_VERSION = 10
#: Of all values that the steps read and give.
_MAX_COLUMNS = 2**20
#: By an array's `dataType`: unset, as early converters left it, double, float32 and int32.
_ARRAY_TYPES: dict[int, Step | None] = {0: None, 65600: None, 65568: RoundToFloat(), 131104: RequireIntegers()}


class CoreMlModel(Pipeline):
    """`Features`, and then the predictor if there is one."""


@dataclass(frozen=True)
class _Numbers:
    columns: Sequence[int]
    #: It is a dictionary by position, whose later entries are absent and so zero.
    is_sparse: bool = False


@dataclass(frozen=True)
class _Text:
    """No step computes text. A later lookup is restated on the column that the text comes from."""

    column: int
    #: The text for some values of the column. If it is an input, any other value stands for itself.
    spelling: Mapping[Any, str] = field(default_factory=dict)
    is_input: bool = True

    def restated(self, tables: Sequence[Mapping[str, float]]) -> list[dict[Any, float]]:
        def restate(table: Mapping[str, float]) -> dict[Any, float]:
            plain = {key: each for key, each in table.items() if self.is_input and key not in self.spelling}
            return plain | {value: table[text] for value, text in self.spelling.items() if text in table}

        return list(map(restate, tables))


class _Dictionary:
    """An input whose keys are columns."""


_Value = _Numbers | _Text | _Dictionary


@dataclass
class _Builder:
    instructions: list[Instruction] = field(default_factory=list)
    n_columns: int = 0
    n_handled: int = 0

    def count(self, n_columns: int) -> None:
        self.n_handled += n_columns
        if self.n_handled > _MAX_COLUMNS:
            raise UnsupportedModelError(f"its steps handle more than {_MAX_COLUMNS} columns, which is the limit.")

    def add(self, instruction: Instruction, n_results: int) -> list[int]:
        self.count(n_results)
        self.instructions.append(instruction)
        self.n_columns += n_results
        return list(range(self.n_columns - n_results, self.n_columns))

    def apply(self, step: Step, columns: Sequence[int]) -> _Numbers:
        return _Numbers(self.add((step, columns), len(columns)))

    def apply_each(self, steps: Sequence[Step], columns: Sequence[int]) -> _Numbers:
        return _Numbers([self.add((step, [each]), 1)[0] for step, each in zip(steps, columns, strict=True)])

    def look_up(self, value: _Value, tables: Sequence[Mapping[Any, float]], default: float | None) -> list[int]:
        keys = [key for table in tables for key in table]
        if any(isinstance(key, str) != isinstance(value, _Text) for key in keys):
            raise unreadable_model_error("a step's categories do not suit its input")
        numbers = (*keys, *(each for table in tables for each in table.values()), default)
        if any(isinstance(each, int) and abs(each) >= 2**53 for each in numbers):
            raise UnsupportedModelError("it has categories from 2**53 up, which doubles do not tell apart. Use text.")
        if isinstance(value, _Text):
            return self.add((LookUp(value.restated(tables), default), [value.column]), len(tables))
        if len(columns := _columns_of(value)) != 1:
            raise unreadable_model_error("a step looks up an array where it takes one value")
        return self.add((LookUp(tables, default), columns), len(tables))


def read(spec: Any) -> CoreMlModel:
    if not 1 <= spec.specificationVersion <= _MAX_VERSION:
        raise unknown_error(f"the specification version {spec.specificationVersion}", "coremltools", "Lower it")
    *steps, last = models = list(_models_in(spec))
    _require_supported(spec, models)
    builder = _Builder()
    values = {each.name: _read_input(builder, each) for each in spec.description.input}
    has_predictor = last.WhichOneof("Type") in PREDICTORS
    for model in steps if has_predictor else models:
        kind, step = one_of(model, "Type")
        results = _STEPS[kind](builder, step, _named(values, model.description.input))
        for output, value in zip(model.description.output, results, strict=True):
            values[output.name] = _as_declared(builder, value, output.type)
    read_last = _named(values, last.description.input if has_predictor else spec.description.output)
    columns = [column for each in read_last.values() for column in _columns_of(each)]
    builder.count(len(columns))
    features = [("features", Features(builder.instructions, columns))]
    if not has_predictor:
        return CoreMlModel(features)
    kind, predictor = one_of(last, "Type")
    return CoreMlModel([*features, ("predictor", PREDICTORS[kind](predictor, len(columns)))])


def _models_in(spec: Any) -> Iterator[Any]:
    kind, model = one_of(spec, "Type")
    if kind not in ("pipeline", "pipelineClassifier", "pipelineRegressor"):
        yield spec
        return
    if not (models := getattr(model, "pipeline", model).models):
        raise unreadable_model_error("a pipeline is empty")
    for each in models:
        yield from _models_in(each)


def _require_supported(spec: Any, models: Sequence[Any]) -> None:
    *steps, last = kinds = [each.WhichOneof("Type") for each in models]
    if other := next((each for each in kinds if each not in _STEPS and each not in PREDICTORS), None):
        raise UnsupportedModelError(
            f"it holds a model of the type {other}. Only trees, linear models, support vector machines and their "
            "preprocessing are read. Export the model that it was converted from."
        )
    outputs, of_last = ({each.name for each in model.description.output} for model in (spec, models[-1]))
    if any(each in PREDICTORS for each in steps) or (last in PREDICTORS and not outputs <= of_last):
        raise UnsupportedModelError(
            "its outputs are not those of one predictor at its end. Export each model by itself."
        )
    known = type(spec)()
    known.CopyFrom(spec)
    known.DiscardUnknownFields()
    if known.ByteSize() != spec.ByteSize():
        raise unknown_error("a field of the specification", "coremltools", "Convert the model again")


def _named(values: Mapping[str, _Value], features: Sequence[Any]) -> dict[str, _Value]:
    if absent := [each.name for each in features if each.name not in values]:
        raise unreadable_model_error(f"nothing gives the value {absent[0]!r}")
    if not features:
        raise unreadable_model_error("a model has no inputs or no outputs")
    return {each.name: values[each.name] for each in features}


def _read_input(builder: _Builder, feature: Any) -> _Value:
    kind, declared = one_of(feature.type, "Type")
    if kind == "dictionaryType":
        return _Dictionary()
    if kind == "stringType":
        return _Text(builder.add(Input(feature.name, is_text=True), 1)[0])
    if kind not in ("doubleType", "int64Type", "multiArrayType"):
        raise UnsupportedModelError(f"its input {feature.name!r} has the {kind}. Only tables are read.")
    shape = list(getattr(declared, "shape", [1]))
    if min(shape, default=0) < 1:
        raise unreadable_model_error(f"its input {feature.name!r} has no fixed shape")
    size = math.prod(shape)
    return _as_declared(builder, _Numbers(builder.add(Input(feature.name, size), size)), feature.type)


def _as_declared(builder: _Builder, value: _Value, declared: Any) -> _Value:
    kind = declared.WhichOneof("Type")
    step = chosen(declared.multiArrayType, "dataType", _ARRAY_TYPES) if kind == "multiArrayType" else None
    step = RequireIntegers() if kind == "int64Type" else step
    return value if step is None else builder.apply(step, _columns_of(value))


def _columns_of(value: _Value) -> Sequence[int]:
    if not isinstance(value, _Numbers):
        raise UnsupportedModelError(
            "it uses text or a dictionary where this export needs numbers. Encode that in a step of its pipeline."
        )
    return value.columns


def _only(inputs: Mapping[str, _Value]) -> _Value:
    if len(inputs) != 1:
        raise unreadable_model_error("a step has several inputs where it takes one")
    return next(iter(inputs.values()))


def _for_each(values: Sequence[float], default: float, columns: Sequence[int]) -> list[float]:
    if len(values) not in (0, 1, len(columns)):
        raise unreadable_model_error(f"a step has {len(values)} values for {len(columns)} features")
    return np.broadcast_to(finite(values or default), len(columns)).tolist()


def _vectorize(builder: _Builder, step: Any, inputs: Mapping[str, _Value]) -> list[_Value]:
    joined = list[int]()
    for each in step.inputList:
        builder.count(each.inputDimensions)
        if each.inputColumn not in inputs:
            raise unreadable_model_error(f"nothing gives the value {each.inputColumn!r}")
        columns = _columns_of(value := inputs[each.inputColumn])
        n_absent = each.inputDimensions - len(columns)
        if n_absent < 0 or (n_absent and not getattr(value, "is_sparse", False)):
            raise unreadable_model_error(f"{each.inputColumn!r} does not have {each.inputDimensions} values")
        joined += [*columns, *(builder.add((LookUp([{}], 0), columns[:1]), 1) * n_absent if n_absent else ())]
    return [_Numbers(joined)]


def _extract(builder: _Builder, step: Any, inputs: Mapping[str, _Value]) -> list[_Value]:
    columns = _columns_of(_only(inputs))
    if max(step.extractIndex, default=len(columns)) >= len(columns):
        raise unreadable_model_error("an extractor's index lies outside its array")
    return [_Numbers([columns[i] for i in step.extractIndex])]


def _impute(builder: _Builder, step: Any, inputs: Mapping[str, _Value]) -> list[_Value]:
    """Without a value to replace, it replaces missing numbers."""
    value, (kind, imputed), replaced = _only(inputs), one_of(step, "ImputedValue"), step.WhichOneof("ReplaceValue")
    if isinstance(value, _Text) and kind == "imputedStringValue":
        new = {step.replaceStringValue: imputed} if replaced else {}
        spelling = {key: new.get(text, text) for key, text in value.spelling.items()}
        return [replace(value, spelling={**(new if value.is_input else {}), **spelling})]
    if "String" in f"{kind}{replaced}" or kind.endswith("Dictionary"):
        raise UnsupportedModelError(f"its imputer has an {kind}, which is not read. Impute ahead of the model.")
    columns, marker = _columns_of(value), float(getattr(step, replaced)) if replaced else math.nan
    fills = _for_each(list(getattr(imputed, "vector", [imputed])), math.nan, columns)
    return [builder.apply_each([Impute(marker, each) for each in fills], columns)]


def _scale(builder: _Builder, step: Any, inputs: Mapping[str, _Value]) -> list[_Value]:
    columns = _columns_of(_only(inputs))
    shifts, factors = _for_each(list(step.shiftValue), 0, columns), _for_each(list(step.scaleValue), 1, columns)
    return [builder.apply_each(list(map(Scale, shifts, factors)), columns)]


def _normalize(builder: _Builder, step: Any, inputs: Mapping[str, _Value]) -> list[_Value]:
    return [builder.apply(Normalize(chosen(step, "normType", {0: math.inf, 1: 1, 2: 2})), _columns_of(_only(inputs)))]


def _distinct(step: Any, group: str) -> list[Any]:
    listed = list(one_of(step, group)[1].vector)
    if not 0 < len(listed) == len(set(listed)):
        raise unreadable_model_error("a step has no categories, or one twice")
    return listed


def _encode_one_hot(builder: _Builder, step: Any, inputs: Mapping[str, _Value]) -> list[_Value]:
    tables, default = (
        [{each: 1} for each in _distinct(step, "CategoryType")],
        chosen(step, "handleUnknown", {0: None, 1: 0}),
    )
    return [_Numbers(builder.look_up(_only(inputs), tables, default), step.outputSparse)]


def _vectorize_dictionary(builder: _Builder, step: Any, inputs: Mapping[str, _Value]) -> list[_Value]:
    if not isinstance(_only(inputs), _Dictionary):
        raise UnsupportedModelError("its dictVectorizer reads another step's result, and only an input is supported.")
    return [_Numbers([builder.add(Input(str(key), is_key=True), 1)[0] for key in _distinct(step, "Map")], True)]


def _map_categories(builder: _Builder, step: Any, inputs: Mapping[str, _Value]) -> list[_Value]:
    (kind, mapping), unknown = one_of(step, "MappingType"), step.WhichOneof("ValueOnUnknown")
    table = dict(sorted(mapping.map.items()))
    if kind == "stringToInt64Map":
        return [_Numbers(builder.look_up(_only(inputs), [table], step.int64Value if unknown else None))]
    codes = {key: code for code, key in enumerate(table, 1)}
    (column,) = builder.look_up(_only(inputs), [codes], 0 if unknown else None)
    return [_Text(column, dict(enumerate([step.strValue, *table.values()])), is_input=False)]


#: By the type of the model. Each gives a value for each of its outputs.
_STEPS: dict[str, Callable[[_Builder, Any, Mapping[str, _Value]], list[_Value]]] = {
    "featureVectorizer": _vectorize,
    "arrayFeatureExtractor": _extract,
    "imputer": _impute,
    "scaler": _scale,
    "normalizer": _normalize,
    "oneHotEncoder": _encode_one_hot,
    "dictVectorizer": _vectorize_dictionary,
    "categoricalMapping": _map_categories,
    "identity": lambda builder, step, inputs: list(inputs.values()),
}
