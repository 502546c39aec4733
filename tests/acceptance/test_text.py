"""Text vectorizers give scikit-learn's counts, on text that they have never seen."""

import unicodedata
from functools import cache

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx import to_onnx, update_registered_converter
from skl2onnx.common.data_types import StringTensorType
from skl2onnx.common.shape_calculator import calculate_linear_regressor_output_shapes
from skl2onnx.sklapi import TraceableCountVectorizer, TraceableTfidfVectorizer
from sklearn.ensemble import VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from support import assert_same, exported, forest, operators, run, session, xgb
from xgboost import XGBRegressor

from skl2onnx_ext import InputError, UnsupportedModelError, load, verify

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
        [TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), strip_accents="unicode")],
    ],
    ids=str,
)
def test_words_reach_xgboost_as_a_sparse_matrix(steps):
    texts = documents(0)
    y = [text.count("café") - text.count("good bad") for text in texts]
    exported(make_pipeline(*steps, xgb()).fit(texts, y), documents(1))


@given(
    analyzer=st.sampled_from(["word", "word", "char", "char_wb"]),
    ngram_range=st.sampled_from([(1, 1), (1, 2), (2, 2), (1, 3), (2, 4), (5, 6)]),
    stop_words=st.sampled_from([None, "english", ["good", "año"]]),
    pruning=st.sampled_from([{}, {"max_df": 0.1}, {"min_df": 2}, {"max_features": 12}]),
    binary=st.booleans(),
    lowercase=st.booleans(),
    strip_accents=st.sampled_from([None, None, "ascii", "unicode"]),
)
def test_counts_whatever_was_pruned(pruning, **settings):
    assume(settings["ngram_range"][0] < 5 or settings["analyzer"] != "word")  # the texts are too short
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


@pytest.mark.parametrize("pattern", [r"(?<=#)\w+", r"#(\w+)", r"\w+?", r"\w|\w\w", r"\w*", r"(\w)\1"])
def test_a_pattern_that_re2_would_match_differently_is_refused(pattern):
    vectorizer = CountVectorizer(token_pattern=pattern).fit(documents(0))
    with pytest.raises(UnsupportedModelError, match=r"token_pattern.*`tokenexp`"):
        to_onnx(vectorizer, documents(0), options={"precision": "auto", "check": False})


@pytest.mark.slow
@pytest.mark.parametrize("pattern", [r"\b[a-z ]+\b", r"\b[a-z]+\b|\d+|[!#]", r"\Bo\w"])
def test_a_boundary_that_must_stay_makes_the_file_reject_other_letters(pattern):
    texts = np.array([each.encode("ascii", "ignore").decode() + " € " for each in documents(0)], object)
    vectorizer = CountVectorizer(token_pattern=pattern).fit(texts)
    onx = to_onnx(vectorizer, texts)
    assert run(onx, texts)[0].tolist() == vectorizer.transform(texts).toarray().tolist()
    with pytest.raises(InputError, match=r"Row 1 .*outside ASCII"):
        load(onx).predict(np.array(["good", "café good"], object))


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


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["ascii", "unicode"])
def test_every_character_loses_its_accents_as_in_python(mode):
    letters = [each for each in map(chr, range(0x30000)) if unicodedata.category(each) not in ("Cs", "Cn", "Co")]
    texts = np.array(["".join(letters[i : i + 300]) for i in range(0, len(letters), 300)], object)
    assert_same_counts(CountVectorizer(analyzer="char", strip_accents=mode, max_features=9000).fit(texts), texts)


def test_accents_need_the_string_operators():
    with pytest.raises(UnsupportedModelError, match="strip_accents needs opset 20"):
        to_onnx(CountVectorizer(strip_accents="ascii").fit(documents(0)), documents(0), target_opset=18)


