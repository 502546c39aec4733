"""Text vectorizers give scikit-learn's counts, on text that they have never seen."""

from functools import cache

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from skl2onnx import to_onnx
from skl2onnx.sklapi import TraceableCountVectorizer, TraceableTfidfVectorizer
from sklearn.ensemble import VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from support import exported, forest, operators, run, session, xgb

from skl2onnx_ext import InputError, UnsupportedModelError, load

WORDS = ["the", "not", "a", "is", "good", "bad", "late", "Größe", "café", "caf", "año", "LOUD", "x1", "24", "٣٤"]
WORDS += ["e-mail", "don't", "_id", "日本", "!", "#tag"]
SEPARATORS = [" ", " ", " ", ", ", ".", "  ", "\n", " \t ", "\u3000", "-", ""]


@cache
def documents(seed, rows=200):
    rng = np.random.default_rng(seed)
    texts = ["".join(rng.choice(WORDS) + rng.choice(SEPARATORS) for _ in range(rng.integers(9))) for _ in range(rows)]
    return np.array(texts, object)


def assert_same_counts(vectorizer, texts, **options):
    onx = to_onnx(vectorizer, texts[:1], options={"precision": "double", "check": False, **options})
    for batch in (texts, texts[:1], np.array(["", "?"], object), np.array(["the"], object)):
        np.testing.assert_allclose(run(onx, batch)[0], vectorizer.transform(batch).toarray(), rtol=1e-12)
    assert run(onx, texts[:0])[0].shape == (0, len(vectorizer.vocabulary_))


@pytest.mark.parametrize(
    "steps",
    [
        [CountVectorizer(stop_words="english", binary=True)],
        [TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, stop_words="english")],
        [CountVectorizer(lowercase=False), TfidfTransformer(norm="l1")],
        [TfidfVectorizer(analyzer="char", ngram_range=(1, 3))],
    ],
    ids=str,
)
def test_words_reach_xgboost_as_a_sparse_matrix(steps):
    texts = documents(0)
    y = [text.count("café") - text.count("good bad") for text in texts]
    exported(make_pipeline(*steps, xgb()).fit(texts, y), documents(1))


@given(
    analyzer=st.sampled_from(["word", "word", "char"]),
    ngram_range=st.sampled_from([(1, 1), (1, 2), (2, 2), (1, 3), (2, 4)]),
    stop_words=st.sampled_from([None, "english", ["good", "año"]]),
    pruning=st.sampled_from([{}, {"max_df": 0.1}, {"min_df": 2}, {"max_features": 12}]),
    binary=st.booleans(),
    lowercase=st.booleans(),
)
def test_counts_whatever_was_pruned(pruning, **settings):
    assume("max_df" not in pruning or settings["analyzer"] == "word")  # every character is too frequent
    assert_same_counts(CountVectorizer(**settings, **pruning).fit(documents(0)), documents(1))


@pytest.mark.parametrize("stop_words", [None, "english"])
def test_a_given_vocabulary_with_terms_that_cannot_occur(stop_words):
    vocabulary = ["late", "good bad", "the good", "café año", "LOUD", "a", "", "bad good late"]
    vectorizer = CountVectorizer(ngram_range=(1, 2), vocabulary=vocabulary, stop_words=stop_words)
    assert_same_counts(vectorizer.fit(documents(0)), documents(1, rows=2000))


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"(?u)\b\w+\b", r"\b\w{3,}\b", r"\w+", r"\w{1,}", r"(\w+)", r"\S+", r"\d+", r"(?a)\b\w+\b", r"(?i)[a-z]+"),
        *(r"\b[a-zA-Z]{2,4}\b", r"(?u)\b[^\W\d_]+\b", r"\b[\w'-]+\b", r"\b\w[\w']+\b", r"\b\w+(?:'\w+)?\b"),
        *(r"(?u)\b\w\w+\b|!|\?", r"#?\w+", r"[^,]+", r"\w+|[^\w\s]", r"[A-Za-zÀ-ÿ]{,3}[a-z]", "."),
    ],
)
def test_token_patterns_on_text_that_is_not_ascii(pattern):
    vectorizer = CountVectorizer(token_pattern=pattern, ngram_range=(1, 2), lowercase=False)
    assert_same_counts(vectorizer.fit(documents(0)), documents(1))


@pytest.mark.parametrize("pattern", [r"(?<=#)\w+", r"#(\w+)", r"\w+?", r"\w|\w\w", r"\w*", r"(\w)\1", r"\Bo\w"])
def test_a_pattern_that_re2_would_match_differently_is_refused(pattern):
    vectorizer = CountVectorizer(token_pattern=pattern).fit(documents(0))
    with pytest.raises(UnsupportedModelError, match=r"token_pattern.*`tokenexp`"):
        to_onnx(vectorizer, documents(0), options={"precision": "auto", "check": False})


