"""Text vectorizers.

skl2onnx counts the tokens. The TF-IDF weights are ours, because it computes them only in float32.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from ...errors import ColumnTypeError, ExportError, UnsupportedModelError
from ...ir.table import Column, Container, Table
from ...lowering.features.materialize import emit_columns, emit_text_column
from ...onnx_utils.builder import Value
from ...utils.arrays import F32, F64, OBJECT, Array
from ..context import Context
from ..fallback.inlining import SubgraphInput, emit_inlined

#: scikit-learn's default token pattern in RE2 syntax. skl2onnx's own also matches single letters, and only ASCII.
_DEFAULT_TOKEN = {CountVectorizer().token_pattern: r"[\pL\pN_]{2,}"}
#: onnxruntime lowercases text under a locale, and its default, en_US.UTF-8, is absent from most containers.
_LOCALES = (None, "C.UTF-8")


def emit_count_vectorizer(context: Context, model: Any, table: Table) -> Table:
    counts = Table.from_tensor(_emit_counts(context, model, table), "counts", Container.SPARSE)
    return counts.cast(F32 if model.dtype == np.float32 else F64)


def emit_tfidf_vectorizer(context: Context, model: Any, table: Table) -> Table:
    dtype = context.precision.working_dtype(np.dtype(model.dtype))
    return _emit_tfidf(model, _emit_counts(context, model, table).cast(dtype))


def emit_tfidf_transformer(context: Context, model: Any, table: Table) -> Table:
    return _emit_tfidf(model, emit_columns(table.numbers().columns, context.precision.working_dtype(table.dtype)))


def _emit_tfidf(model: Any, x: Value) -> Table:
    graph = x.graph
    if model.sublinear_tf:
        x = graph.where(x.equal(0), x, x.emit("Log") + 1)
    if model.use_idf:
        x = x * np.asarray(model.idf_)
    if model.norm is not None:
        length = x.emit("Abs").sum() if model.norm == "l1" else (x * x).sum().emit("Sqrt")
        x = x / graph.where(length.equal(0), 1, length)
    return Table.from_tensor(x, "weights", Container.SPARSE)


def _emit_counts(context: Context, model: Any, table: Table) -> Value:
    """`[rows, vocabulary]`, from skl2onnx's converter for a plain CountVectorizer, with the first locale that loads."""
    if len(table) != 1 or not table.columns[0].is_text:
        message = "it takes one column of text. Give the sample the columns and dtypes of the training data."
        raise ColumnTypeError(message, table.columns[0].name, needs_text=True)
    if model.stop_words is not None and model.ngram_range[1] > 1:
        raise UnsupportedModelError("n-grams that skip stop words have no ONNX equivalent. Refit with stop_words=None.")
    context.log.vocabularies.setdefault(table.columns[0].source, []).extend(map(str, model.vocabulary_))
    counter = CountVectorizer()
    vars(counter).update({name: copy.copy(getattr(model, name)) for name in (*vars(counter), "vocabulary_")})
    counter.stop_words, counter.vocabulary = None, None  # stop words are not in the vocabulary anyway
    options = {
        name: value for name, value in context.node.explicit.items() if name in ("tokenexp", "separators", "locale")
    }
    if model.analyzer == "word" and model.token_pattern in _DEFAULT_TOKEN and not options.keys() - {"locale"}:
        options["tokenexp"] = _DEFAULT_TOKEN[model.token_pattern]
    text_input = SubgraphInput("text", emit_text_column(table.columns[0]), probe=_probe(model, table.columns[0]))
    failures: list[ExportError] = []
    for locale in _LOCALES if model.lowercase and "locale" not in options else (None,):
        try:
            inlined = emit_inlined(
                context, counter, [[text_input]], {**({"locale": locale} if locale else {}), **options}
            )
        except ExportError as error:
            failures.append(error)
        else:
            inlined.check_against_python(0, counter.transform)
            return inlined.emit_matrix(0, len(model.vocabulary_))
    raise failures[0]


def _probe(model: Any, column: Column) -> Array:
    """Texts made from the vocabulary, one in upper case, an empty one, and some from the sample."""
    terms = sorted(model.vocabulary_)
    texts = [", ".join(terms[i :: len(terms) // 8 + 1]) + " a" for i in range(4)]
    return np.array([*texts, texts[0].upper(), "", *map(str, column.source.observed_categories()[:20])], OBJECT)
