"""Walks the graph of a network's layers. What has no converter goes to the exporter, with all that follows it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...frontend.context import Context
from ...frontend.named_inputs import positions_of_inputs
from ...ir.table import Table
from ...onnx_utils.builder import Value
from ...utils.arrays import F32, F64
from . import exporter
from .categories import checked_indices
from .layers import IGNORE_MASKS, converter_of
from .network import (
    KerasNetwork,
    Network,
    SavedModelNetwork,
    graph_of,
    keras,
    keras_class_name,
    named_tensors,
    numpy_dtype,
)
from .tensors import Call, Emitter, Tensor, UnreadError, columns_in, tensor_of


def emit_network(context: Context, network: Network, table: Table) -> Value:
    emitter, inputs = Emitter(context), []
    found = positions_of_inputs(network.named_inputs, table.names, len(table))
    for each, positions in zip(network.inputs, found, strict=True):
        given = tensor_of(table.take(positions).columns, each.shape_for(len(positions)))
        inputs.append(emitter.cast(given, each.dtype))
    if isinstance(network, SavedModelNetwork):
        outputs = exporter.emit_saved_model(emitter, network, inputs)
    else:
        assert isinstance(network, KerasNetwork)
        outputs = _emit_keras(emitter, network, inputs)
    if any(each.flat[0].is_text for each in outputs):
        raise UnsupportedModelError("it gives text. Export the network that ends before that layer.")
    dtype = context.precision.working_dtype(F64 if any(each.flat[0].dtype == F64 for each in outputs) else F32)
    result = context.graph.concat([context.emit_columns(columns_in(each), dtype) for each in outputs])
    return result.cast(np.result_type(dtype, context.dtype))


def _emit_keras(emitter: Emitter, network: KerasNetwork, inputs: Sequence[Tensor]) -> list[Tensor]:
    model = network.model
    layers = list(model._flatten_layers())
    for layer in layers:
        numpy_dtype(layer.compute_dtype)
    has_masks = any(getattr(each, "mask_zero", False) for each in layers)
    if network.graph is None:
        cause = f"{type(model).__name__} has a `call` of its own"
    elif has_masks and (readers := [each for each in layers if keras_class_name(each) not in IGNORE_MASKS]):
        cause = f"{_label(readers[0])} may read the mask of an embedding with `mask_zero`"
        inputs = _with_checked_indices(emitter, network.graph, inputs)
    else:
        outputs = _emit_graph(emitter, network.graph, inputs)
        if len(outputs) > 1:
            emitter.context.parts.result_names[id(network)] = list(_column_names(network.graph, outputs))
        return outputs
    dtypes = [each.dtype for each in network.inputs]
    return exporter.emit_layers(emitter, model, lambda each: model(network.packed(each)), inputs, dtypes, cause)


def _with_checked_indices(emitter: Emitter, model: Any, inputs: Sequence[Tensor]) -> list[Tensor]:
    """An exporter's embedding has no guard, so an input that one reads gets it here."""
    checked = {id(symbol): x for symbol, x in zip(model.inputs, inputs, strict=True)}
    for node in _nodes_in_order(model):
        if keras_class_name(node.operation) == "Embedding" and (key := id(node.input_tensors[0])) in checked:
            checked[key] = checked_indices(emitter, checked[key], node.operation.input_dim)
    return list(checked.values())


def _column_names(model: Any, outputs: Sequence[Tensor]) -> Iterator[str]:
    for (name, _), each in zip(named_tensors(model.output), outputs, strict=True):
        yield from [name] if each.size == 1 else (f"{name}_{i}" for i in range(each.size))


