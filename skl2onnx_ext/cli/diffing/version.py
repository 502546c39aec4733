"""One of the two files."""

from dataclasses import dataclass
from pathlib import Path

import onnx

from ...onnx_utils.files import read_onnx
from ...serving import Predictor
from ...serving.signature import InputSpec
from ..predicting.model_columns import column_specs
from ..predicting.scoring import load_lenient


@dataclass(frozen=True, eq=False)
class Version:
    path: Path
    model: onnx.ModelProto
    predictor: Predictor
    #: By name, or else by position.
    columns: dict[str | int, InputSpec]

    @classmethod
    def read(cls, path: Path) -> "Version":
        predictor = load_lenient(path)
        keys = [key for key, _ in predictor.signature.columns]
        return cls(path, read_onnx(path), predictor, dict(zip(keys, column_specs(path, predictor), strict=True)))
