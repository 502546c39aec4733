"""Text vectorizers. skl2onnx counts the words; the weights are ours, because it computes them only in float."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from ...errors import ColumnTypeError, ExportError, UnsupportedModelError
from ...ir.table import Container, Table
from ...lowering.features.materialize import emit_columns, emit_text_column
from ...onnx_utils.builder import Value
from ...utils.arrays import F32, F64, OBJECT
from ..fallback.inlining import SubgraphInput, emit_inlined

if TYPE_CHECKING:
    from ..context import Context

#: scikit-learn's default token, for onnxruntime's RE2. skl2onnx's own takes single letters, and only ASCII.
_DEFAULT_TOKEN = {CountVectorizer().token_pattern: r"[\pL\pN_]{2,}"}
#: onnxruntime lowers text under a locale, and its default, en_US.UTF-8, is absent from most containers.
_LOCALES = (None, "C.UTF-8")


def emit_count_vectorizer(context: Context, model: Any, table: Table) -> Table:
    counts = Table.over(_emit_counts(context, model, table), "counts", Container.SPARSE)
    return counts.cast(F32 if model.dtype == np.float32 else F64)


def emit_tfidf_vectorizer(context: Context, model: Any, table: Table) -> Table:
    is_float = model.dtype == np.float32 or context.site.precision == "float"
    return _emit_tfidf(model, _emit_counts(context, model, table).cast(F32 if is_float else F64))


def emit_tfidf_transformer(context: Context, model: Any, table: Table) -> Table:
    is_float = table.dtype == F32 or context.site.precision == "float"
    return _emit_tfidf(model, emit_columns(table.numbers().columns, F32 if is_float else F64))


def _emit_tfidf(model: Any, x: Value) -> Table:
    graph = x.graph
    if model.sublinear_tf:
        x = graph.where(x.equal(0), x, x.apply("Log") + 1)
    if model.use_idf:
        x = x * np.asarray(model.idf_)
    if model.norm is not None:
        length = x.apply("Abs").sum() if model.norm == "l1" else (x * x).sum().apply("Sqrt")
        x = x / graph.where(length.equal(0), 1, length)
    return Table.over(x, "weights", Container.SPARSE)


def _emit_counts(context: Context, model: Any, table: Table) -> Value:
    if len(table) != 1 or not table.columns[0].is_text:
        message = "it takes one column of text. Give the sample the columns and dtypes of the training data."
        raise ColumnTypeError(message, table.columns[0].name, needs_text=True)
    if model.stop_words is not None and model.ngram_range[1] > 1:
        raise UnsupportedModelError("n-grams that skip stop words have no ONNX form. Refit with stop_words=None.")
    counter = CountVectorizer()
    vars(counter).update({name: copy.copy(getattr(model, name)) for name in (*vars(counter), "vocabulary_")})
    counter.stop_words, counter.vocabulary = None, None  # stop words are not in the vocabulary anyway
    options = {name: value for name, value in context.site.own.items() if name in ("tokenexp", "separators", "locale")}
    if model.analyzer == "word" and model.token_pattern in _DEFAULT_TOKEN and not options.keys() - {"locale"}:
        options["tokenexp"] = _DEFAULT_TOKEN[model.token_pattern]
    terms = sorted(model.vocabulary_)
    texts = [", ".join(terms[i :: len(terms) // 8 + 1]) + " a" for i in range(4)]
    probe = np.array([*texts, texts[0].upper(), "", *map(str, table.columns[0].source.shown()[:20])], OBJECT)
    feed = SubgraphInput("text", emit_text_column(table.columns[0]), probe=probe)
    failures: list[ExportError] = []
    for locale in _LOCALES if model.lowercase and "locale" not in options else (None,):
        try:
            part = emit_inlined(context, counter, [[feed]], {**({"locale": locale} if locale else {}), **options})
        except ExportError as error:
            failures.append(error)
        else:
            part.check_against_python(0, counter.transform)
            return part.matrix(0, len(terms))
    raise failures[0]
