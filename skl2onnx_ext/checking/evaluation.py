"""Computes values inside the graph of a `Program`, by running that part of it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from onnx import helper

from ..ir.expressions.expr import Expr, evaluate, inputs_of
from ..ir.table import Table
from ..lowering.features.gather import tensor_of
from ..lowering.missing_texts import missing_texts
from ..lowering.trees import lower_trees_of
from ..onnx_utils.builder import Value, value_info
from ..onnx_utils.contract import ColumnContract, MissingTexts
from ..onnx_utils.opsets import opsets_needed
from ..onnx_utils.protos import declared_shape, drop_uncalled_functions, live_nodes, names_read_by
from ..onnx_utils.runtime import create_session
from ..program.parts import TreeCall
from ..program.program import Program
from ..serving.signature import InputSpec
from ..serving.tensors import tensors_for
from ..utils.arrays import Array


def values_in(table: Table) -> list[Value]:
    """The tensor that each column of numbers starts from."""
    return [tensor_of(column.source) for column in table.columns if not column.is_text]


def input_specs_of(program: Program) -> list[InputSpec]:
    """The inputs of its graph, by position. A file with another layout has others."""
    inputs = zip(program.inputs.values(), program.inputs.declared, strict=True)
    texts, columns = missing_texts(program), iter(program.inputs.table.columns)

    def contract(width: int) -> list[ColumnContract]:
        return [ColumnContract(missing=texts.get(each.source, MissingTexts())) for each in islice(columns, width)]

    return [InputSpec(v.name, v.dtype, declared_shape(each.type), [], contract(v.width)) for v, each in inputs]


def calls_behind(program: Program, values: Sequence[Value]) -> list[TreeCall]:
    """The tree models whose results these values depend on."""

    def names_behind(values: Sequence[Value]) -> set[str]:
        nodes = program.graph.live_nodes([value.name for value in values])[0]
        return {*(value.name for value in values), *(name for node in nodes for name in names_read_by(node))}

    calls, needed = list[TreeCall](), names_behind(values)
    for call in reversed(program.trees):
        if any(each.name in needed for each in (call.tree_sum, *call.leaves.values())):
            calls.insert(0, call)
            needed |= names_behind([tensor_of(column.source) for column in call.input.columns])
    return calls


def evaluate_values(program: Program, values: Sequence[Value], X: Any) -> dict[str, Array]:
    """By name, with the inputs."""
    return evaluator_of(program, values)(tensors_for(input_specs_of(program), X))


def evaluator_of(
    program: Program, values: Sequence[Value], overridden: Sequence[Value] = ()
) -> Callable[[dict[str, Array]], dict[str, Array]]:
    """`evaluate_values` for many calls, as a function of the tensors for `input_specs_of` and for `overridden`."""
    graph, declared, given = program.graph, program.inputs.declared, {each.name for each in program.inputs.values()}
    wanted = {value.name: value for value in values if value.name not in given}
    if not wanted:
        return dict
    cut = {each.name for each in overridden}
    lower_trees_of(program, calls_behind(program, list(wanted.values())))
    inputs = [helper.make_tensor_value_info(each.name, each.type.tensor_type.elem_type, None) for each in declared]
    inputs += [value_info(each, None) for each in overridden]
    nodes, constants = graph.live_nodes(list(wanted))
    nodes, needed = live_nodes([node for node in nodes if cut.isdisjoint(node.output)], wanted)
    constants = [each for each in constants if each.name in needed]
    body = helper.make_graph(nodes, "steps", inputs, [value_info(each, None) for each in wanted.values()], constants)
    opsets = [helper.make_opsetid(*each) for each in opsets_needed(graph, nodes).items()]
    model = helper.make_model(body, opset_imports=opsets, functions=graph.functions, ir_version=10)
    session = create_session(drop_uncalled_functions(model))
    return lambda fed: {**fed, **dict(zip(wanted, session.run(None, fed), strict=True))}


def table_values(table: Table, values: Mapping[str, Array]) -> Array:
    """As a float64 matrix, with NaN for text."""
    result = np.full((len(next(iter(values.values()))), len(table)), np.nan)
    for i, column in enumerate(table.columns):
        if not column.is_text:
            result[:, i] = column(
                values[tensor_of(column.source).name].reshape(len(result), -1)[:, column.source.index]
            )
    return result


def meets_in_graph(program: Program, conditions: Sequence[Expr], X: Any) -> Array:
    """`[rows]`: whether any of the conditions holds. They read numbers that the graph computes."""
    columns = {leaf: leaf.parameter for leaf in inputs_of(conditions)}
    if not columns:
        return np.zeros(X.shape[0], bool)
    values = evaluate_values(program, [tensor_of(each.source) for each in columns.values()], X)
    leaves = {leaf: each(values[tensor_of(each.source).name][:, each.source.index]) for leaf, each in columns.items()}
    return np.asarray(np.any(evaluate(conditions, leaves), axis=0))
