"""Finds the nodes that compute features from text, and replaces them by a few calls.

A source is a text input, or other text on which a recorded method works. The tensors that depend on the same sources
alone, through nodes and methods that have steps, form a group. Each group becomes one call. A group reads only those
with fewer sources, so the calls form no cycle, and a call with one source can later run on its distinct values.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import onnx
from onnx import helper

from ...onnx_utils.accelerator import DOMAIN, TEXT_OPERATOR
from ...onnx_utils.builder import Value, element_type
from ...onnx_utils.protos import (
    all_nodes,
    as_function_body,
    attribute_values,
    declared_shape,
    live_nodes,
    names_read_by,
    opsets_of,
)
from ...onnx_utils.regions import Region, intact_regions
from ...onnx_utils.rejections import PREFIX
from ...utils.arrays import OBJECT
from ..editor import Editor
from .methods import METHOD_RULES, Method
from .nodes import MAX_WIDTH, NODE_RULES, Call, require
from .patterns import NotNativeError
from .program import Columns, Program

#: The library registers an operator whose body depends on the model under so many names: Name0, Name1 and so on.
_NUMBERED_NAMES = 32

Sources = frozenset[str]


@dataclass(eq=False)
class _Group:
    program: Program = field(default_factory=Program)
    #: For each of its tensors, those from which its steps compute it.
    operands: dict[str, Sequence[str]] = field(default_factory=dict)
    #: How many of them come from a method or a pattern, which are what takes time.
    n_costly: int = 0


class _Translation:
    def __init__(self, editor: Editor, regions: Mapping[str, Region]) -> None:
        self.groups = defaultdict[Sources, _Group](_Group)
        self.columns = dict(_text_inputs(editor.proto))
        self._editor, self._sources = editor, {name: frozenset([name]) for name in self.columns}
        needed = _needed(editor, {name: [each.input] for name, each in regions.items()})
        for node in editor.nodes:
            for name in needed.intersection(node.output):
                with suppress(NotNativeError):
                    self._add_method(regions[name]) if name in regions else self._add_node(node)

    def _add_method(self, region: Region) -> None:
        text = self.columns.setdefault(region.input, Columns(OBJECT, (0,)))
        sources = self._sources.setdefault(region.input, frozenset([region.input]))
        require(region.method in METHOD_RULES and len(text.steps) == 1 and not text.is_vector)
        method = Method(self.groups[sources].program, self._read(region.input, sources).steps[0], region.nodes)
        self._note(region.output, METHOD_RULES[region.method](method, *region.parameters), sources, [region.input])
        self.groups[sources].n_costly += 1

    def _add_node(self, node: onnx.NodeProto) -> None:
        computed = [name for name in node.input if name in self.columns]
        require(computed and (node.domain, node.op_type) in NODE_RULES and not node.name.startswith(PREFIX))
        sources = frozenset[str]().union(*(self._sources[name] for name in computed))
        require(len(sources) == 1 or self._editor.file.is_ours)  # only then all have the same rows
        operands = [
            self._read(name, sources) if name in computed else self._editor.constant(name) for name in node.input
        ]
        known = [each for each in operands if each is not None]
        require(len(known) == len(operands))
        result = NODE_RULES[node.domain, node.op_type](
            Call(self.groups[sources].program, known, attribute_values(node))
        )
        require(len(result.steps) <= MAX_WIDTH)
        self._note(node.output[0], result, sources, computed)
        self.groups[sources].n_costly += node.op_type == "RegexFullMatch"

    def _read(self, name: str, sources: Sources) -> Columns:
        group = self.groups[sources]
        return self.columns[name] if name in group.operands else group.program.input(name, self.columns[name])

    def _note(self, name: str, columns: Columns, sources: Sources, operands: Sequence[str]) -> None:
        self.columns[name], self._sources[name], self.groups[sources].operands[name] = columns, sources, operands


def fuse_text(editor: Editor) -> None:
    """Only in the main graph: a subgraph with text in it is for rare batches."""
    model = editor.file.model
    if editor.proto is not model.graph:
        return
    translation = _Translation(editor, intact_regions(model))
    groups = [each for each in translation.groups.values() if each.n_costly or len(each.operands) > 2]
    if not any(each.n_costly for each in groups):
        return
    taken = {each.name for each in model.functions if each.domain == DOMAIN}
    names = [name for i in range(_NUMBERED_NAMES) if (name := f"{TEXT_OPERATOR}{i}") not in taken]
    groups = sorted(groups, key=lambda each: (-each.n_costly, -len(each.operands)))[: len(names)]
    fused = {name: operands for each in groups for name, operands in each.operands.items()}
    needed = _needed(editor, fused)
    read = {each.name for each in editor.proto.output}
    for node in editor.nodes:
        if (needed - fused.keys()).intersection(node.output):
            read |= names_read_by(node)
    inputs = {
        group: list(
            dict.fromkeys(
                each
                for name, operands in group.operands.items()
                if name in needed
                for each in operands
                if each not in group.operands
            )
        )
        for group in groups
    }
    read.update(*inputs.values())
    for name, group in zip(names, groups, strict=False):
        if outputs := {each: translation.columns[each] for each in group.operands if each in read}:
            _replace_by_call(editor, name, group.program, inputs[group], outputs)


def _text_inputs(graph: onnx.GraphProto) -> Iterator[tuple[str, Columns]]:
    for each in graph.input:
        shape = declared_shape(each.type)
        width = 1 if len(shape) == 1 else shape[1] if len(shape) == 2 else None
        if each.type.tensor_type.elem_type == onnx.TensorProto.STRING and width:
            yield each.name, Columns(OBJECT, (0,) * width, is_vector=len(shape) == 1)


def _needed(editor: Editor, shortcuts: Mapping[str, Sequence[str]]) -> set[str]:
    """The tensors that the outputs need, if those among `shortcuts` come straight from the listed ones."""
    needed = {each.name for each in editor.proto.output}
    for node in reversed(editor.nodes):
        for name in needed.intersection(node.output):
            needed.update(shortcuts[name] if name in shortcuts else names_read_by(node))
    return needed


def _replace_by_call(
    editor: Editor, name: str, program: Program, inputs: Sequence[str], outputs: Mapping[str, Columns]
) -> None:
    """The function's body is the nodes that it replaces."""
    file, attributes = editor.file, program.call(inputs, list(outputs.values()))
    nodes, read = live_nodes([node for node in editor.nodes if set(inputs).isdisjoint(node.output)], outputs)
    constants = [each for each in editor.proto.initializer if each.name in read and each.name not in inputs]
    body, opsets = as_function_body(onnx.GraphProto(node=nodes, initializer=constants)), opsets_of(file.model)
    imports = [
        helper.make_opsetid(each, opsets[each]) for each in sorted({"", *(node.domain for node in all_nodes(body))})
    ]
    file.add_function(helper.make_function(DOMAIN, name, inputs, list(outputs), body, imports, sorted(attributes)))
    call = helper.make_node(name, inputs, [editor.graph.name() for _ in outputs], domain=DOMAIN, **attributes)
    editor.graph.extend([call])
    declared = {each.name for each in editor.proto.value_info}
    for (old, columns), new in zip(outputs.items(), call.output, strict=True):
        shape = [None] if columns.is_vector else [None, len(columns.steps)]
        # onnxruntime takes the types of variadic outputs from here, and the call may end up with either name.
        for each in sorted({old, new} - declared):
            editor.proto.value_info.append(helper.make_tensor_value_info(each, element_type(columns.dtype), shape))
        editor.replace(old, Value(editor.graph, new, columns.dtype, len(columns.steps)))
