"""Gives the library the call that computes SHAP values. The exporter has put all that it needs on that call."""

from ..onnx_utils.accelerator import DOMAIN, is_shap
from ..onnx_utils.protos import LOCAL
from .editor import EditedFile


def claim_shap_call(file: EditedFile) -> None:
    for function in (each for each in file.model.functions if each.domain == LOCAL and is_shap(each.name)):
        for node in file.model.graph.node:
            if (node.domain, node.op_type) == (LOCAL, function.name):
                node.domain = DOMAIN
        function.domain = DOMAIN
        file.add_function(function)