@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 4), (4, 5)])
def test_padded_words_with_terms_that_cannot_occur(ngram_range):
    vocabulary = [" ", "  ", " a ", " a", "a", "a b", " is ", "d\n", "\t", "good ", " good "]
    vectorizer = CountVectorizer(analyzer="char_wb", ngram_range=ngram_range, vocabulary=vocabulary)
    assert_same_counts(vectorizer.fit(documents(0)), documents(1))


@pytest.mark.parametrize("locale", ["C", "xx_XX.UTF-8"])
def test_a_locale_that_is_absent_or_lowercases_otherwise_is_not_used(locale):
    texts = np.array(["ÉTÉ été", "ΑΒ αβ"], object)  # noqa: RUF001
    assert_same_counts(CountVectorizer().fit(texts), texts, locale=locale)


@pytest.mark.parametrize("options", [{"tokenexp": "[a-z]+"}, {"separators": [" "]}], ids=str)
def test_a_pattern_that_can_be_translated_wins_over_skl2onnx_s_options(options):
    assert_same_counts(CountVectorizer().fit(documents(0)), documents(1), **options)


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
        (CountVectorizer(analyzer=str.split), "analyzer='split'"),
        (CountVectorizer(tokenizer=str.split), "tokenizer='split'"),
        (CountVectorizer(preprocessor=str.upper), "preprocessor='upper'"),
        (CountVectorizer(strip_accents=str.casefold), "strip_accents='casefold'"),
    ],
    ids=str,
)
def test_another_analyzer_is_refused_by_name(vectorizer, words):
    model = make_pipeline(vectorizer, forest()).fit(documents(0), np.arange(200))
    with pytest.raises(UnsupportedModelError, match=words):
        to_onnx(model, documents(0), options={"check": False})


@pytest.mark.slow
@pytest.mark.parametrize("steps", [[CountVectorizer()], [TfidfVectorizer()], [CountVectorizer(), TfidfTransformer()]])
def test_the_option_nan_marks_absent_terms_in_the_output_and_changes_no_prediction(steps):
    texts, options = documents(0), {id(steps[-1]): {"nan": True}}
    model = make_pipeline(*steps, Ridge()).fit(texts, np.arange(200))
    expected = model[:-1].transform(texts).toarray()
    onx = to_onnx(model[:-1], texts, options=options)
    np.testing.assert_allclose(run(onx, texts)[0], np.where(expected, expected, np.nan), rtol=1e-6)
    assert verify(model[:-1], onx, texts).ok
    exported(model, texts, options=options)


class OwnXGBoost(XGBRegressor):
    pass


def test_the_option_nan_serves_a_registered_converter_of_xgboost():
    update_registered_converter(
        OwnXGBoost, "OwnXGBoostOnText", calculate_linear_regressor_output_shapes, convert_xgboost
    )
    texts = documents(0)
    model = make_pipeline(CountVectorizer(), xgb(OwnXGBoost)).fit(texts, [len(each) for each in texts])
    options = {"countvectorizer__nan": True}
    assert_same(model, to_onnx(model, texts, options=options, target_opset={"": 20, "ai.onnx.ml": 2}), texts)


def test_a_negative_count_has_no_logarithm():
    counts = CountVectorizer().fit_transform(documents(0))
    onx = exported(make_pipeline(TfidfTransformer(sublinear_tf=True), Ridge()).fit(counts, np.arange(200)), counts)
    with pytest.raises(InputError, match="is negative"):
        load(onx).predict(-counts)


@pytest.mark.parametrize(("shape", "opset"), [([], 21), ([None, None], 12), ([None], 11)])
def test_a_text_baseline_from_initial_types(shape, opset):
    texts, vectorizer = documents(0), TfidfVectorizer(ngram_range=(1, 2), stop_words="english", sublinear_tf=True)
    model = make_pipeline(vectorizer, Ridge()).fit(texts, np.arange(200))
    onx = to_onnx(model, initial_types=[("text", StringTensorType(shape))], target_opset=opset)
    assert_same(model, onx, documents(1))
