"""Every use of skl2onnx. Its private names are looked up once, so that a release that moves one fails here."""

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any

import onnx

from ..errors import ExportError
from ..utils.class_names import package_of
from ..utils.versions import VERSION
from .protos import declared_shape

#: Our name for it: the module, its name there, and the parameters that we rely on.
_INTERNALS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "guess_initial_types": ("algebra.type_helper", "guess_initial_types", ("X", "initial_types")),
    "convert_sklearn": ("convert", "convert_sklearn", ("model", "target_opset")),
    "parse_sklearn_model": ("convert", "parse_sklearn_model", ("model", "initial_types", "target_opset", "options")),
    "convert_topology": ("convert", "convert_topology", ("topology", "model_name", "doc_string", "options")),
    "process_options": ("convert", "_process_options", ("model", "options")),
    "aliases": ("_supported_operators", "sklearn_operator_name_map", ()),
    "classifiers": ("_supported_operators", "sklearn_classifier_list", ()),
    "parsers": ("_parse", "sklearn_parsers_map", ()),
    "converters": ("common._registration", "_converter_pool", ()),
    "shape_calculators": ("common._registration", "_shape_calculator_pool", ()),
    "ir_versions": ("common._topology", "OPSET_TO_IR_VERSION", ()),
    "register_converter": ("_supported_operators", "update_registered_converter", ()),
    "MissingShapeCalculator": ("common.exceptions", "MissingShapeCalculator", ()),
}

#: Whether skl2onnx is converting for us. A user's converter may call `to_onnx` meanwhile.
is_converting: ContextVar[bool] = ContextVar("is_converting", default=False)


def package() -> ModuleType:
    """Imported on first use, because that import attaches the plugin, which imports this module."""
    return importlib.import_module("skl2onnx")


def internals() -> SimpleNamespace:
    """The original objects, from before any hook is installed."""
    return _internals_of(package())


@cache
def _internals_of(skl2onnx: ModuleType) -> SimpleNamespace:
    found = {}
    for key, (module, name, parameters) in _INTERNALS.items():
        try:
            found[key] = getattr(importlib.import_module(f".{module}", skl2onnx.__name__), name)
            is_unchanged = not parameters or set(parameters) <= set(inspect.signature(found[key]).parameters)
        except (ImportError, AttributeError):
            is_unchanged = False
        if not is_unchanged:
            raise incompatible_version_error(f"{module}.{name}")
    return SimpleNamespace(**found)


def incompatible_version_error(name: str) -> ExportError:
    return ExportError(
        f"skl2onnx_ext {VERSION} cannot work with skl2onnx {package().__version__}, which has changed `{name}`. "
        "Upgrade skl2onnx_ext, or install skl2onnx<=1.20. skl2onnx itself is left as it was."
    )


def patch(key: str, function: Callable[..., Any]) -> None:
    """skl2onnx looks these functions up on each call, so the order of imports does not matter."""
    module, name, _ = _INTERNALS[key]
    setattr(importlib.import_module(f"skl2onnx.{module}"), name, function)


@dataclass(frozen=True)
class Request:
    """The arguments of `parse_sklearn_model`, by its own names."""

    model: Any
    initial_types: Sequence[tuple[str, Any]]
    target_opset: Any = None
    custom_conversion_functions: Mapping[Any, Any] | None = None
    custom_shape_calculators: Mapping[Any, Any] | None = None
    custom_parsers: Mapping[Any, Any] | None = None
    options: Mapping[Any, Any] | None = None
    white_op: Any = None
    black_op: Any = None
    final_types: Sequence[tuple[str, Any]] | None = None
    naming: Any = None

    def allows(self, op_type: str) -> bool:
        return (not self.white_op or op_type in self.white_op) and op_type not in (self.black_op or ())


def convert(request: Request, name: str = "step", doc_string: str = "") -> onnx.ModelProto:
    """skl2onnx's own conversion."""
    token = is_converting.set(True)
    try:
        topology = internals().parse_sklearn_model(**vars(request))
        options = internals().process_options(request.model, request.options)
        return internals().convert_topology(topology, name, doc_string, request.target_opset, options=options)
    finally:
        is_converting.reset(token)


def declared_graph(request: Request) -> onnx.GraphProto:
    """`convert` for a caller that reads only the inputs and outputs. It skips two converters that can take minutes."""

    def skip(scope: Any, operator: Any, container: Any) -> None:
        if getattr(operator.raw_operator, "output_distribution", None) == "normal":
            raise NotImplementedError  # as the real converter
        container.add_node("Neg", operator.inputs[0].full_name, operator.outputs[0].full_name)

    slow = ("SklearnPolynomialFeatures", "SklearnQuantileTransformer")
    skipped = {cls: skip for cls, alias in internals().aliases.items() if alias in slow}
    functions = {**skipped, **(request.custom_conversion_functions or {})}
    return convert(replace(request, custom_conversion_functions=functions)).graph


