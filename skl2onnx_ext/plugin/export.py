"""One export from end to end: the inputs, the conversion, the file and its last check."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import onnx
import skl2onnx
from onnx import helper

from ..converters.context import Context, accepted_options
from ..converters.outputs import Output, emit_final_types
from ..errors import ExportError, OptionError
from ..onnx_utils import metadata
from ..onnx_utils.builder import Graph
from ..onnx_utils.protos import LOCAL, ML, OLD_TREE_OPERATORS, all_nodes, nodes_of, rename_in_graph, sink_initializers
from ..request import skl2onnx_api
from ..request.inputs import GraphInput, column_names, emit_input_table, normalize_initial_types
from ..request.opsets import MIN_OPSET, opsets_needed, target_of
from ..request.options import Policy
from ..request.skl2onnx_api import Request
from ..utils.class_names import package_of
from ..utils.versions import VERSION, version_of
from .final_check import require_loadable

_BOOSTERS = ("lightgbm", "xgboost", "catboost")


class Export:
    def __init__(self, request: Request, sample: Any, names_are_arbitrary: bool) -> None:
        self.policy = Policy(request.model, request.options, lambda model: accepted_options(model, request))
        try:
            self._convert(
                replace(request, initial_types=normalize_initial_types(request.initial_types)),
                sample,
                names_are_arbitrary,
            )
        except ExportError as error:
            error.step = error.step or self.policy.root.label
            raise

    def _convert(self, request: Request, sample: Any, names_are_arbitrary: bool) -> None:
        self.request = request
        declared = skl2onnx_api.declare_topology(
            request.model, request.initial_types, request.target_opset, request.naming
        )
        self.topology, self._unique_name = declared.topology, declared.unique_name
        self.inputs = [
            GraphInput(original, helper.make_value_info(name, kind.to_onnx_type()), kind)
            for name, (original, kind) in zip(declared.input_names, request.initial_types, strict=True)
        ]
        target = target_of(request, self.policy)
        # skl2onnx could write older opsets for scikit-learn's own trees, so those get a try.
        if target.opset < MIN_OPSET and (self.policy.uses_ours or set(self._packages()) & set(_BOOSTERS)):
            raise _opset_too_low(target.opset)
        for attempt in (target, replace(target, ml_opset=min(target.ml_opset, 3))):
            self.graph = Graph(attempt, declared.unique_name)
            table = emit_input_table(self.graph, self.inputs, request.model, sample, self.policy.categories)
            self.table = replace(table, names_are_arbitrary=names_are_arbitrary)
            outputs, self.classes = Context(self.graph, self.policy, request, self.inputs).outputs(self.table)
            self.outputs = emit_final_types(outputs, request.final_types)
            nodes = self.graph.live_nodes([output.value.name for output in self.outputs])[0]
            used = {node.op_type for node in all_nodes([*nodes, *(n for f in self.graph.functions for n in f.node)])}
            if "TreeEnsemble" not in used or not used.intersection(OLD_TREE_OPERATORS):  # no opset has both
                break
        for output in self.outputs:
            declared.add_output(output.name, output.type)

    def finished(self, name: str, doc_string: str) -> onnx.ModelProto:
        if re.fullmatch("[0-9a-f]{32}", name):  # the random name of `convert_sklearn` would give new bytes each time
            name = f"ONNX({type(self.request.model).__name__})"
        model = onnx.ModelProto(
            producer_name=skl2onnx.__producer__,
            producer_version=skl2onnx.__producer_version__,
            domain=skl2onnx.__domain__,
            model_version=skl2onnx.__model_version__,
            doc_string=doc_string,
            functions=self.graph.functions,
        )
        model.graph.name = name
        self._fill(model.graph)
        opsets = opsets_needed(self.graph, model.graph.node)
        model.opset_import.extend(helper.make_opsetid(domain, version) for domain, version in opsets.items())
        model.ir_version = max(skl2onnx_api.internals().ir_versions[opsets[""]], 10 if opsets.get(ML, 0) >= 5 else 4)
        self._describe(model)
        try:
            self._check(model)
        except ExportError as error:
            error.step = self.policy.root.label
            raise
        return model

    def _fill(self, graph: onnx.GraphProto) -> None:
        constants = {tensor.name for tensor in self.graph.initializers}
        given = constants | {each.declared.name for each in self.inputs}
        new_names: dict[str, str] = {}
        for output in self.outputs:
            value = output.value
            if value.name in given or value.name in new_names:
                value = self.graph.add("Identity", [value], value.dtype, value.width)
            new_names[value.name] = output.name
            graph.output.append(helper.make_value_info(value.name, self._with_batch_size(output)))
        nodes, tensors = self.graph.live_nodes(list(new_names))
        graph.node.extend(nodes)
        graph.initializer.extend(tensors)
        graph.input.extend(each.declared for each in self.inputs)
        taken = set(new_names.values())  # as in skl2onnx, an output keeps its name and an input gives way

        def renamed(name: str) -> str:
            if name in taken and name not in new_names:
                new_names[name] = self._unique_name(name)
            return new_names.get(name, name)

        rename_in_graph(graph, renamed)
        sink_initializers(graph)

    def _with_batch_size(self, output: Output) -> onnx.TypeProto:
        dims = self.inputs[0].declared.type.tensor_type.shape.dim
        kind = onnx.TypeProto()
        kind.CopyFrom(output.type)
        free = [dim for dim in kind.tensor_type.shape.dim if not dim.dim_value]
        if dims and dims[0].dim_value and output.has_rows and len(free) == 1:
            free[0].dim_value = dims[0].dim_value
        return kind

    def _packages(self) -> list[str]:
        ancestry = {package_of(kind) for site in self.policy.sites for kind in type(site.model).__mro__}
        return ["skl2onnx", "onnx", "sklearn", *(package for package in _BOOSTERS if package in ancestry)]

    def _describe(self, model: onnx.ModelProto) -> None:
        columns: Sequence[Sequence[str] | None]
        if len(self.inputs) > 1 or self.table.is_frame:
            columns = [[each.original_name] if self.table.names else None for each in self.inputs]
        else:
            names = self.table.names or column_names(self.request.model)
            columns = [names if names and len(names) == len(self.table) else None]
        options = {site.path: {k: v for k, v in site.own.items() if k != "zipmap"} for site in self.policy.sites}
        metadata.write(
            model,
            versions={"skl2onnx_ext": VERSION, **{package: version_of(package) for package in self._packages()}},
            options={path: own for path, own in options.items() if own},
            inputs=[{"name": each.name, "columns": own} for each, own in zip(model.graph.input, columns, strict=True)],
            classes=self.classes,
        )

    def _check(self, model: onnx.ModelProto) -> None:
        for node in nodes_of(model):
            if node.domain != LOCAL and not self.request.allows(node.op_type):
                hint = "options={'zipmap': False}" if node.op_type == "ZipMap" else "another `trees` option"
                raise OptionError(
                    f"operator {node.op_type!r} is needed, but white_op or black_op rules it out. "
                    f"Allow it, or try {hint}."
                )
        try:
            require_loadable(model)
        except ExportError as error:
            if self.graph.target.opset < MIN_OPSET:
                raise _opset_too_low(self.graph.target.opset) from error
            raise


def _opset_too_low(opset: int) -> OptionError:
    return OptionError(f"target_opset {opset} is too low. Use opset {MIN_OPSET} or later.")
