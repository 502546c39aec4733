"""`strip_accents`, by a table of characters.

Python decomposes the text, and drops some characters. Decomposing works on one character at a time, except that it
sorts combining marks, which are all dropped. So a table of what becomes of each character is exact for every text.
"""

import unicodedata
from collections.abc import Mapping
from functools import cache

from sklearn.feature_extraction.text import strip_accents_ascii, strip_accents_unicode

from ....lowering.features.expressions.strings import emit_full_match, emit_if_any, emit_join, emit_matches
from ....onnx_utils.builder import Value
from ....utils.arrays import OBJECT
from ....utils.regex import all_characters

_FUNCTIONS = {"ascii": strip_accents_ascii, "unicode": strip_accents_unicode}
#: What a character that is not in the table is looked up as. No entry has this value.
_UNLISTED = "unlisted"


def emit_without_accents(text: Value, mode: str) -> Value:
    """Of `[rows, 1]`. A batch that is all ASCII stays as it is."""
    graph, table = text.graph, _table(mode)

    def by_table() -> Value:
        characters = emit_matches(text, "(?s:.)")[0]
        mapping = {"keys_strings": list(table), "values_strings": list(table.values())}
        default = "" if mode == "ascii" else _UNLISTED
        found = graph.emit_ml("LabelEncoder", characters, OBJECT, default_string=default, **mapping)
        return emit_join(found if mode == "ascii" else graph.where(found.equal(_UNLISTED), characters, found))

    return emit_if_any(emit_full_match(text, r"(?s).*[^\x00-\x7f].*"), by_table, lambda: text)


@cache
def _table(mode: str) -> Mapping[str, str]:
    """For "ascii", the characters of which something remains. For "unicode", those that change."""
    special = [
        each
        for each in all_characters()
        if each.isascii() or unicodedata.combining(each) or not unicodedata.is_normalized("NFKD", each)
    ]
    stripped = {each: _FUNCTIONS[mode](each) for each in special}
    return {old: new for old, new in stripped.items() if new != ("" if mode == "ascii" else old)}