def registered_converter(cls: type) -> Any:
    return internals().converters.get(internals().aliases.get(cls))


def has_custom_converter(model: Any, request: Request) -> bool:
    """Whether the user has registered or passed a converter for this model."""
    cls, custom = type(model), request.custom_conversion_functions or {}
    brings_own = hasattr(model, "onnx_converter") and package_of(cls) != "skl2onnx"  # not `wrap_as_onnx_mixin`
    if brings_own or cls in custom:
        return True
    converter = registered_converter(cls)
    parser_module = getattr(internals().parsers.get(cls), "__module__", "skl2onnx.")
    if cls in (request.custom_parsers or {}) or not parser_module.startswith("skl2onnx."):
        return converter is not None
    if converter is None:
        return False
    if not hasattr(converter, "_fct"):
        raise incompatible_version_error("RegisteredConverter._fct")
    module = getattr(converter._fct, "__module__", "") or ""
    is_builtin = module.startswith("skl2onnx.") and package_of(cls) in ("sklearn", "skl2onnx")
    return not is_builtin and not module.startswith("skl2onnx_ext.")


def converter_options(model: Any) -> Mapping[str, Any] | None:
    """The options that the registered converter takes, with their allowed values. None for any."""
    if hasattr(model, "onnx_converter"):
        return None
    converter = registered_converter(type(model))
    allowed = converter.get_allowed_options() if converter else None
    return allowed if isinstance(allowed, Mapping) else {}


@dataclass(frozen=True)
class Names:
    """Those of a graph's inputs, and the function that makes any other name differ from them."""

    input_names: Sequence[str]
    unique_name: Callable[[str], str]


@dataclass
class DeclaredTopology:
    """skl2onnx's topology with only the inputs. Helpers such as `collect_intermediate_steps` read its operators."""

    topology: Any = None
    scope: Any = None
    inputs: list[Any] = field(default_factory=list)

    @property
    def names(self) -> Names:
        return Names([variable.onnx_name for variable in self.inputs], self.scope.get_unique_variable_name)

    def add_operator(self, model: Any, outputs: Sequence[onnx.ValueInfoProto]) -> None:
        operator = self.scope.declare_local_operator(type(model).__name__, model)
        operator.inputs = self.inputs
        for output in outputs:
            declared = tensor_type(output.type) or _tensor_types()[onnx.TensorProto.FLOAT]()
            variable = self.scope.declare_local_variable("result", declared)
            variable.set_onnx_name(output.name)
            operator.outputs.append(variable)


def is_known(model: Any, keywords: Mapping[str, Any]) -> bool:
    """Whether the user has a converter for its class, registered or among the `keywords` of `convert_sklearn`."""
    return has_custom_converter(model, Request(model, [], None, keywords.get("custom_conversion_functions")))


def declare_topology(request: Request) -> DeclaredTopology:
    """Lets skl2onnx name the inputs, by parsing the model with a parser that declares nothing else."""
    declared = DeclaredTopology()

    def parser(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> list[Any]:
        declared.scope, declared.inputs = scope, inputs
        return []

    declared.topology = internals().parse_sklearn_model(
        request.model,
        request.initial_types,
        request.target_opset,
        custom_parsers={type(request.model): parser},
        naming=request.naming,
    )
    return declared


def splice(
    container: Any, nodes: Sequence[onnx.NodeProto], tensors: Sequence[onnx.TensorProto], opsets: Mapping[str, int]
) -> None:
    """Adds nodes to skl2onnx's container directly, because its `add_node` would rebuild every attribute in Python."""
    for node in nodes:
        container.check_white_black_list(node.op_type)
        node.name = node.output[0]
    container.nodes.extend(nodes)
    container.initializers.extend(tensors)
    container.node_domain_version_pair_sets.update(opsets.items())


@cache
def _tensor_types() -> dict[int, Any]:
    return {
        cls().to_onnx_type().tensor_type.elem_type: cls
        for name, cls in vars(importlib.import_module("skl2onnx.common.data_types")).items()
        if name.endswith("TensorType") and not name.startswith(("Tensor", "Complex"))
    }


def tensor_type(onnx_type: onnx.TypeProto) -> Any:
    """As an instance of one of skl2onnx's classes, or None if it has none for this type."""
    tensor = onnx_type.tensor_type
    if tensor.elem_type not in _tensor_types():
        return None
    return _tensor_types()[tensor.elem_type](declared_shape(onnx_type))
