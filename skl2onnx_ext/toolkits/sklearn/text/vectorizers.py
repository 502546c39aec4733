"""CountVectorizer, TfidfVectorizer and TfidfTransformer."""

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from ....errors import ColumnTypeError, UnsupportedModelError
from ....frontend.context import Context
from ....ir.table import Container, Table
from ....lowering.features.materialize import emit_columns, emit_text_column
from ....onnx_utils.builder import Value
from ....utils.arrays import F32, F64
from ....utils.class_names import require_inherited_behaviour
from ..transformers.row_arithmetic import emit_unit_rows
from .ngrams import emit_counts
from .tokens import emit_tokens

_SUPPORTED_SETTINGS = {
    "analyzer": ("word", "char"),
    "input": ("content",),
    "preprocessor": (None,),
    "strip_accents": (None, False),
    "tokenizer": (None,),
}
_ANALYZER_METHODS = (
    "decode",
    "build_analyzer",
    "build_preprocessor",
    "build_tokenizer",
    "_word_ngrams",
    "_char_ngrams",
)


def emit_count_vectorizer(context: Context, model: Any, table: Table) -> Table:
    counts = Table.from_tensor(_emit_counts(context, model, table), "counts", Container.SPARSE)
    return counts.cast(F32 if model.dtype == np.float32 else F64)


def emit_tfidf_vectorizer(context: Context, model: Any, table: Table) -> Table:
    dtype = context.precision.working_dtype(np.dtype(model.dtype))
    return _emit_tfidf(model, _emit_counts(context, model, table).cast(dtype))


def emit_tfidf_transformer(context: Context, model: Any, table: Table) -> Table:
    return _emit_tfidf(model, emit_columns(table.numbers().columns, context.precision.working_dtype(table.dtype)))


def terms_of(model: Any) -> list[str]:
    return [" ".join(term) if isinstance(term, tuple) else str(term) for term in model.vocabulary_]


def _emit_tfidf(model: Any, x: Value) -> Table:
    graph = x.graph
    if model.sublinear_tf:
        x = graph.where(x.equal(0), x, x.emit("Log") + 1)
    if model.use_idf:
        x = x * np.asarray(model.idf_)
    if model.norm is not None:
        x = emit_unit_rows(x, model.norm)
    return Table.from_tensor(x, "weights", Container.SPARSE)


def _emit_counts(context: Context, model: Any, table: Table) -> Value:
    if len(table) != 1 or not table.columns[0].is_text:
        message = "it takes one column of text. Give the sample the columns and dtypes of the training data."
        raise ColumnTypeError(message, table.columns[0].name, needs_text=True)
    require_inherited_behaviour(model, CountVectorizer, _ANALYZER_METHODS)
    for name, supported in _SUPPORTED_SETTINGS.items():
        if (value := getattr(model, name)) not in supported:
            raise UnsupportedModelError(
                f"{name}={getattr(value, '__name__', value)!r} has no ONNX equivalent. "
                f"Refit with {name}={supported[0]!r}, and do that part of the work before the pipeline."
            )
    return emit_counts(model, emit_tokens(model, emit_text_column(table.columns[0]), context.node.explicit))
