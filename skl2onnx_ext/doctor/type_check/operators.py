"""Checks one node against its operator's schema, and infers its outputs."""

import math
import re
from collections.abc import Sequence
from functools import cache, partial

import onnx
from onnx import NodeProto, TensorProto, TypeProto, helper
from onnx.defs import OpSchema

from ...errors import short_message
from ...onnx_utils.protos import ML, OLD_TREE_OPERATORS, nodes_of, subgraphs
from ..findings import error
from ..types import common_type, elem_type, nearest_allowed, tensor_type, type_str
from . import ml_operators
from .reporter import Reporter
from .scope import InferredType, Scope

#: Constants up to this size may be shapes or axes, which inference needs to see.
_MAX_SHAPE_CONSTANT_SIZE = 64
_FLOAT_KERNELS = ("Imputer", "LinearRegressor", "SVMRegressor", "Binarizer")
_INFERENCE_ERRORS = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    RuntimeError,
    ValueError,
    TypeError,
    IndexError,
)


@cache
def _schema(op_type: str, version: int, domain: str) -> OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, version, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def schema_of(reporter: Reporter, node: NodeProto, where: str, scope: Scope) -> OpSchema | None:
    """None for an operator of a custom domain, and after reporting one that the file's opsets lack."""
    domain = "" if node.domain == "ai.onnx" else node.domain
    if domain not in ("", ML):
        return None
    version, domain_name = scope.opsets.get(domain), domain or "ai.onnx"
    schema = _schema(node.op_type, version, domain) if version is not None else None
    if version is None:
        fix = partial(reporter.editor.model.opset_import.append, helper.make_opsetid(domain, 3)) if domain else None
        problem = f"{domain_name} is used but not imported."
        reporter.report(error("opset", "the opset imports", problem, f"Import {domain_name}.", fix))
    elif schema is None:
        problem = f"{node.op_type} does not exist in {domain_name} opset {version}."
        reporter.report(error("operator", where, problem, "Export for an opset that has it."))
    elif schema.deprecated:
        problem, last = f"{node.op_type} is deprecated in {domain_name} opset {version}.", schema.since_version - 1
        is_old_tree = node.op_type in OLD_TREE_OPERATORS
        can_lower = is_old_tree and all(each.op_type != "TreeEnsemble" for each in nodes_of(reporter.editor.model))
        cure = f"Import {domain_name} opset {last}." if can_lower else f"Export for an opset before {last + 1}."
        fix = partial(reporter.editor.set_opset, domain, last) if can_lower else None
        reporter.report(error("deprecated", where, problem, cure, fix))
        return _schema(node.op_type, last, domain)
    return schema


def check_inputs(
    reporter: Reporter, schema: OpSchema, node: NodeProto, where: str, given: Sequence[InferredType], scope: Scope
) -> list[InferredType]:
    """Each input must have a type that the operator takes, and inputs bound to one type variable must agree.

    Returns the types of the inputs after the fixes.
    """
    inputs, formals, constraint_groups = list(given), schema.inputs, dict[str, list[int]]()
    for i, known in enumerate(inputs):
        if known.type is not None and formals:
            formal = formals[min(i, len(formals) - 1)]
            is_bound = formal.is_homogeneous and "(" not in formal.type_str
            constraint_groups.setdefault(formal.type_str if is_bound else f"#{i}", []).append(i)
    for positions in constraint_groups.values():
        types = [onnx_type for i in positions if (onnx_type := inputs[i].type) is not None]
        allowed = {_compact(name) for name in formals[min(positions[0], len(formals) - 1)].types}
        agreed = common_type(types, reporter.widen)
        wanted = agreed if _compact(type_str(agreed) or "") in allowed else nearest_allowed(agreed, allowed)
        if wanted is None:
            name, choices = node.input[positions[0]], ", ".join(sorted(allowed)[:8])
            problem = f"Input {name!r} is {type_str(agreed)}, but {node.op_type} takes {choices}."
            cure = "Change its producer's output type to one of those."
            found, first, origin = type_str(agreed), min(allowed, default=None), inputs[positions[0]].origin
            reporter.report(error("input-type", where, problem, cure, found=found, wanted=first, origin=origin))
            continue
        why = "the other inputs of the same type variable are" if wanted is agreed else f"{node.op_type} takes"
        for i in (i for i in positions if type_str(inputs[i].type) != type_str(wanted)):
            inputs[i] = reporter.wrong_input(scope, where, node, i, inputs[i], wanted, why)
    for i, wanted, why in _extra_constraints(node, inputs, scope):
        if inputs[i].type is not None and type_str(wanted) not in (None, type_str(inputs[i].type)):
            inputs[i] = reporter.wrong_input(scope, where, node, i, inputs[i], wanted, why)
    return inputs


