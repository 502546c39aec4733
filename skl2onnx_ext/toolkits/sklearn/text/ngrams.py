"""Counts the terms of a vocabulary in rows of tokens, with the TfIdfVectorizer operator.

That operator counts runs of neighbouring tokens. scikit-learn first removes stop words, or repeated white space from
characters, so that the tokens on both sides become neighbours. To do the same, the tokens are mapped to integer ids,
and the ids that stay are moved together.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....onnx_utils.builder import Value
from ....onnx_utils.tokenizer import PADDING, emit_typed
from ....utils.arrays import F32, I64
from .tokens import Tokens

#: The ids of tokens that are removed, and of those that are in no term. The vocabulary's tokens follow.
_REMOVED, _UNKNOWN = 0, 1
_WHITE_SPACE = [character for character in map(chr, range(0x3001)) if character.isspace()]
#: Stands for the start or the end of a word. No single character equals it.
_EDGE = "edge"

#: The tokens of an n-gram, and the column that counts it.
Ngram = tuple[tuple[str, ...], int]


def emit_counts(model: Any, tokens: Tokens) -> Value:
    """`[rows, vocabulary]`, in float32."""
    graph, longest = tokens.value.graph, model.ngram_range[1]
    stop_words = (model.get_stop_words() or ()) if model.analyzer == "word" else ()
    found = (
        _ngrams_in_words(model) if model.analyzer == "char_wb" else _ngrams(model, tokens.may_hold_spaces, stop_words)
    )
    ngrams = sorted(found, key=lambda each: (len(each[0]), each))
    if not ngrams:
        raise UnsupportedModelError("no text can hold a term of its vocabulary. Refit it with another `ngram_range`.")
    pool, x = [token for ngram, _ in ngrams for token in ngram], tokens.value
    pool_attribute: dict[str, Any] = {"pool_strings": pool}
    if model.analyzer == "char_wb":
        known = [" ", _EDGE, *sorted(set(pool) - {" ", _EDGE})]
        x = _emit_padded_words(_emit_ids(x, known, _WHITE_SPACE), with_edges=_EDGE in pool)
        pool_attribute = {"pool_int64s": _ids_of(pool, known)}
    elif model.analyzer == "char" and set(pool).intersection(_WHITE_SPACE):
        known = [*_WHITE_SPACE, *sorted(set(pool).difference(_WHITE_SPACE))]
        x = _emit_without_removed(_emit_single_spaces(_emit_ids(x, known, ())))
        pool_attribute = {"pool_int64s": _ids_of(pool, known)}
    elif longest > 1 and (stop_words or tokens.has_gaps):
        known = sorted(set(pool))
        x = _emit_without_removed(_emit_ids(x, known, stop_words))
        pool_attribute = {"pool_int64s": _ids_of(pool, known)}

    lengths, columns = np.array([len(ngram) for ngram, _ in ngrams]), [column for _, column in ngrams]
    counts = graph.emit_node(
        "TfIdfVectorizer",
        [x],
        F32,
        max(columns) + 1,
        mode="TF",
        min_gram_length=int(lengths.min()),
        max_gram_length=int(lengths.max()),
        max_skip_count=0,
        ngram_counts=[int(lengths[lengths < n].sum()) for n in range(1, lengths.max() + 1)],
        ngram_indexes=columns,
        **pool_attribute,
    )
    if absent := len(model.vocabulary_) - counts.width:  # the last terms cannot occur
        counts = graph.emit("Pad", counts, graph.constant([0, 0, 0, absent], I64), width=len(model.vocabulary_))
    return graph.emit("Min", counts, 1) if model.binary else counts


def _ngrams(model: Any, may_hold_spaces: bool, stop_words: Collection[str]) -> Iterator[Ngram]:
    """Every sequence of tokens that scikit-learn joins into a term of the vocabulary."""
    lengths = range(model.ngram_range[0], model.ngram_range[1] + 1)
    for term, column in model.vocabulary_.items():
        if isinstance(term, tuple) or model.analyzer == "char":  # skl2onnx's traceable vectorizers keep tuples
            candidates = [tuple(term)]
        else:
            candidates = list(_splits_at_spaces(term, lengths)) if may_hold_spaces else [tuple(term.split(" "))]
        for ngram in candidates:
            if len(ngram) in lengths and all(token != PADDING and token not in stop_words for token in ngram):
                yield tuple(map(str, ngram)), int(column)


def _ngrams_in_words(model: Any) -> Iterator[Ngram]:
    """For `char_wb`, which pads each word with a space on both sides. A word that is too short counts as a whole."""
    shortest, longest = model.ngram_range
    for term, column in model.vocabulary_.items():
        term = "".join(term)
        if term == " " and shortest == 1:
            yield (_EDGE,), int(column)
        elif re.fullmatch(r" ?\S+ ?" if len(term) >= shortest else r" \S+ ", term) and len(term) <= longest:
            yield tuple(term), int(column)


def _splits_at_spaces(term: str, lengths: range) -> Iterator[tuple[str, ...]]:
    """
    >>> list(_splits_at_spaces("new york city", range(1, 3)))
    [('new york city',), ('new', 'york city'), ('new york', 'city')]
    """
    spaces = [i for i, character in enumerate(term) if character == " "]
    for length in lengths:
        for cuts in combinations(spaces, length - 1):
            yield tuple(term[before + 1 : after] for before, after in pairwise((-1, *cuts, len(term))))


def _ids_of(tokens: Sequence[str], known: Sequence[str]) -> list[int]:
    id_of = {token: i for i, token in enumerate(known, _UNKNOWN + 1)}
    return [id_of[token] for token in tokens]


def _emit_ids(tokens: Value, known: Sequence[str], stop_words: Collection[str]) -> Value:
    """With a first column of `_REMOVED`, so that even a batch without tokens has one."""
    graph, removed = tokens.graph, sorted({PADDING, *map(str, stop_words)})
    codes = {**dict(zip(known, _ids_of(known, known), strict=True)), **dict.fromkeys(removed, _REMOVED)}
    ids = graph.emit_string_lookup(emit_typed(tokens), list(codes), list(codes.values()), default=_UNKNOWN)
    return graph.emit("Pad", ids, graph.constant([0, 1, 0, 0], I64))


def _emit_padded_words(ids: Value, with_edges: bool) -> Value:
    """All that is removed becomes a space, so that each word has one on both sides.

    Neighbouring words may share theirs. So the spaces themselves are counted as edges, which follow in further columns.
    """
    graph, (space, edge) = ids.graph, _ids_of([" ", _EDGE], [" ", _EDGE])
    ids = graph.emit("Pad", ids, graph.constant([0, 0, 0, 1], I64))
    is_space = ids.equal(_REMOVED)
    spaced = graph.where(is_space, space, ids)
    if not with_edges:
        return spaced
    next_is_space = graph.emit("Pad", ids, graph.constant([0, -1, 0, 1], I64)).equal(_REMOVED)
    return graph.emit("Concat", spaced, graph.emit("Xor", is_space, next_is_space).cast(I64) * edge, axis=1)


def _emit_single_spaces(ids: Value) -> Value:
    """A run of several white space characters becomes one space. They have the lowest ids of the known tokens."""
    graph, (space, last) = ids.graph, _ids_of([" ", _WHITE_SPACE[-1]], _WHITE_SPACE)

    def is_white(shift: int) -> Value:
        shifted = graph.emit("Pad", ids, graph.constant([0, -shift, 0, shift], I64)) if shift else ids
        return (shifted > _UNKNOWN) & (shifted <= last)

    starts_run, continues_run = is_white(0) & is_white(1), is_white(0) & is_white(-1)
    return graph.where(continues_run, _REMOVED, graph.where(starts_run, space, ids))


def _emit_without_removed(ids: Value) -> Value:
    """Each id that stays goes to the column of its rank in the row. All removed ones go to column 0, which is free."""
    graph = ids.graph
    stays = (ids > _REMOVED).cast(I64)
    return graph.emit("ScatterElements", ids * _REMOVED, graph.emit("CumSum", stays, 1) * stays, ids, axis=1)
