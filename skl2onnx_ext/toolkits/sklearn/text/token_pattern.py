r"""Translates a `token_pattern` from Python's `re` to RE2, which onnxruntime's Tokenizer uses.

The two differ: RE2's `\w`, `\d`, `\s` and `\b` know only ASCII, and of several matches it takes the longest, not the
first. So each character class is replaced by the characters that Python says it matches. `\b` has no such
replacement, so a few rewritings without it are tried. One is accepted only if onnxruntime and Python find the same
tokens in a large set of texts, which mix every kind of character that the pattern can tell apart. Failing that, the
pattern keeps its `\b`, and the file rejects the texts on which the two may differ.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import product

import numpy as np
from onnx import TensorProto, helper
from sklearn.feature_extraction.text import CountVectorizer

from ....errors import UnsupportedModelError
from ....ir.expressions.text import Pattern
from ....onnx_utils.runtime import create_session
from ....onnx_utils.tokenizer import CONTRIB, PADDING, tokenizer_attributes
from ....utils import regex
from ....utils.arrays import OBJECT, Array
from ....utils.regex import class_in_re2, members_of, word_class

_N_EXHAUSTIVE_TEXTS, _N_RANDOM_TEXTS = 5000, 2000
#: One that RE2's `\b` does not know.
OTHER_WORD_CHARACTER = Pattern(r"[^\W\x00-\x7f]")


@dataclass(frozen=True)
class TokenPattern:
    #: For Tokenizers in a row: each splits the tokens of the one before. The last may leave padding between tokens.
    expressions: tuple[str, ...]
    matches_space: bool = False
    #: They keep a `\b`, and are right only for text without `OTHER_WORD_CHARACTER`.
    needs_ascii_words: bool = False


@dataclass(frozen=True, eq=False)
class _Piece:
    in_re2: str
    #: `[code points]`, for a piece that matches one character.
    members: Array | None = None


@lru_cache(maxsize=64)
def translate(pattern: str) -> TokenPattern:
    r"""
    >>> translate(r"(?a)\b\d+").expressions
    ('\\b[0-9]+',)
    """
    if pattern == CountVectorizer().token_pattern:
        return TokenPattern((f"{word_class()}{{2,}}",))
    pieces = list(_pieces(pattern))
    classes = [each.members for each in pieces if each.members is not None]
    texts = _test_texts(classes, [int(each) for each in re.findall(r"(?<=[{,])\d+(?=[,}])", pattern)])
    expected = [re.findall(pattern, text) for text in texts]
    matches_space = any(members[ord(" ")] for members in classes)
    for expressions in _rewritings(pieces, classes):
        if (found := _tokens_in_onnxruntime(expressions, texts)) == expected:
            return TokenPattern(expressions, matches_space)
    if found and all(
        a == b or OTHER_WORD_CHARACTER.compiled.search(t) for a, b, t in zip(found, expected, texts, strict=True)
    ):
        return TokenPattern(expressions, matches_space, needs_ascii_words=True)
    raise _untranslatable_error(pattern)


def _pieces(pattern: str) -> Iterator[_Piece]:
    flags = re.compile(pattern).flags
    try:
        for piece in regex.pieces(pattern):
            if piece.kind == "characters":
                members = members_of(piece.text, flags)
                yield _Piece(class_in_re2(members), members)
            else:
                yield _Piece(piece.syntax_in_re2())
    except regex.UntranslatableError as error:
        raise _untranslatable_error(pattern) from error


def _rewritings(pieces: Sequence[_Piece], classes: Sequence[Array]) -> Iterator[tuple[str, ...]]:
    r"""Without `\b`, which `\b\w+\b` does not need. Then, for one like `\b[a-z]+\b`: the whole words that match."""
    without_boundaries = "".join(each.in_re2 for each in pieces if each.in_re2 != r"\b")
    yield (without_boundaries,)
    inside_words = class_in_re2(reduce(np.logical_or, classes, members_of(r"\w")))
    yield f"{word_class()}(?:{inside_words}*{word_class()})?", f"^(?:{without_boundaries})$"
    yield ("".join(each.in_re2 for each in pieces),)  # right under the flag re.ASCII


def _test_texts(classes: Sequence[Array], repeats: Sequence[int]) -> list[str]:
    """Every short text, and random ones with runs as long as the pattern's `repeats`, from one character of each kind.

    Two characters are of a kind if no class, no word boundary and no line end tells them apart, in `re` or in RE2.
    """
    kind = np.zeros(sys.maxunicode + 1, np.int64)
    for members in (*classes, members_of(r"\w"), members_of(r"\w", re.ASCII), members_of("\n")):
        split = 2 * kind + members
        kind = (np.cumsum(np.bincount(split) > 0) - 1)[split]
    usable = np.r_[ord(" ") : 0xD800, 0xE000 : sys.maxunicode + 1, 1 : ord(" ")]  # UTF-8 has no surrogates
    alphabet = [chr(each) for each in usable[np.unique(kind[usable], return_index=True)[1]]]
    length = int(np.log(_N_EXHAUSTIVE_TEXTS) / np.log(len(alphabet)))
    texts = ["".join(each) for n in range(length + 1) for each in product(alphabet, repeat=n)]
    run_lengths = [1, 1, 1, 2, *(count + step for count in repeats for step in (-1, 0, 1))]
    rng, shape = np.random.default_rng(0), (_N_RANDOM_TEXTS, 12)
    runs = rng.choice(np.array(alphabet, OBJECT), shape) * rng.choice(run_lengths, shape)
    mixed = runs.sum(axis=1).tolist()
    return [*texts, *mixed, *(OTHER_WORD_CHARACTER.compiled.sub("", each) for each in mixed[::4])]


def _tokens_in_onnxruntime(expressions: Sequence[str], texts: Sequence[str]) -> list[list[str]] | None:
    names = [f"tokens{i}" for i in range(len(expressions) + 1)]
    nodes = [
        helper.make_node("Tokenizer", [names[i]], [names[i + 1]], **tokenizer_attributes(tokenexp=expression))
        for i, expression in enumerate(expressions)
    ]
    first, last = ([helper.make_tensor_value_info(name, TensorProto.STRING, None)] for name in (names[0], names[-1]))
    opsets = [helper.make_opsetid("", 12), helper.make_opsetid(CONTRIB, 1)]
    model = helper.make_model(helper.make_graph(nodes, "tokens", first, last), opset_imports=opsets, ir_version=7)
    try:
        (tokens,) = create_session(model).run(None, {names[0]: np.array(texts, OBJECT)})
    except Exception:  # onnxruntime's errors share no base class
        return None
    return [[token for token in row.ravel() if token != PADDING] for row in tokens]


def _untranslatable_error(pattern: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"its token_pattern {pattern!r} has no equivalent in RE2, which onnxruntime uses. Refit with a pattern that "
        "has no lookaround, back reference, lazy repeat, partial group or empty match, and that lists longer "
        "alternatives first. Or give an RE2 pattern as the vectorizer's option `tokenexp`."
    )
