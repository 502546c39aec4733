"""Hands layers without a converter to the exporter of their back end, and inlines its repaired result."""

import tempfile
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import version_converter

from ...doctor import apply_fixes
from ...errors import UnsupportedModelError, short_message
from ...frontend.fallback.inlining import SubgraphInput, emit_renamed
from ...onnx_utils.builder import Value
from ...onnx_utils.protos import opsets_of
from ...onnx_utils.runtime import create_session
from ...utils.arrays import F32, F64, OBJECT, Array, DType
from ...utils.quiet import quiet, without_logs
from .network import SavedModelNetwork, as_numpy, keras
from .tensors import Emitter, Tensor, columns_in

#: By the back end: the package with which Keras exports.
_EXPORTERS = {"tensorflow": "tf2onnx", "jax": "jax2onnx", "torch": "onnxscript"}
#: The highest that tf2onnx writes.
_MAX_TF2ONNX_OPSET = 18
#: Takes example inputs, the opset and the path to write. Returns the outputs for those inputs.
Export = Callable[[Sequence[Array], int, str], Sequence[Array]]


def emit_layers(
    emitter: Emitter,
    model: Any,
    function: Callable[[list[Any]], Any],
    inputs: Sequence[Tensor],
    dtypes: Sequence[DType],
    cause: str,
) -> list[Tensor]:
    """`function` calls some layers of `model`."""

    def export(examples: Sequence[Array], opset: int, path: str) -> list[Array]:
        class Part(keras().Model):  # type: ignore[misc]
            def call(self, tensors: list[Any]) -> list[Any]:
                return list(keras().tree.flatten(function(list(tensors))))

        part = Part(autocast=False)
        part.whole = model  # the exporters find the weights by the attributes
        results = part([keras().ops.convert_to_tensor(each) for each in examples], training=False)
        specs = [keras().InputSpec(shape=(None, *each.shape[1:]), dtype=each.dtype.name) for each in examples]
        part.export(path, format="onnx", verbose=False, input_signature=[specs], opset_version=opset)
        return [as_numpy(each) for each in results]

    return _emit_exported(emitter, export, _EXPORTERS.get(keras().config.backend()), inputs, dtypes, cause)


def emit_saved_model(emitter: Emitter, network: SavedModelNetwork, inputs: Sequence[Tensor]) -> list[Tensor]:
    def export(examples: Sequence[Array], opset: int, path: str) -> list[Array]:
        tf = import_module("tensorflow")
        specs = [tf.TensorSpec((None, *each.shape[1:]), each.dtype) for each in examples]
        function = tf.function(network.call, input_signature=specs)
        import_module("tf2onnx").convert.from_function(function, specs, opset=opset, output_path=path)
        return network.run(examples)

    dtypes = [each.dtype for each in network.inputs]
    return _emit_exported(emitter, export, "tf2onnx", inputs, dtypes, "a SavedModel has no layers to read")


def _emit_exported(
    emitter: Emitter, export: Export, package: str | None, inputs: Sequence[Tensor], dtypes: Sequence[DType], cause: str
) -> list[Tensor]:
    context = emitter.context
    if OBJECT in dtypes:
        raise UnsupportedModelError(f"{cause}, and no exporter takes text. Encode the text with a plain StringLookup.")
    if package is None or find_spec(package) is None:
        raise UnsupportedModelError(
            f"{cause}. Such a network goes through its makers' own exporter, so install "
            f"{package or 'jax2onnx, and set KERAS_BACKEND=jax'}. docs/toolkits.md lists the layers that need none."
        )
    examples = [np.ones((2, *x.shape), dtype) for x, dtype in zip(inputs, dtypes, strict=True)]
    try:
        proto, results = _exported(export, package, examples, context.graph.target.opset)
    except Exception as error:  # each exporter has its own exception classes
        other = "" if package == "jax2onnx" else " Keras may export more with jax2onnx and KERAS_BACKEND=jax."
        raise UnsupportedModelError(
            f"{cause}, and {package} gives no usable file ({type(error).__name__}: {short_message(error)}). "
            f"Replace that part with layers that docs/toolkits.md lists.{other}"
        ) from error
    given = [SubgraphInput("", _emit_input(emitter, *pair)) for pair in zip(inputs, dtypes, strict=True)]
    outputs = emit_renamed(context.graph, proto, given)
    return [
        emitter.result(value.reshape(-1, example[0].size), example.shape[1:])
        for value, example in zip(outputs, results, strict=True)
    ]


def _emit_input(emitter: Emitter, x: Tensor, dtype: DType) -> Value:
    is_float = dtype.kind == "f"
    columns = emitter.finite_columns(x, dtype) if is_float else columns_in(x)
    working = emitter.context.precision.working_dtype(F32 if dtype == F32 else F64)
    return emitter.context.emit_columns(columns, working).cast(dtype).reshape(-1, *x.shape)


def _exported(
    export: Export, package: str, examples: Sequence[Array], opset: int
) -> tuple[onnx.ModelProto, Sequence[Array]]:
    with tempfile.TemporaryDirectory() as folder, quiet(), without_logs(package):
        path = str(Path(folder, "part.onnx"))
        results = export(examples, min(opset, _MAX_TF2ONNX_OPSET) if package == "tf2onnx" else opset, path)
        proto = onnx.load(path)
    if any(each.shape[:1] != examples[0].shape[:1] for each in results):
        raise ValueError("its result does not have a row for each row of its input")
    if len(proto.graph.input) != len(examples):
        raise ValueError("it has turned constants into inputs")
    if opsets_of(proto)[""] != opset:
        proto = version_converter.convert_version(proto, opset)
    proto, _ = apply_fixes(proto)
    create_session(proto).run(None, {each.name: x for each, x in zip(proto.graph.input, examples, strict=True)})
    return proto, results