@cache
def _compact(name: str) -> str:
    """Schemas write a map's values as bare numbers or as tensors."""
    return re.sub(r"(map\(\w+,)tensor\((\w+)\)", r"\1\2", name.replace(" ", ""))


def _extra_constraints(
    node: NodeProto, inputs: Sequence[InferredType], scope: Scope
) -> list[tuple[int, TypeProto, str]]:
    """The requirements that no schema states, as the input's position, its type and the reason."""
    if node.op_type == "SequenceInsert" and len(inputs) > 1 and inputs[0].type is not None:
        return [(1, inputs[0].type.sequence_type.elem_type, "the sequence holds")]
    if node.domain != ML or not inputs:
        return []
    attributes = scope.attributes_of(node)
    if node.op_type in OLD_TREE_OPERATORS and ml_operators.needs_double_input(attributes):
        return [(0, tensor_type(TensorProto.DOUBLE), "its thresholds or weights are")]
    if node.op_type == "TreeEnsemble" and "nodes_splits" in attributes:
        return [(0, tensor_type(attributes["nodes_splits"].t.data_type), "its thresholds are")]
    if node.op_type in _FLOAT_KERNELS and elem_type(inputs[0].type) == TensorProto.DOUBLE:
        return [(0, tensor_type(TensorProto.FLOAT), f"the {node.op_type} of onnxruntime 1.18 takes")]
    return []


def infer_outputs(
    reporter: Reporter, schema: OpSchema, node: NodeProto, where: str, inputs: Sequence[InferredType], scope: Scope
) -> list[InferredType]:
    attributes = scope.attributes_of(node)
    is_ml = node.domain == ML and inputs
    corrected = ml_operators.infer_outputs(node.op_type, attributes, inputs[0].type) if is_ml else None
    types = corrected or _infer_with_onnx(reporter, schema, node, where, inputs, scope)
    constant = attributes["value"].t if node.op_type == "Constant" and "value" in attributes else None

    def origin(onnx_type: TypeProto | None) -> str | None:
        name = (type_str(onnx_type) or "?").rpartition("(")[2].rstrip(")")
        passed_on = (each.origin for each in inputs if f"({name})" in (type_str(each.type) or ""))
        return where if node.op_type == "Cast" else next(passed_on, where)

    return [InferredType(each if type_str(each) else None, origin(each), constant) for each in types]


def _infer_with_onnx(
    reporter: Reporter, schema: OpSchema, node: NodeProto, where: str, inputs: Sequence[InferredType], scope: Scope
) -> list[TypeProto | None]:
    """The output types from ONNX's own inference of this one node, or from the schema alone where that fails."""
    named = {name: known for name, known in zip(node.input, inputs, strict=True) if name}
    bound = _by_type_variable(schema, node, inputs)
    if any(known.type is None for known in named.values()) or subgraphs(node):
        return bound
    # Its inputs get names by position, because one value may be cast for one position and not for another.
    input_names = [name and f"i{i}" for i, name in enumerate(node.input)]
    output_names = [f"o{i}" for i in range(len(node.output))]
    plain = helper.make_node(node.op_type, input_names, output_names, domain=node.domain)
    for name, attribute in scope.attributes_of(node).items():
        plain.attribute.append(attribute)
        plain.attribute[-1].name = name
    types = {f"i{i}": known.type for i, known in enumerate(inputs) if known.type is not None}
    data = {
        f"i{i}": each.constant
        for i, each in enumerate(inputs)
        if each.constant is not None and math.prod(each.constant.dims) <= _MAX_SHAPE_CONSTANT_SIZE
    }
    opsets = [helper.make_opsetid(domain, version) for domain, version in scope.opsets.items()]
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, plain, types, data, opset_imports=opsets)
    except _INFERENCE_ERRORS as refusal:
        cure = "Correct its inputs or attributes in the program that writes the file."
        reporter.report(error("node", where, f"ONNX rejects the node: {short_message(refusal)}", cure))
        return bound
    return [found[name] if type_str(found.get(name)) else own for name, own in zip(output_names, bound, strict=True)]


def _by_type_variable(schema: OpSchema, node: NodeProto, inputs: Sequence[InferredType]) -> list[TypeProto | None]:
    """Element types that follow from the schema alone."""
    if node.op_type == "Cast":
        return [tensor_type(next((a.i for a in node.attribute if a.name == "to"), 0)) for _ in node.output]
    given = zip(schema.inputs, inputs, strict=False)
    bound = {formal.type_str: elem_type(known.type) for formal, known in given if known.type}
    formals = [schema.outputs[min(i, len(schema.outputs) - 1)] for i in range(len(node.output))]
    return [tensor_type(bound.get(formal.type_str, 0)) for formal in formals]
