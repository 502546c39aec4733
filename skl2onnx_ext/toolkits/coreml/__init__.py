"""Core ML: trees, linear models and support vector machines, with their preprocessing. coremltools only parses."""

import json
import re
from functools import partial
from importlib import import_module
from typing import Any

from ...errors import InputError
from ...frontend.named_inputs import columns_for, names_in
from ...frontend.support_vectors import emit_classifier, emit_classifier_outputs, emit_decisions
from ...registry.entry import Entry, Rounding
from ...registry.toolkit import TreeToolkit
from ...utils.arrays import F64, DType
from ...utils.model_file import ModelFile
from ...utils.quiet import without_logs
from . import models, reader, trees
from .features import Features, emit_features

#: The version, and then a description that starts with an input or a function. ONNX has a producer's name there.
_START = re.compile(rb"\x08[\x01-\x7f]\x12[\x80-\xff]{0,4}[\x00-\x7f][\x0a\xa2]")
_MANIFEST, _COMPILED = "Manifest.json", "coremldata.bin"
_OWN_READING = "The file was compared with skl2onnx_ext's own reading of the specification, and not with Core ML."


class CoreMl(TreeToolkit):
    distributions = ("coremltools",)
    model_classes = ("skl2onnx_ext.TreeEnsembleRegressor", "skl2onnx_ext.TreeEnsembleClassifier")
    wrapped_classes = ("coremltools.MLModel", "Model_pb2.Model")
    standalone_classes = ("skl2onnx_ext.CoreMlModel",)
    parse = staticmethod(trees.parse)

    def wrap(self, model: Any) -> reader.CoreMlModel:
        return reader.read(model.get_spec() if hasattr(model, "get_spec") else model)

    def select_columns(self, model: reader.CoreMlModel, X: Any) -> Any:
        return columns_for(model[0].named_inputs(names_in(X)), X)

    def recognizes_file(self, file: ModelFile) -> bool:
        return bool(_START.match(file.head) or {_MANIFEST, _COMPILED} & file.names)

    def load_file(self, file: ModelFile) -> reader.CoreMlModel:
        if _COMPILED in file.names:
            raise InputError("it is compiled. Give the .mlmodel or the .mlpackage that it was compiled from.")
        entry = None
        if file.names:
            manifest = json.loads(file.read(_MANIFEST))
            entry = "Data/" + manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"]
        with without_logs("coremltools"):  # about all that it cannot do without macOS
            messages = import_module("coremltools.proto.Model_pb2")
        return reader.read(messages.Model.FromString(file.read(entry)))

    def input_dtype(self, model: Any, given: DType) -> DType:
        return F64

    def predict_margin(self, model: trees.Trees, X: Any) -> Any:
        return model.margin(X)


_glm_entry = partial(Entry, rounding=Rounding(loses_digits=lambda model: model.link == "probit"))
_ENTRIES: dict[Any, Entry] = {
    Features: Entry(transform=emit_features, validates_input=False, compared_with=lambda model: _OWN_READING),
    models.GlmRegressor: _glm_entry(predict=models.emit_glm_regressor),
    models.GlmClassifier: _glm_entry(predict=models.emit_glm_classifier),
    models.SupportVectorRegressor: Entry(predict=emit_decisions),
    models.SupportVectorClassifier: Entry(predict=emit_classifier, outputs=emit_classifier_outputs),
}
TOOLKIT = CoreMl("Core ML", "coremltools", _ENTRIES)
