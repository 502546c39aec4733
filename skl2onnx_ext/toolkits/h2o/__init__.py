"""H2O: its MOJO files, which are read without Java or the library, and its models by way of those."""

import io
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from ...registry.toolkit import ParsedModel, TreeToolkit
from ...utils.class_names import isinstance_by_name, qualified_name
from ...utils.model_file import ModelFile
from .archive import INI, Archive
from .converters import ENTRIES
from .margins import MojoTrees
from .models import Mojo
from .reader import read_mojo


class H2O(TreeToolkit):
    distributions = ("h2o",)
    model_classes = bare_classes = (qualified_name(MojoTrees),)
    standalone_classes = (qualified_name(Mojo),)
    wrapped_classes = ("h2o.ModelBase", "h2o.H2OAutoML")

    def parse(self, model: MojoTrees) -> ParsedModel:
        return ParsedModel(model.ensemble.trees, model.bind)

    def select_columns(self, model: Mojo, X: Any) -> Any:
        return model.columns.select(X)

    def read_frame(self, X: Any, max_rows: int | None) -> pd.DataFrame | None:
        """`as_data_frame` would guess the types again from the text."""
        if not isinstance_by_name(X, "h2o.H2OFrame"):
            return None
        text = io.StringIO((X if max_rows is None else X.head(max_rows, X.ncols)).get_frame_data())
        dtypes = {name: float if kind in ("int", "real", "time") else object for name, kind in X.types.items()}
        settings = {"keep_default_na": False, "na_values": [""], "skip_blank_lines": False}
        return pd.read_csv(text, dtype=dtypes, float_precision="round_trip", **settings)

    def wrap(self, model: Any) -> Mojo:
        model = model.leader if isinstance_by_name(model, "h2o.H2OAutoML") else model
        with tempfile.TemporaryDirectory() as folder:
            return self.load_file(ModelFile(Path(model.download_mojo(folder))))

    def recognizes_file(self, file: ModelFile) -> bool:
        return INI in file.names

    def load_file(self, file: ModelFile) -> Mojo:
        return read_mojo(Archive(file))


TOOLKIT = H2O("H2O", "h2o", ENTRIES)
