"""The last checks of every export, so that a file that cannot load is never returned."""

import onnx

from ..doctor import Severity, findings_in
from ..errors import ExportError, OptionError
from ..onnx_utils.accelerator import DOMAIN
from ..onnx_utils.opsets import MIN_OPSET, opset_too_low_error
from ..onnx_utils.protos import LOCAL, nodes_of
from ..onnx_utils.skl2onnx_api import Request


def require_allowed_operators(model: onnx.ModelProto, request: Request) -> None:
    for node in nodes_of(model):
        if node.domain not in (LOCAL, DOMAIN) and not request.allows(node.op_type):
            hint = "options={'zipmap': False}" if node.op_type == "ZipMap" else "a different `trees` option"
            raise OptionError(
                f"operator {node.op_type!r} is needed, but white_op or black_op rules it out. Allow it, or try {hint}."
            )


def require_loadable(model: onnx.ModelProto, opset: int) -> None:
    """For a graph that this package built. At a supported opset, any error in it is our bug."""
    if finding := next((each for each in findings_in(model) if each.severity is Severity.ERROR), None):
        error = ExportError(
            f"The exported graph would not load, at {finding.where}: {finding.problem} "
            "Please report this, with the output of `skl2onnx-ext doctor`."
        )
        if opset < MIN_OPSET:
            raise opset_too_low_error(opset) from error
        raise error
