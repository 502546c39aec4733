"""CountVectorizer, TfidfVectorizer and TfidfTransformer."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from ....errors import ColumnTypeError, UnsupportedModelError
from ....frontend.context import Context
from ....ir.column_ops import Replace
from ....ir.conditions import holds_no_value, input_of
from ....ir.expressions.text import Pattern
from ....ir.missing_text import resolved
from ....ir.table import Container, Table
from ....lowering.features.expressions.functions import emit_accurate_log
from ....lowering.features.expressions.strings import STRING_OPSET, emit_without_extra_row
from ....lowering.features.gather import WideMatrix
from ....lowering.features.materialize import emit_text_column
from ....onnx_utils.builder import Value
from ....registry.lookup import tree_toolkits_of
from ....utils.arrays import F32, F64, I64, DType
from ....utils.class_names import require_inherited_behaviour
from ..transformers.row_arithmetic import emit_row_function, emit_sparse_unit_rows
from .ngrams import emit_counts
from .token_pattern import OTHER_WORD_CHARACTER
from .tokens import emit_tokens, has_character_tables, letters_that_no_locale_lowercases, needs_ascii_words

_SUPPORTED_SETTINGS = {
    "analyzer": ("word", "char", "char_wb"),
    "input": ("content",),
    "preprocessor": (None,),
    "strip_accents": (None, False, "ascii", "unicode"),
    "tokenizer": (None,),
}
_ANALYZER_METHODS = (
    "decode",
    "build_analyzer",
    "build_preprocessor",
    "build_tokenizer",
    "_word_ngrams",
    "_char_ngrams",
    "_char_wb_ngrams",
)


def emit_count_vectorizer(context: Context, model: Any, table: Table) -> Table:
    counts = Table.from_tensor(_emit_counts(context, model, table), "counts", Container.SPARSE)
    return _with_nan_option(context, counts.cast(F32 if model.dtype == np.float32 else F64))


def emit_tfidf_vectorizer(context: Context, model: Any, table: Table) -> Table:
    weights = _emit_counts(context, model, table).then(partial(_emit_tfidf, context, model, np.dtype(model.dtype)))
    return _with_nan_option(context, Table.from_tensor(weights, "weights", Container.SPARSE))


def emit_tfidf_transformer(context: Context, model: Any, table: Table) -> Table:
    if model.sublinear_tf and model.norm:  # which then finds a NaN
        for column in (each for each in table.numbers().columns if each.source.tensor not in context.parts.finite):
            context.reject_values(column, input_of(column) < 0, "is negative")
    weights = emit_row_function(
        table.numbers(), partial(_emit_tfidf, context, model, table.dtype), context.precision.working_dtype(table.dtype)
    )
    return _with_nan_option(context, Table.from_tensor(weights, "weights", Container.SPARSE))


def terms_of(model: Any) -> list[str]:
    return [" ".join(term) if isinstance(term, tuple) else str(term) for term in model.vocabulary_]


def _with_nan_option(context: Context, table: Table) -> Table:
    """skl2onnx's option makes absent terms NaN, for trees that read them as missing. Ours know that anyway."""
    if not context.node.explicit.get("nan"):
        return table
    custom = [node.model for node in context.options.nodes if context.has_custom_converter(node.model)]
    is_needed = context.use_custom_converters and any(each.absent_is_missing for each in tree_toolkits_of(custom))
    if is_needed or not hasattr(context.request.model, "predict"):
        return table.map(lambda column: column.then(Replace(0, np.nan)))
    return table


def _emit_tfidf(context: Context, model: Any, dtype: DType, counts: Value) -> Value:
    x = counts.cast(context.precision.working_dtype(dtype))
    if model.sublinear_tf:
        # Only a threshold needs the last bit, for which onnxruntime 1.18 has no operator below opset 18.
        is_accurate = x.dtype == F64 and (context.options.root.holds_trees or x.graph.target.opset >= 18)
        x = x.graph.where(x.equal(0), x, (emit_accurate_log(x) if is_accurate else x.emit("Log")) + 1)
    if model.use_idf:
        x = x * np.asarray(model.idf_)
    return x if model.norm is None else emit_sparse_unit_rows(context, x, model.norm)


def _emit_counts(context: Context, model: Any, table: Table) -> WideMatrix:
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
    if model.strip_accents and not has_character_tables(context.graph.target):
        raise UnsupportedModelError(
            f"strip_accents needs opset {STRING_OPSET}, ai.onnx.ml and subgraphs. Raise target_opset, and allow those."
        )
    documents = resolved(table.columns[0], ["", "nan"])
    context.reject_values(documents, holds_no_value(documents), "is missing")

    def reject(pattern: Pattern, problem: str) -> None:
        count = input_of(documents).apply("count_matches", dtype=I64, parameter=pattern)
        context.cannot_read(documents, count > 0, problem)

    text, options = emit_text_column(documents), context.node.explicit
    if model.lowercase and not has_character_tables(context.graph.target):
        reject(
            letters_that_no_locale_lowercases(), "holds a letter such as İ or Σ, which needs opset 20 and ai.onnx.ml"
        )
    if needs_ascii_words(model, options):
        # Stripping accents can make a letter of another character.
        pattern = Pattern(r"[^\x00-\x7f]") if model.strip_accents else OTHER_WORD_CHARACTER
        reject(pattern, r"holds a letter outside ASCII, which onnxruntime's \b does not know")
    return WideMatrix.of(text, lambda x: emit_without_extra_row(emit_counts(model, emit_tokens(model, x, options))))