@pytest.mark.parametrize("options", [{"tokenexp": "[^ ]+"}, {"separators": [" "]}], ids=str)
def test_skl2onnx_s_options_replace_the_pattern(options):
    vectorizer = CountVectorizer(token_pattern="(?<![^ ])[^ ]+", ngram_range=(1, 2))
    assert_same_counts(vectorizer.fit(documents(0)), documents(1), locale="C.UTF-8", **options)


@pytest.mark.parametrize("kind", [TraceableCountVectorizer, TraceableTfidfVectorizer])
def test_skl2onnx_s_traceable_vectorizers(kind):
    assert_same_counts(kind(ngram_range=(1, 2)).fit(documents(0)), documents(1))


def test_words_need_nothing_from_the_ml_domain():
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), forest()).fit(documents(0), np.arange(200))
    assert "LabelEncoder" not in operators(exported(model, documents(1), options={"trees": "tensor"}))


@pytest.mark.parametrize("analyzer", ["word", "char"])
def test_text_is_lowercased_as_in_python(analyzer):
    texts = np.array(["İstanbul İZMİR izmir", "ΟΔΟΣ ΣΑΣ Σ", "Α.Σ. ΑΣ'Α ΆΣ", "STRAẞE ᲐᲑ", "Late BOX", ""], object)  # noqa: RUF001
    assert_same_counts(CountVectorizer(analyzer=analyzer).fit(texts), texts)


def test_every_character_is_lowercased_and_tokenized_as_in_python():
    letters = [
        each for each in map(chr, range(1, 0x1F000)) if each.lower() != each or each.isdigit() or ord(each) % 53 == 0
    ]
    texts = np.array([f"aa{each}bb" for each in letters if not "\ud800" <= each <= "\udfff"], object)
    vectorizer = CountVectorizer().fit(texts)
    running = session(to_onnx(vectorizer, texts[:1], options={"check": False}))
    got = np.vstack([running.run(None, {"X": texts[i : i + 1]})[0] for i in range(len(texts))])
    assert (got == vectorizer.transform(texts).toarray()).all()


@pytest.mark.parametrize("arguments", [{"target_opset": 15}, {"options": {"trees": "tensor"}}], ids=str)
def test_a_file_that_cannot_hold_the_table_rejects_such_letters(arguments):
    model = make_pipeline(TfidfVectorizer(), forest()).fit(documents(0), np.arange(200))
    predictor = load(exported(model, documents(1), **arguments))
    with pytest.raises(InputError, match=r"Row 1 .*İ or Σ"):
        predictor.predict(np.array(["late", "İzmir"], object))


def test_a_file_names_only_the_locale_that_every_image_has():
    content = to_onnx(make_pipeline(TfidfVectorizer(), forest()).fit(documents(0), np.arange(200)), documents(0)[:1])
    assert b"C.UTF-8" in content.SerializeToString()
    assert b"en_US" not in content.SerializeToString()


@pytest.mark.parametrize(
    "steps",
    [
        [CountVectorizer()],
        [TfidfVectorizer(dtype=np.float32)],
        [CountVectorizer(), TfidfTransformer(sublinear_tf=True), Normalizer("l1")],
    ],
    ids=str,
)
def test_of_a_large_vocabulary_only_the_columns_that_trees_test_are_kept(steps):
    words = np.random.default_rng(0).zipf(1.2, (600, 15)) % 20000
    texts = np.array([" ".join(f"w{each}" for each in row) for row in words], object)
    trees = VotingRegressor([("first", xgb()), ("second", forest())])
    model = make_pipeline(*steps, trees).fit(texts, [len(each) for each in texts])
    onx = exported(model, texts)
    assert operators(onx).count("TfIdfVectorizer") == 1
    assert "TfIdfVectorizer" not in [node.op_type for node in onx.graph.node]  # it is in a loop over a few rows
    assert run(onx, texts[:0])[0].shape == (0, 1)


class Stemming(CountVectorizer):
    def build_tokenizer(self):
        return lambda text: [word[:4] for word in text.split()]


@pytest.mark.parametrize(
    ("vectorizer", "words"),
    [
        (Stemming(), "Stemming overrides `build_tokenizer`"),
        (CountVectorizer(analyzer="char_wb"), "analyzer='char_wb'"),
        (CountVectorizer(analyzer=str.split), "analyzer='split'"),
        (CountVectorizer(tokenizer=str.split), "tokenizer='split'"),
        (CountVectorizer(preprocessor=str.upper), "preprocessor='upper'"),
        (CountVectorizer(strip_accents="unicode"), "strip_accents='unicode'"),
    ],
    ids=str,
)
def test_another_analyzer_is_refused_by_name(vectorizer, words):
    model = make_pipeline(vectorizer, forest()).fit(documents(0), np.arange(200))
    with pytest.raises(UnsupportedModelError, match=words):
        to_onnx(model, documents(0), options={"check": False})