def _emit_graph(emitter: Emitter, model: Any, inputs: Sequence[Tensor]) -> list[Tensor]:
    """`known` holds the results so far, by the id of Keras's symbolic tensor."""
    known = {id(symbol): _fitted(emitter, x, symbol) for symbol, x in zip(model.inputs, inputs, strict=True)}
    cause, handed_over = "", {}
    for node in _nodes_in_order(model):
        try:
            known.update(zip(map(id, node.outputs), _emit_node(emitter, node, known), strict=True))
        except UnreadError as error:
            cause = cause or f"{_label(node.operation)} {error}"
            handed_over.update({id(each): each for each in node.input_tensors if id(each) in known})
    if missing := [each for each in model.outputs if id(each) not in known]:
        symbols = list(handed_over.values())
        rest, dtypes = keras().Function(symbols, missing), [numpy_dtype(each.dtype) for each in symbols]
        results = exporter.emit_layers(emitter, model, rest, [known[id(each)] for each in symbols], dtypes, cause)
        known.update(zip(map(id, missing), results, strict=True))
    return [known[id(each)] for each in model.outputs]


def _fitted(emitter: Emitter, x: Tensor, symbol: Any) -> Tensor:
    """A model adds or drops a last axis of length 1 to suit its input."""
    shape = x.shape if None in symbol.shape[1:] else symbol.shape[1:]
    return emitter.cast(x.reshape(shape), numpy_dtype(symbol.dtype))


def _nodes_in_order(model: Any) -> list[Any]:
    """Each use of a layer that the outputs depend on, after those that it reads."""
    inputs, done = set(map(id, model.inputs)), dict[int, Any]()
    waiting = [(each, False) for each in reversed(model.outputs)]
    while waiting:
        symbol, is_ready = waiting.pop()
        op, position, _ = symbol._keras_history
        node = op._inbound_nodes[position]
        if is_ready:
            done[id(node)] = node
        elif id(symbol) not in inputs and id(node) not in done:
            waiting += [(symbol, True), *((each, False) for each in reversed(_data_of(node)))]
    return list(done.values())


def _arguments(node: Any) -> tuple[Sequence[Any], dict[str, Any]]:
    """Without the masks that Keras passes along, which `_emit_keras` has found to be ignored."""
    ignored = ("mask",) * (keras_class_name(node.operation) in IGNORE_MASKS)
    keywords = {name: each for name, each in node.arguments.kwargs.items() if name not in ignored and each is not None}
    if keywords.pop("training", False):
        raise UnsupportedModelError(
            f"{_label(node.operation)} is called with `training=True`, so its result may be random or depend on the "
            "other rows. Build the network without that argument, and copy its weights with `set_weights`."
        )
    return node.arguments.args, keywords


def _data_of(node: Any) -> list[Any]:
    return [each for each in keras().tree.flatten(_arguments(node)) if isinstance(each, keras().KerasTensor)]


def _emit_node(emitter: Emitter, node: Any, known: dict[int, Tensor]) -> list[Tensor]:
    op = node.operation
    if any(id(each) not in known for each in _data_of(node)):
        raise UnreadError("follows another without a converter")
    arguments, keywords = _arguments(node)
    if (graph := graph_of(op)) is not None and len(arguments) == 1 and not keywords:
        return _emit_graph(emitter, graph, [known[id(each)] for each in _inputs_for(graph, arguments[0])])
    converter, output = converter_of(op), node.outputs[0]
    shape = tuple(output.shape[1:])
    if None in shape or not output.shape:
        raise UnreadError(f"has a result of the shape {output.shape}")
    if "mask" in keywords:
        raise UnreadError("gets a mask")
    is_layer = isinstance(op, keras().Layer)
    dtype = numpy_dtype(output.dtype)

    def filled(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return (tuple if isinstance(argument, tuple) else list)(map(filled, argument))
        if not isinstance(argument, keras().KerasTensor):
            return argument
        x = known[id(argument)]
        is_autocast = is_layer and op.autocast and argument.dtype == "float64"
        return emitter.cast(x, numpy_dtype(op.compute_dtype)) if is_autocast else x

    return [converter(Call(emitter, op, shape, dtype), *map(filled, (*arguments, *keywords.values())))]


def _inputs_for(model: Any, given: Any) -> list[Any]:
    """In the order of `model.inputs`. Keras matches a dict by name, and ignores its other keys."""
    if isinstance(given, dict) and not any(map(keras().tree.is_nested, given.values())):
        return [given[name] for name, _ in named_tensors(model.input)]
    return keras().tree.flatten(given)


def _label(op: Any) -> str:
    return f"its layer {op.name!r} ({type(op).__name__})"
